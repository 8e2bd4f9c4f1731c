"""Replay: recompute a run under its own identity, and compare with what was recorded."""

from collections import Counter
from collections.abc import Callable
from itertools import zip_longest
from typing import Any, Literal, get_args

from evalledger.domain.entries import format_data
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import Event, GateEvaluated
from evalledger.domain.evidence import Evidence
from evalledger.domain.identity import changed_fields
from evalledger.domain.model import Model
from evalledger.domain.pins import Row
from evalledger.domain.suites.base import Case
from evalledger.projections.identity import Datasets, check_declaration, open_datasets
from evalledger.projections.judges import absent_runs, recount
from evalledger.projections.run import RecordedRun, RecordedTrial, all_runs, answer_of
from evalledger.projections.summary import Summary, summarize

Level = Literal["rederived", "recomputed", "reported"]
LEVELS: tuple[Level, ...] = get_args(Level)
MAX_DIFFERENCES = 100
_CANNOT_RUN = "the rules cannot run here"
# Sees each trial, its case as pinned, and why it was not rederived, if it was not.
Watch = Callable[[RecordedTrial, Row | None, str | None], None]


class Difference(Model):
    """`place` is a case, a gate or the conclusion."""

    place: str
    field: str
    recorded: Any
    recomputed: Any

    def __str__(self) -> str:
        return (
            f"{self.place}: {self.field} was recorded as {self.recorded!r}, "
            f"and recomputes to {self.recomputed!r}"
        )


class Replay(Summary):
    """`evidence` counts trials by level, and `level` is the weakest of them.

    `unchecked` counts the trials that keep the run from the level `rederived`, by the reason.
    `reviews_unchecked` names the absent runs on whose reviews it relied for its judge.
    """

    matches: bool
    evidence: dict[Level, int]
    level: Level
    unchecked: dict[str, int]
    reviews_unchecked: list[str] = []
    differences: list[Difference]


class Replays(Model):
    matches: bool
    evidence: dict[Level, int]
    differences: list[Difference]
    runs: list[Replay]


class CaseReader:
    """A run's cases by ID. The dataset is read alongside, so only cases out of order are held."""

    def __init__(self, run: RecordedRun, datasets: Datasets | None = None) -> None:
        self._run = run
        self._dataset, base = datasets or open_datasets(run)
        #: The row that was taken last.
        self.row: Row | None = None
        self._base = {row.id: row for row in base.rows} if base else {}
        self._waiting: dict[str, Row] = {}
        self._taken: Counter[str] = Counter()
        self._size = 0
        self._readers = list(filter(None, (self._dataset, base)))

    def _row(self, name: str) -> Row:
        assert self._dataset is not None
        while name not in self._waiting:
            if (row := next(self._dataset.rows, None)) is None:
                raise EvidenceError("IMPOSSIBLE_RUN", f"{name} is not in {self._dataset.pin}")
            self._waiting[row.id] = row
            self._size += 1
        self._taken[name] += 1
        if self._taken[name] < self._run.started.plan.repeats:
            return self._waiting[name]
        del self._taken[name]
        return self._waiting.pop(name)

    @property
    def is_bound(self) -> bool:
        """After `finish`: whether the cases were shown to be those that the identity names."""
        return all(reader.digest_recomputed for reader in self._readers)

    def take(self, name: str, *, prepare: bool) -> Case | None:
        """Raises unless the case is in the dataset. None if unwanted, or not at hand."""
        if self._dataset is None:
            return None
        row = self.row = self._row(name)
        base = self._base.get(row.base_case or "")
        if not prepare or row.body is None or (row.base_case and not (base and base.body)):
            return None
        try:
            return self._run.suite.case(name, row.parse(), base.parse() if base else None)
        except (InputError, ValueError) as error:
            raise EvidenceError("BAD_CONTENT", f"the pinned case {name}: {error}") from error

    def finish(self) -> None:
        """Verify the rest of the dataset, and that a run with a verdict left no case out."""
        if self._dataset is None:
            return
        size = self._size + sum(1 for _ in self._dataset.rows)
        started = self._run.started
        if not (started.plan.partial or started.totals_only) and size != started.plan.cases:
            raise EvidenceError(
                "IMPOSSIBLE_RUN",
                f"run {self._run.id} planned {started.plan.cases} of the dataset's {size} cases",
            )


