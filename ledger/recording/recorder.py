"""Recording a run from a harness that makes its own calls."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from types import TracebackType
from typing import Any, Self, TypedDict, Unpack

from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.pins import case_id
from evalledger.domain.suites.checks.findings import Finding
from evalledger.domain.trials import Trial
from evalledger.inputs.responses import parse_attempts
from evalledger.projections.summary import Summary
from evalledger.recording.declaration import Declaration
from evalledger.recording.drafting import Job
from evalledger.recording.parties import Parties
from evalledger.recording.pipeline import OpenRun
from evalledger.recording.resume import take_over
from evalledger.recording.resume_state import ResumeState
from evalledger.recording.setup import Setup, require_rules
from evalledger.recording.steps import Steps
from evalledger.recording.tasks import Task, Tasks
from evalledger.workspace.config import ASKED
from evalledger.workspace.opened import Workspace


class Response(TypedDict, total=False):
    """What a line of a responses file may hold: an `output` or an `error` code, and more.

    `checks` has a result for each external check. `failed_attempts` are the error codes of the
    attempts before this one, `model` is the name that came back, and `messages` is the transcript.
    `steps`, from `gather_steps`, can stand in for a transcript.
    """

    output: Any
    error: str | None
    checks: Mapping[str, bool | Finding]
    failed_attempts: Sequence[str]
    messages: Sequence[Mapping[str, Any]]
    steps: Steps
    model: str | None
    latency_ms: float | None
    usage: dict[str, int] | None


# Opens the run. It gives the run's setup too, and each trial that has not been judged.
Opening = Callable[[], tuple[OpenRun, Setup, Iterator[Job]]]


class Recorder:
    """Use it with `with` or `async with`. Leaving by an exception leaves the run abandoned.

    `add` and `add_async` may be called from many threads and tasks at once. One that raises
    `InputError` has recorded nothing, and the run goes on.
    """

    run_id: str
    #: Set once the block has ended well.
    summary: Summary

    def __init__(self, opening: Opening) -> None:
        self._opening = opening
        self._lock = threading.Lock()
        self._passed: dict[tuple[str, int], bool] = {}

    @classmethod
    def starting(
        cls, workspace: Workspace, setup: Setup, declared: Declaration, planned: set[str]
    ) -> Self:
        require_rules(setup.suite)
        parties = Parties(workspace, setup.suite_source, asks_model=False)
        declared = replace(declared, as_it_happened=True)
        jobs = setup.jobs(planned, declared.plan.repeats, {})
        return cls(lambda: (OpenRun.start(parties, declared, ResumeState()), setup, jobs))

    @classmethod
    def resuming(cls, workspace: Workspace, reference: str) -> Self:
        def reopen() -> tuple[OpenRun, Setup, Iterator[Job]]:
            with ExitStack() as held:
                stopped = take_over(workspace, reference, held, as_pinned=True)
                run, setup = stopped.run, stopped.setup
                if run.started.source in ASKED or run.started.plan.partial:
                    problem = f"run {run.id} did not take all its cases from a harness"
                    raise InputError("CANNOT_RESUME", problem, "Use `Ledger.resume`.")
                jobs = stopped.jobs({row.id for row in setup.dataset.rows}, {})
                return OpenRun.reopen(stopped.parties, run, stopped.position, held), setup, jobs

        return cls(reopen)

    def tasks(self) -> Iterator[Task]:
        """The trials that had no answer when the block was entered."""
        for job in self._jobs.values():
            yield self._tasks.of(job.case, job.repeat)

    def add(self, task: Task | str | int, **response: Unpack[Response]) -> bool:
        """Record a trial, or a case's only one. Returns, once it is durable, whether it passed."""
        key, written = self._submit(task, response)
        written.result()
        return self._passed.pop(key)

    async def add_async(self, task: Task | str | int, **response: Unpack[Response]) -> bool:
        key, written = self._submit(task, response)
        await asyncio.shield(asyncio.wrap_future(written))
        return self._passed.pop(key)

    def _submit(
        self, task: Task | str | int, response: Response
    ) -> tuple[tuple[str, int], Future[None]]:
        key = (task.id, task.repeat) if isinstance(task, Task) else (case_id(task), 0)
        if unknown := response.keys() - Response.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        fold = self._run.writer.fold
        try:
            if key not in self._jobs:
                raise InputError("UNKNOWN_CASE", "it is not a task of this run", "See `tasks()`.")
            if response.get("checks") and not fold.suite.external_checks:
                raise InputError("BAD_FINDING", "`checks` is for external checks; there are none")
            *failed, answer = parse_attempts(response, fold.started.runtime, fold.suite)
            if (steps := response.get("steps")) is not None:
                if answer.steps:
                    raise InputError("BAD_RESPONSE", "it has both steps and messages", "Give one.")
                self._run.writer.drafter.hold(steps.secrets)
                answer = answer._replace(steps=list(steps), watched=True)
            with self._lock:
                if key not in self._open:
                    raise InputError("DUPLICATE_CASE", "it is answered twice", "Add it once.")
                self._open.remove(key)
            try:
                job = self._jobs[key]._replace(answer=answer, failed_attempts=failed)
                return key, self._run.submit(job)
            except BaseException:
                self._open.add(key)
                raise
        except InputError as error:
            place = f"case {key[0]}"
            raise error if error.message.startswith(place) else error.at(place) from error.__cause__

    def _note(self, trial: Trial) -> None:
        key = trial.judged.case, trial.judged.repeat
        self._passed[key] = self._run.writer.fold.suite.passed(trial)

    def __enter__(self) -> Self:
        self._run, setup, jobs = self._opening()
        self.run_id = self._run.run_id
        try:
            every = list(jobs)
            self._run.work_through([job for job in every if job.answer])
        except BaseException as error:
            self._run.abandon(error)
            raise
        self._tasks = Tasks(setup.suite, setup.dataset)
        self._jobs = {(job.case.id, job.repeat): job for job in every if job.answer is None}
        self._open = set(self._jobs)
        self._run.writer.watch = self._note
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is not None:
            self._run.abandon(error)
            return
        try:
            if missing := len(self._open):
                raise UnavailableError(
                    "MISSING_CASE",
                    f"run {self.run_id} is abandoned, with {missing:,} of its tasks not added",
                    "Add each one, with an error code if its call failed.",
                )
            self.summary = self._run.conclude()
        except BaseException as failure:
            self._run.abandon(failure)
            raise

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await asyncio.to_thread(self.__exit__, kind, error, trace)
