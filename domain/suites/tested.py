"""The suite of a pytest session. It cannot judge, since the tests do that.

Every test of the suite is in the denominator of `passed`, whether or not it ran.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from evalledger.domain.events import RunStarted
from evalledger.domain.metrics import Metric, Sample, aggregators
from evalledger.domain.metrics.intervals import scale_of
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.pins import Document
from evalledger.domain.policy import Limitation, Measures, Policy
from evalledger.domain.suites.base import Suite, Tally
from evalledger.domain.trials import Trial

RULES = "pytest.v1"
PASSED, MEAN = "passed", ".mean"
NOT_RUN, NOT_COLLECTED = "NOT_RUN", "NOT_COLLECTED"
# A fact of a test that missed: it had the means to give scores, and may have stopped before it did.
MAY_SCORE = "may_score"


class PytestTally:
    def __init__(self, policy: Policy) -> None:
        self._gated = {each.metric: each for each in policy.thresholds if each.metric != PASSED}
        self._tests = self._passed = self._stopped = 0
        self._unanswered: Counter[str | None] = Counter()
        self._scores: dict[str, list[Sample]] = defaultdict(list)
        self._given_before_stopping: Counter[str] = Counter()

    def add(self, trial: Trial) -> None:
        judged, has_stopped = trial.judged, MAY_SCORE in trial.judged.facts
        self._tests += 1
        self._stopped += has_stopped
        if trial.reply.error:
            self._unanswered[trial.reply.error] += 1
        for result in judged.results:
            if result.check == PASSED:
                self._passed += result.passed is True
            elif result.score is not None:
                self._scores[f"{result.check}{MEAN}"].append(Sample(judged.case, result.score))
                self._given_before_stopping[f"{result.check}{MEAN}"] += has_stopped

    def measures(self) -> Measures:
        metrics = {PASSED: Metric.rate(self._passed, self._tests)}
        for name, scores in sorted(self._scores.items()):
            metrics[name] = aggregators.mean(scores, scale_of(each.value for each in scores))
        measures = Measures(
            metrics,
            limitations=list(self._limitations()),
            coverage={"cases": self._tests - self._unanswered.total()},
            unmeasured=self._gated.keys() - metrics.keys(),
        )
        if unanswered := self._unanswered.total():
            at_best = Metric.rate(self._passed + unanswered, self._tests)
            measures.if_answered = Measures({PASSED: at_best}, unmeasured=set(self._gated))
        return measures

    def _limitations(self) -> Iterator[Limitation]:
        if unanswered := self._unanswered.total():
            message = (
                f"{unanswered:,} of {self._tests:,} tests gave no result, and count as not passed."
            )
            yield Limitation(code="TESTS_NOT_RUN", message=message, count=unanswered)
        if self._unanswered[NOT_COLLECTED]:
            message = "Some files were skipped or broken, so the number of their tests is unknown."
            yield Limitation(code="TESTS_NOT_COLLECTED", message=message, insufficient=True)
        for name, threshold in sorted(self._gated.items()):
            lacking = unanswered + self._stopped - self._given_before_stopping[name]
            if name not in self._scores:
                message = f"No test gave the score behind {name}."
            elif lacking:
                message = f"{name} may lack the scores of {lacking:,} tests that did not finish."
            else:
                continue
            yield Limitation(
                code="SCORES_MISSING", message=message, metric=name, insufficient=threshold.critical
            )


class PytestSuite(Suite):
    rules = RULES
    rule_versions = {"trust": "as-logged@1.0.0", "comparator": RULES}
    can_judge = False
    instead_of_judging = "Run pytest again."

    def tally(self, started: RunStarted) -> Tally:
        return PytestTally(self.policy or Policy())

    def reading(self, metric: str) -> Reading:
        return Reading(check=metric.removesuffix(MEAN))


def restore(rules: str, name: str, documents: Mapping[str, Document]) -> Suite:
    return PytestSuite(name, documents)
