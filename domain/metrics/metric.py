"""One figure of a run. A rate stays an exact fraction until it is printed."""

import math
from fractions import Fraction
from typing import Annotated, Any

from pydantic import PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator

from evalledger.domain.model import Count, Model, Number

Z_95 = 1.959963984540054
_INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}


class _Infinity(float):
    """Not a plain float, which orjson would write as null without asking how."""


def spelt(number: float) -> float | str:
    """JSON has no infinity, so it is written as the text that Python and JavaScript read as one."""
    return ("Infinity" if number > 0 else "-Infinity") if math.isinf(number) else number


def _read_extended(value: Any, as_number: ValidatorFunctionWrapHandler) -> Any:
    value = _INFINITIES.get(value, value) if isinstance(value, str) else value
    return _Infinity(value) if isinstance(value, float) and math.isinf(value) else as_number(value)


#: A number that may be infinite, as an error can be. It is never NaN.
Extended = Annotated[Number, WrapValidator(_read_extended), PlainSerializer(spelt, return_type=Any)]


class Metric(Model):
    """A rate, with a numerator and a denominator, or a plain value such as a mean score.

    `cases` counts the cases it applies to, and `reported` is an imported tool's own figure.
    """

    numerator: Count | None = None
    denominator: Count | None = None
    value: Extended | None = None
    interval: list[float] | None = None
    cases: Count | None = None
    reported: Extended | None = None

    @classmethod
    def rate(
        cls, numerator: int, denominator: int, *, cases: int | None = None, repeats: float = 1
    ) -> "Metric":
        """Repeats of a case are not independent, so they do not narrow the interval."""
        value = numerator / denominator if denominator else None
        interval = None
        if value is not None and numerator <= denominator:
            interval = list(wilson_interval(value, denominator / repeats))
        return cls(
            numerator=numerator,
            denominator=denominator,
            value=value,
            interval=interval,
            cases=cases,
        )

    @property
    def exact(self) -> Fraction | float | None:
        if self.numerator is not None and self.denominator:
            return Fraction(self.numerator, self.denominator)
        return self.value if self.value is None or self.is_infinite else as_written(self.value)

    @property
    def is_infinite(self) -> bool:
        return self.value is not None and math.isinf(self.value)

    def __str__(self) -> str:
        if self.denominator is not None:
            return f"{self.numerator}/{self.denominator}"
        if self.value is None:
            return "no value"
        return str(spelt(self.value)) if self.is_infinite else f"{self.value:.6g}"


def as_written(number: float) -> Fraction:
    """The decimal that a person wrote, so that 9/10 meets a threshold of 0.9."""
    return Fraction(repr(number))


def wilson_interval(rate: float, trials: float) -> tuple[float, float]:
    """The 95% score interval, without continuity correction."""
    spread = Z_95 * Z_95 / trials
    centre = (rate + spread / 2) / (1 + spread)
    half = Z_95 * math.sqrt(rate * (1 - rate) / trials + spread / (4 * trials)) / (1 + spread)
    return (0.0 if rate == 0 else centre - half, 1.0 if rate == 1 else centre + half)
