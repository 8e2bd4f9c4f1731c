"""A figure that some trials lack, and what its thresholds can say all the same.

Those trials must neither fail the model nor let it pass. So a figure also has the extremes that
they could have brought it to, and a threshold decides only where the extremes agree.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalledger.domain.metrics import Metric
from evalledger.domain.policy import Limitation, Threshold


class Estimate(NamedTuple):
    """`if_answered` are the extremes over the trials that are open through no doing of the model's.

    `if_known` are further extremes, over trials that lack a value by its doing. They can keep a
    model from passing, but excuse no miss. `lacking` counts answers whose source gave no figure.
    """

    found: Metric
    if_answered: Sequence[Metric] = ()
    if_known: Sequence[Metric] = ()
    lacking: int = 0

    def tidied(self) -> "Estimate":
        if_answered, if_known = (list(map(_tidied, each)) for each in self[1:3])
        return Estimate(_tidied(self.found), if_answered, if_known, self.lacking)

    def at_best(self, thresholds: Sequence[Threshold]) -> Metric | None:
        """None where a band that neither extreme meets lies between them."""
        critical, possible = [t for t in thresholds if t.critical], [self.found, *self.if_answered]
        for metric in possible:
            if all(each.met_by(metric) for each in critical):
                return metric
        is_reachable = all(any(map(each.met_by, possible)) for each in critical)
        return None if is_reachable else self.found

    def limitations(self, name: str, thresholds: Sequence[Threshold]) -> Iterator[Limitation]:
        extremes = [*self.if_answered, *self.if_known]
        met = [each for each in thresholds if each.met_by(self.found)]
        if unsure := [each for each in met if not all(map(each.met_by, extremes))]:
            yield Limitation(
                code="MISSING_RESULTS_COULD_DECIDE",
                message=f"{name} might not be {unsure[0]}, had every trial given a result.",
                metric=name,
                insufficient=any(each.critical for each in unsure),
            )
        if self.lacking and thresholds:
            yield Limitation(
                code="BUDGET_NOT_MEASURED",
                message=f"{name} has no value, as {self.lacking:,} of the answers lack the "
                "latency_ms, or the input and output counts in usage, that it needs.",
                metric=name,
                count=self.lacking,
            )


def _tidied(metric: Metric) -> Metric:
    """Without the noise of floats, so that three scores of 0.7 meet a threshold of 0.7."""
    if metric.denominator is not None or not isinstance(metric.value, float):
        return metric
    return metric.model_copy(update={"value": float(f"{metric.value:.14g}")})
