"""The gate's rules, in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from evalledger.domain.errors import some_of
from evalledger.domain.events import SOURCES_BY_STRENGTH, RunAbandoned, RunStarted, Source
from evalledger.domain.evidence import Evidence
from evalledger.domain.identity import changed_fields
from evalledger.domain.lineage import model_keys
from evalledger.domain.policy import QUALIFYING, Limitation, Threshold
from evalledger.domain.suites.base import Suite
from evalledger.domain.trials import ANSWERED_ERRORS, Trial
from evalledger.projections.fold import Status
from evalledger.projections.gate import advice
from evalledger.projections.gate.answer import Attempt, Check, CheckStatus, Ending
from evalledger.projections.gate.earning import Endings, unanswered_setback
from evalledger.projections.gate.first_answers import first_answers
from evalledger.projections.gate.history import Declared, Histories, History, Past
from evalledger.projections.gate.lookup import can_grant
from evalledger.projections.gate.pooling import Outweighed, Pool
from evalledger.projections.gate.weighing import Shortfall, Weighed
from evalledger.projections.replay import (
    LEVELS,
    Aside,
    Level,
    Replay,
    in_place,
    replay,
    require_match,
)
from evalledger.projections.run import RecordedRun

# How many of a suite's newest runs are searched for the one nearest to an identity that has none.
_MOST_COMPARED = 200
# A baseline and the two newest attempts. Older ones are read again, so that memory has a bound.
_MOST_KEPT = 3
_FROM_DECIDER = ("run_id", "source", "evidence", "level", "revocations")


class Requirement(NamedTuple):
    """Of the run that grants. `unmet` says why a run falls short of it, if it does."""

    name: str
    unmet: Callable[[Replay], str | None]
    advice: str
    when_met: str = "Met."


def require_source(source: Source) -> Requirement:
    def unmet(run: Replay) -> str | None:
        is_weaker = SOURCES_BY_STRENGTH.index(run.source) < SOURCES_BY_STRENGTH.index(source)
        return f"has the source {run.source}, and {source} is required" if is_weaker else None

    return Requirement("require_source", unmet, f"Record a run whose source is {source}.")


def require_level(level: Level) -> Requirement:
    def unmet(run: Replay) -> str | None:
        if LEVELS.index(run.level) <= LEVELS.index(level):
            return None
        return f"is only {run.level} ({', '.join(run.unchecked)}), and {level} is required"

    return Requirement("require_level", unmet, advice.FOR_A_LEVEL)


@dataclass
class _Ruling:
    status: CheckStatus
    decider: Past | None
    reasons: list[str]
    advice: list[str] = field(default_factory=list)
    limitations: list[Limitation] = field(default_factory=list)


class Gate:
    """Answers any number of questions about one state of the evidence.

    `is_bundle` and `complete` say what the evidence is, for rule 6. `replays` may hold runs that
    were replayed from this evidence already, and `folded` runs that were folded.
    """

    def __init__(
        self,
        evidence: Evidence,
        *,
        is_bundle: bool = False,
        complete: bool = True,
        replays: dict[str, Replay] | None = None,
        folded: Iterable[RecordedRun] = (),
        aside: Aside = in_place,
    ) -> None:
        self.evidence = evidence
        self.is_bundle, self.complete = is_bundle, complete
        self.histories = Histories(evidence)
        for run in folded:
            self.histories.attempt(run.id).run.take_fold_of(run)
        self.endings, self._aside = Endings(), aside
        #: Set ahead of a question whose attempts will be compared case by case.
        self.keeps_trials = False
        self._kept: list[Past] = []
        self._replays = {} if replays is None else replays
        self._failures: dict[tuple[History, str | None], list[Past]] = {}

    def replayed(self, attempt: Past) -> Replay:
        """Raises `EvidenceError` for a record that is wrong."""
        if attempt.id not in self._replays:
            self._replays[attempt.id] = self._replay(attempt)
        return require_match(self._replays[attempt.id])

    def _replay(self, attempt: Past) -> Replay:
        if not self.keeps_trials:
            return replay(attempt.run, aside=self._aside)
        if len(self._kept) == _MOST_KEPT:
            self._kept.pop(0).kept = []
        trials: list[Trial] = []
        found = replay(attempt.run, self._aside, trials)
        attempt.kept = trials
        self._kept.append(attempt)
        return found

    def failures(self, history: History, asked: Declared) -> list[Past]:
        if (key := (history, asked.policy_digest)) not in self._failures:
            failed = [each for each in history.attempts if self.endings.of(each, asked) == "failed"]
            self._failures[key] = failed
        return self._failures[key]

    def check_id(
        self, wanted: str, requirements: Sequence[Requirement] = (), *, listed: int | None = None
    ) -> Check:
        """With `listed`, the answer's `history` has only that many attempts and failures."""
        if not (own := self.histories.at_identity(wanted)):
            return Check(
                status="MISSING",
                reasons=["No run has this identity. Fake and rescored runs do not count."],
                advice=[advice.FOR_NO_RUN],
                qualification_id=wanted,
                complete=self.complete,
            )
        asked = next((each for each in own if not each.started.plan.partial), own[0])
        return _Question(self, asked, wanted, own, requirements).answer(listed)

    def check_declared(
        self, started: RunStarted, suite: Suite, requirements: Sequence[Requirement] = ()
    ) -> Check:
        """For the identity that a run would declare with `started`."""
        if self.histories.at_identity(wanted := started.declared_id):
            return self.check_id(wanted, requirements)
        asked = Declared(started, suite, self.histories.cases)
        return _Question(self, asked, wanted, [], requirements).answer(None)


