"""One call of Inspect's `eval`.

Inspect turns a hook's `Exception` into a warning and carries on. So a failure here stops its task
with something that is no `Exception`, and in the end raises the one kind that Inspect lets by.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from inspect_ai.hooks import SampleEnd, TaskEnd, TaskStart
from inspect_ai.util import LimitExceededError

from evalledger.domain.errors import InputError, LedgerError, UnavailableError
from evalledger.inputs.policies import read_policy
from evalledger.integrations.inspect.hook.forecast import running_task
from evalledger.integrations.inspect.hook.task import TaskRecord
from evalledger.recording.hooked import HookedLedger, abandoned_line, failure_line, summary_lines


class NotRecorded(BaseException):
    """Stops a task whose results would be off the record."""


class RecordingError(click.ClickException, LimitExceededError):  # type: ignore[misc]
    """Leaves `eval`. Inspect's command line shows its message, and exits with its status."""

    def __init__(self, message: str, status: int) -> None:
        LimitExceededError.__init__(self, "custom", value=0, limit=0, message=message)
        self.show_color, self.exit_code = None, status  # type: ignore[misc]


class Session:
    def __init__(self, policy: str | None) -> None:
        self._tasks: dict[str, TaskRecord] = {}
        self._lines: list[str] = []
        self._failures: list[str] = []
        self._status = 0
        try:
            self._policy = read_policy(Path(policy)) if policy else None
            self._ledger = HookedLedger()
        except Exception as error:
            self._note(error)
            self._report()

    def _note(self, error: Exception) -> str:
        line = failure_line(error)
        self._failures.append(line)
        self._status = (error if isinstance(error, LedgerError) else UnavailableError).exit_status
        return line

    def _report(self) -> None:
        for line in self._lines:
            print(line, file=sys.stderr)
        if self._status:
            raise RecordingError("\n".join(dict.fromkeys(self._failures)), self._status)

    @contextmanager
    def _loudly(self, eval_id: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            line = self._note(error)
            self._abandon(eval_id, error)
            raise NotRecorded(line) from None

    def _abandon(self, eval_id: str, cause: BaseException) -> None:
        if task := self._tasks.pop(eval_id, None):
            self._lines.append(abandoned_line(task.run_id))
            if failure := task.abandon(cause):
                self._note(failure)

    def start_task(self, data: TaskStart) -> None:
        with self._loudly(data.eval_id):
            try:
                task = TaskRecord(self._ledger, self._policy, data, running_task())
            except InputError as error:
                raise error.at(f"task {data.spec.task}") from error
            self._tasks[data.eval_id] = task

    async def add_sample(self, data: SampleEnd) -> None:
        if task := self._tasks.get(data.eval_id):
            with self._loudly(data.eval_id):
                await task.add(data.sample)

    async def end_task(self, data: TaskEnd) -> None:
        if (task := self._tasks.get(data.eval_id)) is None:
            return
        if (status := data.log.status) != "success":
            self._abandon(data.eval_id, Exception() if status == "error" else KeyboardInterrupt())
            return
        try:
            self._lines += summary_lines(await task.conclude(data.log))
            del self._tasks[data.eval_id]
        except Exception as error:
            # Its log is whole, so there is nothing left to stop.
            self._note(error)
            self._abandon(data.eval_id, error)

    def end(self, cause: BaseException | None) -> None:
        for eval_id in list(self._tasks):
            self._abandon(eval_id, cause or KeyboardInterrupt())
        self._ledger.close()
        self._report()