def replay(
    run: RecordedRun, watch: Watch | None = None, datasets: Datasets | None = None
) -> Replay:
    """`datasets` are unread readers, from a caller that wants to ask them afterwards."""
    check_declaration(run)
    source, differences = CaseReader(run, datasets), list[Difference]()
    rederived, unchecked = 0, Counter[str]()
    rescorer = run.suite.rescorer(run.started)
    can_run = bool(rescorer) or (run.suite.can_judge and not run.suite.external_checks)
    for recorded in run.trials():
        gap = _gap(run, recorded) or (None if can_run else _CANNOT_RUN)
        case = source.take(recorded.trial.reply.case, prepare=gap is None)
        gap = None if case else gap or "case withheld or erased"
        if case and rescorer:
            judged = recorded.trial.judged
            again, is_whole = rescorer(case, answer_of(recorded.call), judged)
            differences += _compare(case.id, judged, again)[: MAX_DIFFERENCES - len(differences)]
            gap = None if is_whole else _CANNOT_RUN
        elif case and len(differences) < MAX_DIFFERENCES:
            differences += _rederive(run, case, recorded)
        if watch:
            watch(recorded, source.row, gap)
        if gap:
            unchecked[gap] += 1
        else:
            rederived += 1
    source.finish()
    if run.started.judge_reviews:
        recounted = run.started.model_copy(update={"judge_reviews": recount(run)})
        differences += _compare("start", run.started, recounted)
    if run.fold.status == "concluded":
        for claim, found in zip_longest(run.fold.claims, run.outcome.claims()):
            differences += _compare(_claim_place(claim or found), claim, found)

    evidence: dict[Level, int] = dict.fromkeys(LEVELS, 0)
    if run.started.totals_only:
        evidence["reported"] = run.started.plan.cases
        level: Level = "reported"
        unchecked = Counter({"only totals exist": run.started.plan.cases})
    else:
        evidence |= {"rederived": rederived, "recomputed": unchecked.total()}
        if not unchecked and not source.is_bound:
            unchecked["not bound to the dataset's digest, as part of it is absent"] = rederived
        level = "rederived" if rederived and not unchecked else "recomputed"
    return Replay(
        **vars(summarize(run)),
        matches=not differences,
        evidence=evidence,
        level=level,
        unchecked=dict(sorted(unchecked.items())),
        reviews_unchecked=absent_runs(run),
        differences=differences[:MAX_DIFFERENCES],
    )


def _gap(run: RecordedRun, recorded: RecordedTrial) -> str | None:
    if recorded.judged_entry.salted is None and recorded.judged_entry.commits_to_content:
        run.evidence.excuse(recorded.judged_entry)
    gap = run.gap(recorded.call)
    for grading in recorded.gradings.values():
        gap = gap or run.gap(grading)
    return gap and f"output {gap}"


def _rederive(run: RecordedRun, case: Case, recorded: RecordedTrial) -> list[Difference]:
    call, trust, judged = recorded.trial[:3]
    answer = answer_of(recorded.call)
    gradings = {check: answer_of(grading) for check, grading in recorded.gradings.items()}
    try:
        found = run.suite.judge(case, call.repeat, answer, gradings)
    except InputError as error:
        raise EvidenceError("IMPOSSIBLE_RUN", f"{case.id} cannot be judged: {error}") from error
    differences = _compare(case.id, trust, found.trust) + _compare(case.id, judged, found.judged)
    supplied = case.fixture or (case.fake if run.started.source == "fake" else None)
    if call.fixture != (case.fixture is not None) or (
        supplied and run.started.purpose != "rescore" and supplied[:2] != answer[:2]
    ):
        differences.append(
            Difference(
                place=case.id, field="answer", recorded="another", recomputed="the dataset's own"
            )
        )
    return differences


def _claim_place(claim: Event) -> str:
    return f"gate {claim.gate}" if isinstance(claim, GateEvaluated) else "conclusion"


def _compare(place: str, recorded: Event | None, recomputed: Event | None) -> list[Difference]:
    if recorded is recomputed or (
        recorded and recomputed and format_data(recorded) == format_data(recomputed)
    ):
        return []  # The quick way to a match. What follows decides all else.
    before, after = (event.model_dump() if event else {} for event in (recorded, recomputed))
    return [
        Difference(place=place, field=change.field, recorded=change.before, recomputed=change.after)
        for change in changed_fields(before, after)
    ]


def replay_every_run(evidence: Evidence) -> Replays:
    """If one differs, the error's `result` is the `Replays`."""
    runs = [replay(run) for run in all_runs(evidence)]
    result = Replays(
        matches=all(run.matches for run in runs),
        evidence={level: sum(run.evidence[level] for run in runs) for level in LEVELS},
        differences=[difference for run in runs for difference in run.differences],
        runs=runs,
    )
    for run in runs:
        require_match(run, result)
    return result


def require_match(result: Replay, within: Replays | None = None) -> Replay:
    if not result.matches:
        raise EvidenceError(
            "REPLAY_DIFFERS",
            f"run {result.run_id} does not replay: {result.differences[0]}",
            "The record is validly signed and wrong, so its writer is at fault.",
            result=within or result,
        )
    return result