@dataclass
class _Question:
    gate: Gate
    asked: Declared
    wanted: str
    at_identity: list[Past]
    requirements: Sequence[Requirement]

    def __post_init__(self) -> None:
        self.history = self.gate.histories.of(self.asked)
        self.at_candidate = self.history.at_candidate(self.asked, self.at_identity)
        self.replays = {each.id: self.gate.replayed(each) for each in self.at_candidate}
        standing = (each for each in self.at_candidate if not each.notes.void)
        self.standing = [Weighed(each, self.asked) for each in standing]
        self.outweighed: dict[Threshold, Outweighed] = {}

    @cached_property
    def _pool(self) -> Pool | None:
        policy = self.asked.suite.policy
        return Pool(self.standing, self.asked) if policy and policy.attempts == "pooled" else None

    def _left_of(self, found: Shortfall) -> Shortfall:
        """Rule 5: what still stands once the pool has had its say."""
        left = Shortfall(found.gates)
        for threshold, metric in found.missed:
            if self._pool and (pooled := self._pool.outweighs(threshold)):
                self.outweighed[threshold] = pooled
            else:
                left.missed.append((threshold, metric))
        return left

    def _ruling(self) -> _Ruling:
        if not self.at_identity:
            return self._never_run()
        for attempt in self.at_identity:
            if revoked := self.replays[attempt.id].revocations:
                reasons = [f"The {each.name} was revoked." for each in revoked]
                return _Ruling("REVOKED", attempt, reasons, [advice.FOR_A_REVOCATION])
        return self._failure() or self._grant()

    def _never_run(self) -> _Ruling:
        if self._nearest is None:
            return _Ruling("MISSING", None, ["No run has this identity."], [advice.FOR_NO_RUN])
        changes = changed_fields(self._nearest.started.identity, self.asked.started.identity)
        drifted = ", ".join(change.field for change in changes)
        reason = f"No run has this identity. The nearest, {self._nearest.id}, differs in {drifted}."
        return _Ruling("IDENTITY_MISMATCH", None, [reason], advice.for_a_mismatch(changes))

    @cached_property
    def _nearest(self) -> Past | None:
        started, find = self.asked.started, self.gate.evidence.find_runs
        key = ("attempt of suite", started.suite)
        found = find(*((*key, model) for model in model_keys(started.runtime))) or find(key)
        return min(
            map(self.gate.histories.attempt, reversed(found[-_MOST_COMPARED:])),
            key=lambda each: len(changed_fields(each.started.identity, started.identity)),
            default=None,
        )

    def _stands(self, attempt: Past | None, reason: str, left: Shortfall) -> _Ruling:
        is_live = any(each.attempt.run.was_recorded_as_it_happened for each in self.standing)
        hints = advice.for_a_failure(self.asked, left, can_pool=is_live)
        return _Ruling("NOT_QUALIFIED", attempt, [reason, *left.reasons()], hints)

    def _failure(self) -> _Ruling | None:
        """Rules 1 and 2."""
        for each in self.standing:
            if (left := self._left_of(each.by_its_answers)).fails:
                how = "failed" if not each.lacks_answers else "can no longer pass"
                other = "" if each.attempt in self.at_identity else " It tried the same candidate."
                return self._stands(
                    each.attempt, f"Run {each.attempt.id} {how}, and that stands.{other}", left
                )
        if not self.standing:
            return None
        found, givers = first_answers(self.standing, self.asked)
        if (left := self._left_of(found)).fails:
            reason = (
                "The first answers to the cases, across all attempts, fail. "
                f"That is the doing of {some_of(givers, 10)}."
            )
            return self._stands(
                self.gate.histories.attempt(givers[0]) if givers else None, reason, left
            )
        return None

    def _why_no_grant(self, attempt: Past) -> tuple[str, str] | None:
        run, name = self.replays[attempt.id], f"Run {attempt.id}"
        if run.status != "concluded":
            return f"{name} is {run.status}.", advice.for_an_open_run(attempt.id)
        if run.verdict is None:
            return f"{name} has no policy, or leaves cases out.", advice.FOR_NO_VERDICT
        if run.verdict not in QUALIFYING:
            return " ".join([f"{name} did not qualify.", *run.reasons()]), advice.FOR_TOO_LITTLE
        if run.level == "reported":
            reason = f"{name} has only reported totals, which can deny but never grant."
            return reason, advice.FOR_TOTALS
        if later := self._reread_by(attempt):
            reason = f"{name} gives way to run {later.id}, a closer reading of the same file."
            return reason, advice.FOR_TOO_LITTLE
        return None

    def _reread_by(self, attempt: Past) -> Past | None:
        """An import of the same file under newer rules, which find more in it."""
        own = attempt.started
        others = (each.attempt for each in self.standing if own.source_file)
        same_file = (each for each in others if each.started.source_file == own.source_file)
        newer = (each for each in same_file if each.started.edition > own.edition)
        return next((each for each in newer if each in self.at_identity), None)

    def _unmet(self, attempt: Past) -> list[tuple[str, str]]:
        found = ((each.unmet(self.replays[attempt.id]), each.advice) for each in self.requirements)
        return [(f"Run {attempt.id} {why}.", hint) for why, hint in found if why]

    def _grant(self) -> _Ruling:
        own = [each for each in self.standing if each.attempt in self.at_identity]
        own = [each for each in own if can_grant(each.attempt.started)]
        if not own:
            reason = "Every attempt at this identity was diagnostic, or was voided."
            return _Ruling("MISSING", None, [reason], [advice.FOR_NO_RUN])
        if not (granting := [e.attempt for e in own if not self._why_no_grant(e.attempt)]):
            last = own[-1]
            reason, hint = self._why_no_grant(last.attempt) or ("", "")
            # Where the suite's rules count unanswered calls as failures, a rerun still clears it.
            fails = self._left_of(last.by_its_end).fails
            return _Ruling(
                "NOT_QUALIFIED" if fails else "INSUFFICIENT_EVIDENCE",
                last.attempt,
                [reason],
                [hint],
            )
        decider = min(reversed(granting), key=lambda attempt: len(self._unmet(attempt)))
        limitations = list({(e.code, e.metric): e for e in self._limitations(decider)}.values())
        reasons = [each.message for each in limitations] + list(self._pooling_notes())
        if unmet := self._unmet(decider):
            told, hints = map(list, zip(*unmet, strict=True))
            return _Ruling("INSUFFICIENT_EVIDENCE", decider, told + reasons, hints, limitations)
        status: CheckStatus = "QUALIFIED_WITH_LIMITATIONS" if limitations else "QUALIFIED"
        return _Ruling(status, decider, reasons, advice.for_limitations(limitations), limitations)

    def _pooling_notes(self) -> Iterator[str]:
        for threshold, pooled in self.outweighed.items():
            yield (
                f"A miss on {threshold.metric} is outweighed: the newest "
                f"{pooled.attempts} attempts together have {pooled.figure}."
            )

    def _limitations(self, decider: Past) -> Iterator[Limitation]:
        def limitation(code: str, message: str, **more: Any) -> Limitation:
            return Limitation(code=code, message=message, **more)

        for each in self.standing:
            name = f"Run {each.attempt.id}"
            for threshold, found in self._left_of(each.by_its_answers).missed:
                message = f"{name} has {threshold.metric} {found}; the policy asks for {threshold}."
                yield limitation("QUALITY_THRESHOLD_NOT_MET", message, metric=threshold.metric)
            is_other = each.attempt.policy_digest not in (None, self.asked.policy_digest)
            if (
                is_other
                and not each.by_its_answers.fails
                and self._ending(each.attempt) == "failed"
            ):
                message = f"{name} failed under a stricter policy, so this one was chosen after it."
                yield limitation("POLICY_CHOSEN_AFTER_RESULTS", message)
        yield from self.replays[decider.id].limitations
        weighed = [each.attempt for each in self.standing]
        failures = self.gate.failures(self.history, self.asked)
        if setback := unanswered_setback(
            decider, self.history, self.gate.endings, failures, weighed
        ):
            message = f"This is the first pass since run {setback.id}, which did not pass."
            yield limitation("PASSED_AFTER_FAILURE", message)
        for attempt in self.at_candidate:
            run = self.replays[attempt.id]
            was_judged = run.counts.answered or ANSWERED_ERRORS & {*run.counts.errors}
            if run.voided and (run.totals_only or was_judged):
                message = f"Run {attempt.id} was voided after answers had been judged."
                yield limitation("ATTEMPT_VOIDED", message)
        for lost in self.gate.evidence.authority.rollbacks:
            if lost.lost_size > lost.restored_size:
                message = f"The ledger gave up {lost.lost_size} events, perhaps with attempts."
                yield limitation("HISTORY_LOST", message)
        if self.gate.is_bundle and any(
            "withheld" in gap for gap in self.replays[decider.id].unchecked
        ):
            message = "The bundle withholds outputs or cases, so the scores were not checked."
            yield limitation("OUTPUTS_WITHHELD", message)
        if absent := self.replays[decider.id].reviews_unchecked:
            message = f"The judge relies on reviews of absent runs: {some_of(absent, 5)}."
            yield limitation("REVIEWS_UNCHECKED", message)
        if not self.gate.complete:
            message = "The bundle is part of a ledger, and cannot rule out other attempts."
            yield limitation("PARTIAL_BUNDLE", message)

    def _ending(self, attempt: Past) -> Ending:
        return self.gate.endings.of(attempt, self.asked)

    def _attempt(self, past: Past, failed: set[Past]) -> Attempt:
        started, conclusion, replayed = past.started, past.run.conclusion, self.replays.get(past.id)
        is_own = past in self.at_identity
        return Attempt(
            run_id=past.id,
            **{name: getattr(started, name) for name in ("label", "suite", "purpose", "source")},
            status=_status(past),
            started_at=past.run.started_at,
            verdict=conclusion.verdict if conclusion else None,
            ending="failed" if past in failed else self._ending(past),
            relation="identity" if is_own else "candidate" if replayed else "history",
            changes=[] if is_own else changed_fields(started.identity, self.asked.started.identity),
            level=replayed.level if replayed else None,
            voided=past.notes.void,
        )

    def answer(self, listed: int | None) -> Check:
        ruling, every = self._ruling(), self.history.attempts
        decider = ruling.decider and self.replays[ruling.decider.id]
        failures = self.gate.failures(self.history, self.asked)
        failed = {*failures, *(each.attempt for each in self.standing if each.by_its_answers.fails)}
        shown = every
        if listed is not None:
            shown = [*every[-listed:], *failures[-listed:], *self.at_candidate[-listed:]]
            shown = sorted(set(shown), key=lambda each: (each.run.started_at, each.id))
        history = [self._attempt(each, failed) for each in shown]
        # Where a failure stands it is the history that decided, so no attempt is set apart from it.
        own = ruling.decider if ruling.decider not in failed or len(every) == 1 else None
        nearest = None if self.at_identity else self._nearest
        return Check(
            status=ruling.status,
            reasons=ruling.reasons,
            advice=ruling.advice,
            qualification_id=self.wanted,
            **{name: getattr(decider, name) for name in _FROM_DECIDER if decider},
            limitations=ruling.limitations,
            attempts=[e for e in history if e.relation == "identity" and e.purpose != "diagnostic"],
            history=history,
            earlier_attempts=len(every) - (own is not None),
            earlier_failures=len(failed - {own}),
            identity_changes=changed_fields(nearest.started.identity, self.asked.started.identity)
            if nearest
            else [],
            failures_elsewhere=len(failed.difference(self.at_identity)),
            complete=self.gate.complete,
        )


def _status(attempt: Past) -> Status:
    if attempt.run.conclusion:
        return "concluded"
    last = attempt.run.evidence.last(attempt.run.stream)
    return "abandoned" if last and last.is_a(RunAbandoned) else attempt.run.fold.status
