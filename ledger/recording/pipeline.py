"""The one way into a ledger for a run's trials. A source only makes `Job`s.

A run that calls nobody and has all its answers at hand is one commit, so that bad input found late
writes nothing. Any other is an `OpenRun`, which is on the record before its first answer.
"""

import logging
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from evalledger.domain.authority import attest
from evalledger.domain.entries import check_storable
from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.events import Event, RunResumed
from evalledger.domain.redaction import Redactor
from evalledger.projections.run import RecordedRun, resume_claim
from evalledger.projections.summary import Summary
from evalledger.recording.declaration import Declaration
from evalledger.recording.drafting import Job
from evalledger.recording.journal import Journal
from evalledger.recording.parties import Parties
from evalledger.recording.resume_state import ResumeFiles, ResumeState
from evalledger.recording.writer import RunWriter
from evalledger.workspace.opened import Progress

if TYPE_CHECKING:
    from evalledger.recording.asking import Asking

# In seconds. Calls are announced ahead of their turn, so a short wait for fuller commits is free.
_LINGER_PER_CALL, _LONGEST_LINGER = 0.0003, 0.01

logger = logging.getLogger("evalledger")


class OpenRun:
    """A run that is written as it happens. It ends with `conclude` or `abandon`."""

    def __init__(
        self, parties: Parties, writer: RunWriter, files: ResumeFiles, held: ExitStack
    ) -> None:
        """`held` has the run's lock, which is let go when the run ends."""
        self.writer, self.run_id = writer, writer.run_id
        self._files, self._held = files, held
        calls = parties.workspace.settings.concurrency if parties.clients else 1
        linger = min((calls - 1) * _LINGER_PER_CALL, _LONGEST_LINGER)
        self._journal = Journal(parties.workspace.app, writer, linger)
        self._asking: Asking | None = None
        if parties.clients:
            from evalledger.recording import asking

            self._asking = asking.Asking(writer, self._journal, parties)

    @classmethod
    def start(
        cls,
        parties: Parties,
        declared: Declaration,
        state: ResumeState,
        run_id: str | None = None,
        redactor: Redactor | None = None,
    ) -> Self:
        workspace = parties.workspace
        with ExitStack() as held:
            with workspace.app.commit() as commit:
                writer = RunWriter.start(workspace, commit, declared, run_id, redactor)
                files = ResumeFiles(workspace.settings.home, writer.run_id)
                # Before the run can be seen, so that there is no moment when it cannot be resumed.
                held.enter_context(files.locked())
                files.write(state.model_copy(update={"settings": parties.noted(), "began_at": 1}))
            return cls(parties, writer, files, held.pop_all())

    @classmethod
    def reopen(
        cls,
        parties: Parties,
        run: RecordedRun,
        position: int,
        held: ExitStack,
        *,
        from_file: bool = False,
    ) -> Self:
        """Go on with a run that was folded up to `position`, and whose lock is `held`."""
        workspace = parties.workspace
        writer = RunWriter(run.id, run.fold, workspace.redactor, position)
        with workspace.app.commit() as commit:
            by = attest(commit.key, *resume_claim(run.id, position))
            writer.add(commit, [RunResumed(from_file=from_file, by=by)])
        files = ResumeFiles(workspace.settings.home, run.id)
        files.write(
            files.read().model_copy(update={"settings": parties.noted(), "began_at": position + 1})
        )
        return cls(parties, writer, files, held.pop_all())

    def submit(self, job: Job) -> Future[None]:
        """Done once the trial is durable. Raises `InputError` at once, having recorded nothing."""
        drafts = self.writer.drafter.trial(job)
        for draft in drafts:
            check_storable(draft)
        if self._asking and not job.judgement:
            return self._asking.submit(job)
        return self._journal.write(lambda: drafts)

    def add(self, events: Iterable[Event]) -> None:
        """Record events that belong to no trial."""
        self._journal.write(lambda: self.writer.drafts(events))

    def work_through(self, jobs: Iterable[Job], progress: Progress | None = None) -> None:
        plan, judged = self.writer.fold.started.plan, self.writer.fold.judged
        before = sum(repeats.bit_count() for repeats in judged.values())

        def report(done: int) -> None:
            if progress:
                progress(before + done, plan.trials)

        if self._asking:
            self._asking.run(iter(jobs), report)
        else:
            self._journal.write(lambda: self.writer.drafts(jobs)).result()

    def _stop_asking(self) -> None:
        if asking := self._asking:
            self._asking = None
            asking.close()

    def conclude(self, *, cases: bool = False) -> Summary:
        """Or suspend the run, if it falls short and has calls that got no answer."""
        asking = self._asking
        self._stop_asking()
        unanswered = asking.unanswered() if asking else []
        summary = self._journal.conclude(cases=cases, unanswered=unanswered)
        if summary.status == "concluded":
            self._files.remove()
        else:
            logger.warning(
                "Some calls got no answer. `evalledger resume %s` asks for those alone, "
                "unless the fix changes the identity, which takes a new run.",
                self.run_id,
            )
        self._held.close()
        return summary

    def abandon(self, error: BaseException) -> None:
        with self._held:
            self._stop_asking()
            self._journal.abandon(error)

    def finish(self, jobs: Iterable[Job], *, cases: bool, progress: Progress | None) -> Summary:
        """Record all that is left, and conclude."""
        try:
            self.work_through(jobs, progress)
            return self.conclude(cases=cases)
        except BaseException as error:
            self.abandon(error)
            advice = f"Its answers so far are kept: `evalledger resume {self.run_id}` goes on."
            if self.writer.fold.started.purpose == "rescore":
                advice = "Its calls so far are on the record. Rescore again."
            if isinstance(error, InputError):
                problem = f"run {self.run_id} stopped: {error.message}"
                raise UnavailableError(error.code, problem, advice) from error
            logger.warning("The run stopped. %s", advice)
            raise


def record(
    parties: Parties,
    declared: Declaration,
    jobs: Iterable[Job],
    state: ResumeState,
    *,
    cases: bool,
    progress: Progress | None,
) -> Summary:
    if parties.clients:
        return OpenRun.start(parties, declared, state).finish(jobs, cases=cases, progress=progress)
    with parties.workspace.app.commit() as commit:
        return RunWriter.write_whole(
            parties.workspace, commit, declared, jobs, cases=cases, progress=progress
        )
