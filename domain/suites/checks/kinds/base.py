"""What every kind of check has: it takes what it expects from a case, and holds an output to it."""

from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import JsonValue, StringConstraints

from evalledger.domain.events import Result
from evalledger.domain.metrics.intervals import UNIT, Interval
from evalledger.domain.model import Model, Name
from evalledger.domain.suites.checks.templates import Fields, check_syntax, evaluate

CheckName = Annotated[str, StringConstraints(pattern=r"^\w[\w .:/-]{0,63}$")]
PASS_RATE, MEAN = "", ".mean"


class Check(Model):
    """With `field`, the check reads that member of a JSON output. A `trust` check blocks it."""

    name: CheckName
    kind: str
    field: Name | None = None
    trust: bool = False

    #: Whether an output that is a string must first be parsed.
    reads_json: ClassVar[bool] = False

    @property
    def score_scale(self) -> Interval | None:
        """The least and the most that a result's `score` can be, or None where that is unknown.

        A result with no score counts as the top of the scale if it passed, and else as the bottom.
        """
        return UNIT

    @property
    def figures(self) -> tuple[str, ...]:
        """The metrics that appear though the policy does not name them, as endings of the name."""
        return (PASS_RATE,)

    def check_settings(self) -> None:
        """Raise `InputError` for a template, pattern or schema that no case could use."""

    def expectation(self, case: Fields) -> Any:
        """Raises `InputError` if the case lacks what the check needs."""

    def apply(self, value: Any, expectation: Any) -> Result:
        raise NotImplementedError

    @cached_property
    def _pass(self) -> Result:
        return Result(passed=True, check=self.name)

    def result(self, passed: bool, reason: str) -> Result:
        return self._pass if passed else Result(passed=False, reason=reason, check=self.name)


class Comparison(Check):
    expected: JsonValue

    def check_settings(self) -> None:
        check_syntax(self.expected)

    def expectation(self, case: Fields) -> Any:
        return evaluate(self.expected, case)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
