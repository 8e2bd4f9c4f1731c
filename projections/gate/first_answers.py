"""Rule 2: the first judged answer to each case, across all attempts, must meet the policy too."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalledger.domain.events import Result
from evalledger.domain.policy import Policy
from evalledger.domain.trials import Trial
from evalledger.projections.gate.history import Declared
from evalledger.projections.gate.weighing import (
    ACROSS_REPEATS,
    Shortfall,
    Weighed,
    answered,
    measures_of,
    renamed,
    shortfall,
)


class _Given(NamedTuple):
    """An answer, and its place among all: by time, then by attempt, then within the attempt."""

    order: tuple[str, int, int]
    case: str
    trial: Trial

    @property
    def attempt(self) -> int:
        return self.order[1]


def _given(attempts: Sequence[Weighed], asked: Declared) -> Iterator[_Given]:
    for number, each in enumerate(attempts):
        names = each.attempt.renaming_to(asked)
        for place, (time, trial) in enumerate(answered(each.attempt.run)):
            if case := trial.reply.case if names is None else names.get(trial.reply.case):
                yield _Given((time, number, place), case, trial)


def _earliest(attempts: Sequence[Weighed], asked: Declared) -> dict[str, list[_Given]]:
    repeats, policy = asked.started.plan.repeats, asked.suite.policy or Policy()
    stands_for_repeats = not any(ACROSS_REPEATS.search(t.metric) for t in policy.thresholds)
    earliest: dict[str, list[_Given]] = defaultdict(list)
    for given in _given(attempts, asked):
        # Or an attempt with few repeats could be drowned by a later one with many.
        own = attempts[given.attempt].run.started.plan.repeats
        kept = earliest[given.case]
        kept += [given] * (-(-repeats // own) if stands_for_repeats else 1)
        kept.sort(key=lambda each: each.order)
        del kept[repeats:]
    return earliest


def _with_first_grades(
    firsts: list[_Given], attempts: Sequence[Weighed], asked: Declared
) -> list[_Given]:
    """Where an answer's judge gave no result, the first grade of that case stands in."""
    open_checks = asked.suite.open_checks
    if not (cases := {each.case for each in firsts if open_checks(each.trial)}):
        return firsts
    grades: dict[tuple[str, str | None], Result] = {}
    others = (each for each in _given(attempts, asked) if each.case in cases)
    for _, case, trial in sorted(others, key=lambda each: each.order):
        for result in trial.judged.results:
            if result.check not in open_checks(trial):
                grades.setdefault((case, result.check), result)

    def graded(given: _Given) -> _Given:
        judged, lacking = given.trial.judged, open_checks(given.trial)
        results = [
            grades.get((given.case, each.check), each) if each.check in lacking else each
            for each in judged.results
        ]
        judged = judged.model_copy(update={"results": results})
        return given._replace(trial=given.trial._replace(judged=judged))

    return list(map(graded, firsts))


def first_answers(attempts: Sequence[Weighed], asked: Declared) -> tuple[Shortfall, list[str]]:
    """How they fare, and the runs that gave the misses among them, or else that gave any."""
    repeats, policy = asked.started.plan.repeats, asked.suite.policy or Policy()
    first, rest = attempts[0], attempts[1:]
    if not rest or (
        not first.lacks_answers
        and not first.run.started.totals_only
        and first.run.started.plan.repeats == repeats
        and first.attempt.last_written_at <= rest[0].run.started_at
    ):
        return Shortfall(), []  # They are that attempt's own, which rule 1 has weighed.
    firsts = [
        given._replace(trial=renamed(given.trial, case, repeat))
        for case, kept in _earliest(attempts, asked).items()
        for repeat, given in enumerate(kept)
    ]
    firsts = _with_first_grades(firsts, attempts, asked)
    measures, count = measures_of(asked, (each.trial for each in firsts))
    missing = max(asked.started.plan.cases * repeats - count, 0)
    misses = [each for each in firsts if not asked.suite.passed(each.trial)]
    givers = sorted({each.attempt for each in misses or firsts})
    found = shortfall(asked.suite, policy, measures, missing, repeats)
    return found, [attempts[number].attempt.id for number in givers]
