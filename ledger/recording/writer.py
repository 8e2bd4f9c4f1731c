"""Writing a run's events, and folding them on the way. Every source of answers ends here."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence

from evalledger.cores import ahead
from evalledger.domain import streams
from evalledger.domain.authority import attest
from evalledger.domain.documents import digest
from evalledger.domain.entries import Draft, Formatted, content_size, format_data, stored_size
from evalledger.domain.errors import UnavailableError
from evalledger.domain.events import (
    ComparatorJudged,
    Event,
    RunSuspended,
)
from evalledger.domain.model import maker
from evalledger.domain.paging import buffered, in_pages
from evalledger.domain.pins import Dataset, Document, Pin
from evalledger.domain.policy import QUALIFYING
from evalledger.domain.redaction import Redactor
from evalledger.domain.trials import Trial
from evalledger.projections.fold import RunFold
from evalledger.projections.judges import citing_reviews
from evalledger.projections.outcome import Outcome
from evalledger.projections.run import RecordedRun, run_claim
from evalledger.projections.summary import Summary, summarize, summary_of
from evalledger.recording.admission import refuse_addresses_in_slices, refuse_private_classes
from evalledger.recording.declaration import Declaration
from evalledger.recording.drafting import Drafter, Job
from evalledger.recording.erased_text import ErasureWatch
from evalledger.recording.pinning import add_pin, is_pinned
from evalledger.store.commit import Commit, Storable
from evalledger.workspace.catalog import keep_run
from evalledger.workspace.opened import Progress, Workspace

# An event's name, its data and its content.
_Line = tuple[str, bytes, bytes | None]
_EVENTS_PER_PAGE = 1024
_formatted = maker(Formatted)


def _items(declared: Declaration) -> list[Dataset | Document]:
    """What the run brings to be pinned."""
    items = (declared.base, declared.dataset, *declared.suite.documents.values())
    return [item for item in items if item is not None and not isinstance(item, Pin)]


class RunWriter:
    """After a failed commit it must be dropped, since its fold is then ahead of the ledger."""

    def __init__(self, run_id: str, fold: RunFold, redactor: Redactor, position: int) -> None:
        self.run_id = run_id
        self.fold = fold
        self.stream = streams.run_stream(run_id)
        self.drafter = Drafter(self.stream, fold.suite, fold.started.retain, redactor)
        #: Sees each trial as it is completed.
        self.watch: Callable[[Trial], None] | None = None
        self._position = position
        self._erasures = ErasureWatch(fold.started.pins.values())

    @classmethod
    def start(
        cls,
        workspace: Workspace,
        commit: Commit,
        declared: Declaration,
        run_id: str | None = None,
        redactor: Redactor | None = None,
    ) -> "RunWriter":
        """Pin what the run needs, and add its first event."""
        writer = cls._declaring(workspace, commit, declared, run_id, redactor)
        writer._begin(workspace, commit, declared)
        return writer

    @classmethod
    def _declaring(
        cls,
        workspace: Workspace,
        commit: Commit,
        declared: Declaration,
        run_id: str | None = None,
        redactor: Redactor | None = None,
    ) -> "RunWriter":
        run_id = run_id or secrets.token_hex(8)
        coming = [item.pin for item in _items(declared)]
        unpinned = [
            role
            for role, pin in declared.pins.items()
            if pin not in coming and not is_pinned(commit, pin)
        ]
        by = attest(commit.key, *run_claim(run_id, digest(declared.identity)))
        started = declared.to_judge_by(workspace.config, workspace.redactor, by, unpinned)
        started = citing_reviews(commit, declared.suite, started)
        return cls(run_id, RunFold(started, declared.suite), redactor or workspace.redactor, 0)

    def _begin(self, workspace: Workspace, commit: Commit, declared: Declaration) -> None:
        guard = None if declared.test_data or workspace.settings.test_data else workspace.redactor
        if guard and isinstance(declared.dataset, Dataset):
            refuse_addresses_in_slices(declared.dataset, declared.suite)
        if guard:
            refuse_private_classes(declared.suite, guard)
        for item in _items(declared):
            add_pin(commit, item, guard)
        started = declared.with_lineage(self.fold.started)
        self.append_unfolded(commit, [Draft(self.stream, started)])

    @classmethod
    def write_whole(
        cls,
        workspace: Workspace,
        commit: Commit,
        declared: Declaration,
        jobs: Iterable[Job],
        *,
        cases: bool,
        progress: Progress | None,
    ) -> Summary:
        """A run with all its answers at hand. One core judges while the other pins and stores."""
        writer, done = cls._declaring(workspace, commit, declared), 0
        trials = declared.plan.trials
        with ahead(writer._pages(jobs), trials * declared.suite.is_self_contained) as pages:
            writer._begin(workspace, commit, declared)
            while not isinstance(page := next(pages), Outcome):
                stream = writer.stream
                drafts = [(stream, _formatted((topic, data)), body) for topic, data, body in page]
                writer.append_unfolded(commit, drafts)
                if progress:
                    done += sum(topic == ComparatorJudged.topic for topic, _, _ in page)
                    progress(done, trials)
        return writer._close(commit, page, cases=cases)

    def _pages(self, jobs: Iterable[Job]) -> Iterator[list[_Line] | Outcome]:
        """The events of all the trials, and then the run's outcome."""
        drafts = buffered(self.folded(buffered(self.drafts(jobs), content_size)), content_size)
        lines = ((event.topic, format_data(event), content) for _, event, content in drafts)
        yield from in_pages(lines, stored_size, _EVENTS_PER_PAGE)
        yield self._final(self.fold.outcome(final=True))

    def append_unfolded(self, commit: Commit, drafts: Iterable[Storable]) -> None:
        if commit.head(self.stream).position != self._position:
            raise UnavailableError(
                "RUN_IN_USE", f"another process is writing to run {self.run_id}", "Let it finish."
            )
        self._erasures.check(commit, commit.head(streams.ERASURES).position)
        commit.add(drafts)
        self._position = commit.head(self.stream).position

    def folded(self, drafts: Iterable[Draft]) -> Iterator[Draft]:
        for draft in drafts:
            if (trial := self.fold.apply(draft.event)) and self.watch:
                self.watch(trial)
            yield draft

    def append(self, commit: Commit, drafts: Iterable[Draft]) -> None:
        self.append_unfolded(commit, self.folded(drafts))

    def drafts(self, work: Iterable[Job | Event]) -> Iterator[Draft]:
        """The events of trials that need no call. An event among them goes in as it is."""
        for each in work:
            if isinstance(each, Job):
                yield from self.drafter.trial(each)
            else:
                yield Draft(self.stream, each)

    def add(self, commit: Commit, work: Iterable[Job | Event]) -> None:
        self.append(commit, buffered(self.drafts(work), content_size))

    def conclude(
        self, commit: Commit, *, cases: bool = False, unanswered: Sequence[Draft] = ()
    ) -> Summary:
        """`unanswered` ends the trials that lack an answer, as misses.

        Unless it qualifies even so, such a run is only suspended, so that it can be resumed.
        """
        misses = list(self.folded(unanswered))
        outcome = self.fold.outcome(final=True)
        if misses and outcome.verdict not in QUALIFYING:
            # Failure details would be text that outlives its trial's judgement.
            provisional = (Draft(self.stream, draft.event) for draft in misses)
            self.append_unfolded(commit, [Draft(self.stream, RunSuspended()), *provisional])
            return summarize(RecordedRun(commit, self.run_id), cases=cases)
        if misses:
            self.append_unfolded(commit, misses)
        return self._close(commit, self._final(outcome), cases=cases)

    def _final(self, outcome: Outcome) -> Outcome:
        """Folding its claims shows that the run has judged what it planned."""
        for claim in outcome.claims():
            self.fold.apply(claim)
        return outcome

    def _close(self, commit: Commit, outcome: Outcome, *, cases: bool) -> Summary:
        self.append_unfolded(commit, self.drafts(outcome.claims()))
        run = RecordedRun(commit, self.run_id)
        keep_run(commit, run, outcome, "concluded")
        return summarize(run, cases=True) if cases else summary_of(run, outcome, "concluded")
