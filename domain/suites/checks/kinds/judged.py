"""The check whose result a model gives."""

from typing import Literal

from pydantic import Field

from evalledger.domain.errors import InputError
from evalledger.domain.metrics.intervals import UNIT, Interval
from evalledger.domain.model import Name
from evalledger.domain.suites.checks.kinds.base import MEAN, PASS_RATE, Check

_WIDEST_SCALE = 100


class Judged(Check):
    """A model gives the result. Its rubric is private, and `model` is the name expected back.

    On a `scale` the judge gives a whole number, which passes from `min_score` up, or else only at
    the top. `with_steps` shows the judge the trial's steps too.
    """

    kind: Literal["judge"]
    model: Name
    trust: Literal[False] = False
    scale: list[int] | None = Field(None, min_length=2, max_length=2)
    min_score: int | None = None
    with_steps: bool = False

    @property
    def score_scale(self) -> Interval:
        return (self.scale[0], self.scale[1]) if self.scale else UNIT

    @property
    def figures(self) -> tuple[str, ...]:
        return (PASS_RATE, MEAN) if self.scale else (PASS_RATE,)

    @property
    def reads_steps(self) -> bool:
        return self.with_steps

    def check_settings(self) -> None:
        low, high = self.score_scale
        if not -_WIDEST_SCALE <= low < high <= _WIDEST_SCALE:
            raise InputError(
                "BAD_CHECK",
                f"scale is not two rising numbers from -{_WIDEST_SCALE} to {_WIDEST_SCALE}",
                "Write the worst score and then the best, as in scale = [1, 5].",
            )
        if self.min_score is not None and not self.scale:
            raise InputError("BAD_CHECK", "min_score needs a scale", "Add scale = [1, 5].")
        if self.min_score is not None and not low < self.min_score <= high:
            raise InputError(
                "BAD_CHECK",
                f"with min_score = {self.min_score}, every score passes or none does",
                f"Choose one from {low + 1} to {high}.",
            )
