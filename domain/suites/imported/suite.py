"""The suite of an imported run. It cannot judge, since the scorers are the other tool's.

Its `criteria` document lists the figures that the samples allow it to recompute.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from evalledger.domain.documents import utf16_order
from evalledger.domain.events import RunStarted
from evalledger.domain.metrics import Metric
from evalledger.domain.model import Model, validated
from evalledger.domain.pins import Document
from evalledger.domain.policy import Limitation, Measures, Policy, Threshold
from evalledger.domain.suites.base import Suite, Tally, Trial
from evalledger.domain.suites.imported.figures import (
    SPREADS,
    Figure,
    Score,
    compute,
    plain,
    weighted_sum,
)
from evalledger.domain.suites.imported.formulas import evaluate

UNSCORED = "UNSCORED"
_GATE = "THRESHOLDS_HOLD_WITH_ERRORS"
_CUT_SHORT = {
    "OUTPUT_TRUNCATED": "reached the token limit",
    "CONTENT_REFUSED": "were refused",
    "LIMIT_REACHED": "were stopped by a limit of the task",
}


class Criteria(Model):
    figures: list[Figure]


class ImportedTally:
    def __init__(self, figures: list[Figure], policy: Policy | None) -> None:
        self._figures = figures
        self._policy = policy
        self._scores: dict[str | None, list[Score]] = defaultdict(list)
        # Each failed trial, with the checks that scored it all the same.
        self._failed: list[tuple[Score, set[str | None]]] = []
        self._codes: Counter[str | None] = Counter()
        self._unscored = 0

    def add(self, trial: Trial) -> None:
        call, trust, judged = trial
        for item in judged.items:
            if item.score is not None or item.reason == UNSCORED:
                weight = float(item.facts.get("weight", 1))  # type: ignore[arg-type]
                score = Score(call.case, call.repeat, item.score, weight, trust.facts)
                self._scores[item.check].append(score)
        self._unscored += any(item.reason == UNSCORED for item in judged.items)
        if call.error is None:
            self._codes[trust.code] += 1
        else:
            checks = {item.check for item in judged.items}
            self._failed.append((Score(call.case, call.repeat, None, 1, trust.facts), checks))

    def _metrics(self, scores: Mapping[str | None, list[Score]]) -> dict[str, Metric]:
        metrics, sums = {}, dict[str, float]()
        for figure in self._figures:
            if figure.formula is None:
                metrics[figure.name] = compute(figure, scores.get(figure.check, []))
                continue
            if not sums:
                sums = {str(check): weighted_sum(each) for check, each in scores.items()}
                sums["__count"] = self._codes.total() + len(self._failed)
            metric = metrics[figure.name] = plain(evaluate(figure.formula, sums))
            if metric.value is not None:
                sums[figure.name] = metric.value
        return metrics

    def _with_dropped(self, check: str | None) -> list[Score]:
        failed = [score for score, checks in self._failed if check not in checks]
        return [*self._scores.get(check, []), *failed]

    def _at_worst(self, threshold: Threshold) -> Metric:
        """The figure, had each dropped trial scored as badly as the scale or the others allow."""
        filled = {}
        for check in self._scores:
            scores = self._with_dropped(check)
            values = [0, 1, *(score.value for score in scores if score.value is not None)]
            worst = min(values) if threshold.operator == "min" else max(values)
            weight = max(score.weight for score in scores)
            filled[check] = [
                each._replace(value=worst, weight=weight) if each.value is None else each
                for each in scores
            ]
        return self._metrics(filled)[threshold.metric]

    def measures(self) -> Measures:
        measures = Measures(self._metrics(self._scores), limitations=list(self._limitations()))
        if self._policy and (self._failed or self._unscored):
            self._count_dropped(self._policy, measures)
        return measures

    def _count_dropped(self, policy: Policy, measures: Measures) -> None:
        figures = {each.name: each for each in self._figures if each.statistic not in SPREADS}
        cases: set[str] = set()
        for threshold in policy.thresholds:
            figure = figures.get(threshold.metric)
            if figure is None or not threshold.met_by(measures.metrics[figure.name]):
                continue
            if threshold.met_by(worst := self._at_worst(threshold)):
                continue
            measures.limitations.append(
                Limitation(
                    code="THRESHOLD_MET_ONLY_WITHOUT_ERRORS",
                    message=f"{figure.name} is {worst} once the samples that the tool dropped "
                    f"count against it; the policy asks for {threshold}.",
                    metric=figure.name,
                )
            )
            for check in [figure.check] if figure.check else list(self._scores):
                dropped = (each.case for each in self._with_dropped(check) if each.value is None)
                cases.update(dropped if threshold.critical else ())
        measures.gates[_GATE] = sorted(cases, key=utf16_order)

    def _limitations(self) -> Iterator[Limitation]:
        counted = [
            ("SAMPLES_FAILED", len(self._failed), "failed, which counts against any threshold"),
            ("SAMPLES_UNSCORED", self._unscored, "lack a score, which counts against a threshold"),
            *((code, self._codes[code], what) for code, what in _CUT_SHORT.items()),
        ]
        total = self._codes.total() + len(self._failed)
        for code, count, what in counted:
            if count:
                message = f"{count:,} of {total:,} samples {what}."
                yield Limitation(code=code, message=message, count=count)


class ImportedSuite(Suite):
    can_judge = False

    def __init__(self, rules: str, name: str, documents: Mapping[str, Document]) -> None:
        super().__init__(name, documents)
        self.rules = rules
        self.rule_versions = {"trust": "as-logged@1.0.0", "comparator": rules}
        self._figures = validated(Criteria, documents["criteria"].body, "BAD_CRITERIA").figures

    def tally(self, started: RunStarted) -> Tally:
        return ImportedTally(self._figures, self.policy)


def restore(rules: str, name: str, documents: Mapping[str, Document]) -> Suite:
    return ImportedSuite(rules, name, documents)
