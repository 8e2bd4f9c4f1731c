"""Replay: recompute a run under its own identity, and compare with what was recorded."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any, Literal, TypeVar, get_args

from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import Event, GateEvaluated
from evalledger.domain.evidence import Evidence
from evalledger.domain.model import Model
from evalledger.domain.pins import Row
from evalledger.domain.trials import Trial
from evalledger.projections.identity import Datasets, check_declaration, open_datasets
from evalledger.projections.judges import absent_runs, recount
from evalledger.projections.pages import Paired, pages_of
from evalledger.projections.rederiving import (
    CANNOT_RUN,
    MAX_DIFFERENCES,
    Difference,
    Examined,
    Rederived,
    Rederiver,
    compare,
)
from evalledger.projections.run import RecordedRun, RecordedTrial, all_runs
from evalledger.projections.summary import Summary, summarize

Level = Literal["rederived", "recomputed", "reported"]
LEVELS: tuple[Level, ...] = get_args(Level)
_CASE_ABSENT = "case withheld or erased"
_NOT_BOUND = "not bound to the dataset's digest, as part of it is absent"
_MAY_BE_DISCLOSED = frozenset({"output withheld", _CASE_ABSENT, _NOT_BOUND})
# Gives `work(pages)`, for so many trials, and may use another core for the work.
Aside = Callable[[Callable[[Iterable[Any]], Any], Iterable[Any], int], Any]

T = TypeVar("T")


def in_place(work: Callable[[Iterable[Any]], Any], pages: Iterable[Any], trials: int) -> Any:
    return work(pages)


class Replay(Summary):
    """`evidence` counts trials by level, and `level` is the weakest of them.

    `unchecked` counts the trials that keep the run from the level `rederived`, by the reason.
    `reviews_unchecked` names the absent runs on whose reviews it relied for its judge.
    """

    matches: bool
    evidence: dict[Level, int]
    level: Level
    unchecked: dict[str, int]
    rules_run_here: bool = True
    reviews_unchecked: list[str] = []
    differences: list[Difference]

    @property
    def remedy(self) -> str:
        """What would raise its level, if anything would."""
        if not self.rules_run_here or CANNOT_RUN in self.unchecked or self.level == "reported":
            return (
                "If the suite has plug-in checks, install them and name them in the `plugins` "
                "setting. Results that a harness or another tool gave cannot be rederived."
            )
        if not _MAY_BE_DISCLOSED.isdisjoint(self.unchecked):
            return "What is withheld can be exported --with-content. What is erased is gone."
        return "What is erased, redacted or not retained is gone. Only a new run can be rederived."


class Replays(Model):
    matches: bool
    evidence: dict[Level, int]
    differences: list[Difference]
    runs: list[Replay]


class CaseReader:
    """A run's cases by ID. The dataset is read alongside, so only cases out of order are held."""

    def __init__(self, run: RecordedRun, datasets: Datasets | None = None) -> None:
        self._run, self._repeats = run, run.started.plan.repeats
        self._dataset, base = datasets or open_datasets(run)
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
        if self._repeats == 1:
            return self._waiting.pop(name)
        self._taken[name] += 1
        if self._taken[name] < self._repeats:
            return self._waiting[name]
        del self._taken[name]
        return self._waiting.pop(name)

    @property
    def is_bound(self) -> bool:
        """After `finish`: whether the cases were shown to be those that the identity names."""
        return all(reader.digest_recomputed for reader in self._readers)

    def take(self, name: str) -> tuple[Row | None, Row | None]:
        """The case and its base, as far as they are at hand. Raises unless it is in the dataset."""
        if self._dataset is None:
            return None, None
        row = self._row(name)
        return row, self._base.get(row.base_case) if row.base_case else None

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


def replay(run: RecordedRun, aside: Aside = in_place, kept: list[Trial] | None = None) -> Replay:
    """`kept` is given the run's trials, to spare a caller from folding it again."""
    return watch_replay(run, None, None, aside, kept)[0]


def watch_replay(
    run: RecordedRun,
    watch: Callable[[Iterator[Examined]], T] | None,
    datasets: Datasets | None,
    aside: Aside,
    kept: list[Trial] | None = None,
) -> tuple[Replay, T | None]:
    """With what `watch` makes of the trials. It may run in another process, beside the judging.

    `datasets` are unread readers, from a caller that wants to ask them afterwards.
    """
    check_declaration(run)
    source, rederiver = CaseReader(run, datasets), Rederiver(run.suite, run.started)
    unchecked, can_run = Counter[str](), rederiver.can_run

    def to_examine() -> Iterator[Paired]:
        for recorded in run.trials():
            if kept is not None:
                kept.append(recorded.trial)
            gap = _gap(run, recorded) or (None if can_run else CANNOT_RUN)
            row, base = source.take(recorded.trial.reply.case)
            if not row or row.body is None or (row.base_case and not (base and base.body)):
                gap = gap or _CASE_ABSENT
            if gap and not watch:
                unchecked[gap] += 1
            else:
                yield recorded, row, base, gap

    def work(pages: Iterable[list[Paired]]) -> tuple[Rederived, T | None]:
        examined = rederiver.examine(pages)
        watched = watch(examined) if watch else None
        deque(examined, 0)
        return rederiver.found, watched

    trials = run.started.plan.trials * run.suite.is_self_contained
    found, watched = aside(work, pages_of(to_examine()), trials)
    rederived, differences = found.count, found.differences
    unchecked += found.unchecked
    source.finish()
    if run.started.judge_reviews:
        recounted = run.started.model_copy(update={"judge_reviews": recount(run)})
        differences += compare("start", run.started, recounted)
    if run.fold.status == "concluded":
        for claim, again in zip_longest(run.fold.claims, run.outcome.claims()):
            differences += compare(_claim_place(claim or again), claim, again)

    evidence: dict[Level, int] = dict.fromkeys(LEVELS, 0)
    if run.started.totals_only:
        evidence["reported"] = run.started.plan.cases
        level: Level = "reported"
        unchecked = Counter({"only totals exist": run.started.plan.cases})
    else:
        evidence |= {"rederived": rederived, "recomputed": unchecked.total()}
        if not unchecked and not source.is_bound:
            unchecked[_NOT_BOUND] = rederived
        level = "rederived" if rederived and not unchecked else "recomputed"
    result = Replay(
        **vars(summarize(run)),
        matches=not differences,
        evidence=evidence,
        level=level,
        unchecked=dict(sorted(unchecked.items())),
        rules_run_here=can_run,
        reviews_unchecked=absent_runs(run),
        differences=differences[:MAX_DIFFERENCES],
    )
    return result, watched


def _gap(run: RecordedRun, recorded: RecordedTrial) -> str | None:
    _, call, gradings, judged = recorded
    if judged.salted is None and judged.commits_to_content:
        run.evidence.excuse(judged)
    gap = run.gap(call)
    for grading in gradings.values():
        gap = gap or run.gap(grading)
    return gap and f"output {gap}"


def _claim_place(claim: Event) -> str:
    return f"gate {claim.gate}" if isinstance(claim, GateEvaluated) else "conclusion"


def replay_every_run(evidence: Evidence, aside: Aside) -> Replays:
    """If one differs, the error's `result` is the `Replays`."""
    runs = [replay(run, aside=aside) for run in all_runs(evidence)]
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
