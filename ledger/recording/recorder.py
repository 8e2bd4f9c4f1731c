"""Recording a run from a harness that makes its own calls."""

import asyncio
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from types import TracebackType
from typing import Any, NamedTuple, Self, TypedDict, Unpack

from evalledger.domain.entries import Draft
from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.events import Item, ProviderCalled
from evalledger.domain.pins import case_id
from evalledger.domain.suites.base import Answer, Case, Judgement, Trial
from evalledger.domain.suites.checks.findings import Finding, item_of
from evalledger.domain.suites.checks.suite import ChecksSuite
from evalledger.inputs.responses import parse_answer
from evalledger.projections.summary import Summary
from evalledger.recording.journal import Journal
from evalledger.recording.setup import Setup, require_rules
from evalledger.recording.writer import Declaration, RunWriter
from evalledger.workspace.opened import Workspace


class Task(NamedTuple):
    """One trial to make. `fields` is the case as the dataset has it."""

    id: str
    repeat: int
    fields: dict[str, Any]


class Result(TypedDict, total=False):
    """An `output` or an `error` code, with what else is known of the call.

    `checks` has a result for each external check. `failed_attempts` are the error codes of the
    attempts before this one, and `model` is the name that came back.
    """

    output: Any
    error: str | None
    checks: Mapping[str, bool | Finding]
    failed_attempts: Sequence[str]
    model: str | None
    latency_ms: float | None
    usage: dict[str, int] | None


class Recorder:
    """Use it with `with` or `async with`. Leaving by an exception leaves the run abandoned.

    `add` and `add_async` may be called from many threads and tasks at once. One that raises
    `InputError` has recorded nothing, and the run goes on.
    """

    run_id: str
    #: Set once the block has ended well.
    summary: Summary

    def __init__(self, workspace: Workspace, setup: Setup, declared: Declaration) -> None:
        suite = setup.suite
        if "judge" in suite.documents:
            raise InputError(
                "CANNOT_JUDGE", "the recorder calls no judge", "Use `Ledger.run(responses=...)`."
            )
        self._external = suite.external if isinstance(suite, ChecksSuite) else []
        if not self._external:
            require_rules(suite)
        self._workspace, self._setup, self._declared = workspace, setup, declared
        self._rows = {row.id: row for row in setup.dataset.rows if row.id in setup.live_cases}
        self._taken: set[tuple[str, int]] = set()
        self._lock = threading.Lock()
        self._cases = {case.id: case for case in setup.cases()}
        fixtures = [case for case in self._cases.values() if case.fixture]
        if fixtures and self._external:
            raise InputError("BAD_SUITE", "external checks cannot judge recorded or injected cases")

    def tasks(self) -> Iterator[Task]:
        for name, row in self._rows.items():
            for repeat in range(self._declared.plan.repeats):
                yield Task(name, repeat, row.parse())

    def add(self, task: Task | str | int, **result: Unpack[Result]) -> bool:
        """Record a trial, or a case's only one. Returns, once it is durable, whether it passed."""
        written, passed = self._write(task, result)
        written.result()
        return passed

    async def add_async(self, task: Task | str | int, **result: Unpack[Result]) -> bool:
        written, passed = self._write(task, result)
        await asyncio.wrap_future(written)
        return passed

    def _write(self, task: Task | str | int, result: Result) -> tuple[Future[None], bool]:
        name, repeat = (task.id, task.repeat) if isinstance(task, Task) else (case_id(task), 0)
        try:
            if name not in self._rows or repeat not in range(self._declared.plan.repeats):
                raise InputError("UNKNOWN_CASE", "it is not a task of this run", "See `tasks()`.")
            attempts = self._attempts(result)
            judgement = self._judge(self._cases[name], repeat, attempts[-1], result)
            with self._lock:
                if (name, repeat) in self._taken:
                    raise InputError("DUPLICATE_CASE", "it is answered twice", "Add it once.")
                self._taken.add((name, repeat))
        except InputError as error:
            raise error.at(f"case {name}") from error

        def step(writer: RunWriter) -> list[Draft]:
            return [*(writer.called(name, repeat, a) for a in attempts), *writer.judged(judgement)]

        call = ProviderCalled(case=name, repeat=repeat, error=attempts[-1].error)
        passed = self._setup.suite.passed(Trial(call, judgement.trust, judgement.judged))
        return self._journal.write(step), passed

    def _attempts(self, result: Result) -> list[Answer]:
        if unknown := result.keys() - Result.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        records = [*({"error": code} for code in result.get("failed_attempts", ())), result]
        return [parse_answer(each, self._declared.runtime) for each in records]

    def _judge(self, case: Case, repeat: int, answer: Answer, result: Result) -> Judgement:
        suite, checks = self._setup.suite, result.get("checks", {})
        wanted = self._external if answer.error is None else []
        if checks.keys() != set(wanted):
            names = ", ".join(wanted) or "none"
            raise InputError("BAD_FINDING", f"`checks` must have exactly these: {names}")
        if not isinstance(suite, ChecksSuite):
            return suite.judge(case, repeat, answer, {})
        given: dict[str, Item] = {name: item_of(name, found) for name, found in checks.items()}
        return suite.judge(case, repeat, answer, {}, given)

    def __enter__(self) -> Self:
        with self._workspace.app.commit() as commit:
            writer = RunWriter.start(self._workspace, commit, self._declared)
            for case in self._cases.values():
                if case.fixture:
                    for repeat in range(self._declared.plan.repeats):
                        writer.append(commit, writer.trial(case, repeat, case.fixture))
        self.run_id = writer.run_id
        self._journal = Journal(self._workspace.app, writer)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is not None:
            self._journal.abandon(error)
            return
        try:
            if missing := len(self._rows) * self._declared.plan.repeats - len(self._taken):
                raise UnavailableError(
                    "MISSING_CASE",
                    f"run {self.run_id} is abandoned, with {missing:,} of its tasks not added",
                    "Add each one, with an error code if its call failed.",
                )
            self.summary = self._journal.conclude()
        except BaseException as failure:
            self._journal.abandon(failure)
            raise

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await asyncio.to_thread(self.__exit__, kind, error, trace)
