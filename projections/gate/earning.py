"""Rule 3: a change starts afresh, but its first pass after a failure has to be earned."""

from evalledger.domain.metrics.paired import SIGNIFICANCE, Pair, differences, net_change, p_value
from evalledger.domain.policy import QUALIFYING
from evalledger.projections.gate.answer import SETBACKS, Ending
from evalledger.projections.gate.history import Declared, History, Past
from evalledger.projections.gate.lookup import can_grant
from evalledger.projections.gate.weighing import Weighed
from evalledger.projections.pairing import Pairing


def ending_of(attempt: Past, asked: Declared) -> Ending:
    """Under its own policy or, if it has none, under the one that is asked about."""
    conclusion = attempt.run.conclusion
    verdict = conclusion and conclusion.verdict
    if verdict in QUALIFYING:
        is_a_pass = can_grant(attempt.started) and not attempt.started.totals_only
        return "passed" if is_a_pass else "inconclusive"
    fits = attempt.policy_digest is None and attempt.started.rules == asked.started.rules
    weighed = Weighed(attempt, asked if fits else None)
    if verdict == "NOT_QUALIFIED" and not weighed.lacks_answers:
        return "failed"
    if weighed.by_its_answers.fails:
        return "failed"
    is_cut_short = weighed.lacks_answers and weighed.has_a_miss
    return "cut short after a miss" if is_cut_short else "inconclusive"


def pairing_of(before: Past, after: Past) -> Pairing:
    return Pairing(before.run, after.run, before.trials(), after.trials())


def _rose(pairs: dict[str, Pair], sign: int = 1) -> bool:
    changes = differences(pairs.values())
    return sign * net_change(changes) > 0 and p_value(changes) < SIGNIFICANCE


def _is_better(passed: Past, setback: Past) -> bool:
    """On whole cases, or else on every figure that the other missed."""
    if passed.strength < setback.strength or not passed.has_the_checks_of(setback):
        return False
    pairing = pairing_of(setback, passed)
    missed = [each for each in setback.run.outcome.missed_thresholds() if each.critical]
    return _rose(pairing.passes()) or (
        bool(missed)
        and not setback.run.outcome.failed_gates
        and all(_rose(pairing.values(t.metric), 1 if t.operator == "min" else -1) for t in missed)
    )


def _is_refused_retry(attempt: Past, failures: list[Past]) -> bool:
    """Whether a failure of its own candidate stood, so that no result could have let it through."""
    policy = attempt.run.suite.policy
    return bool(policy and policy.attempts != "pooled") and any(
        each.candidate_marks & attempt.candidate_marks and not each.notes.void for each in failures
    )


def unanswered_setback(
    passed: Past,
    history: History,
    endings: "Endings",
    failures: list[Past],
    weighed_already: list[Past],
) -> Past | None:
    """The newest setback that `passed` is the only pass since, and does not clearly improve on.

    Another pass clears a setback if it was as hard as that attempt was, or as this one is.
    """
    others: list[Past] = []
    for attempt in reversed(history.attempts):
        if attempt is passed:
            continue
        ending = endings.of(attempt, passed)
        if ending == "passed" and not attempt.notes.void:
            if _is_refused_retry(attempt, failures):
                continue
            if attempt.is_as_hard_as(passed):
                return None
            others.append(attempt)
        elif (
            ending in SETBACKS
            and attempt not in weighed_already
            and attempt.run.started_at <= passed.last_written_at
            and not any(other.is_as_hard_as(attempt) for other in others)
            and not _is_better(passed, attempt)
        ):
            return attempt
    return None


class Endings:
    """Remembers how attempts ended."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str | None], Ending] = {}

    def of(self, attempt: Past, asked: Declared) -> Ending:
        key = attempt.id, attempt.policy_digest or asked.policy_digest
        if key not in self._known:
            self._known[key] = ending_of(attempt, asked)
        return self._known[key]
