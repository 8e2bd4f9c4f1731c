"""What every kind of check has: it takes what it expects from a case, and holds an output to it."""

from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import Field, JsonValue, StringConstraints

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.metrics.intervals import UNIT, Interval
from evalledger.domain.model import Model, Name
from evalledger.domain.suites.checks.extraction import NAMED, Extract
from evalledger.domain.suites.checks.templates import Fields, check_syntax, evaluate
from evalledger.domain.suites.outputs import as_text

FieldPath = Name | Annotated[list[str], Field(min_length=1)]
CheckName = Annotated[str, StringConstraints(pattern=r"^\w[\w .:/-]{0,63}$")]
PASS_RATE, MEAN, MACRO_F1 = "", ".mean", ".macroF1"
# The reasons for an output that could not be read, which is not the same as being wrong.
NO_ANSWER, NOT_A_NUMBER, UNKNOWN_CLASS = "NO_ANSWER_FOUND", "NOT_A_NUMBER", "UNKNOWN_CLASS"


class Check(Model):
    """It reads the `field` of a JSON output, then what `extract` takes. A `trust` check blocks it.

    A `field` is a dotted path, or a list of keys that are taken as they are.
    """

    name: CheckName
    kind: str
    field: FieldPath | None = None
    extract: Extract | None = None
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

    @property
    def reads_steps(self) -> bool:
        """Such a check is undecided on a trial whose steps are not known."""
        return False

    def check_settings(self) -> None:
        """Raise `InputError` for a template, pattern or schema that no case could use."""

    def expectation(self, case: Fields) -> Any:
        """Raises `InputError` if the case lacks what the check needs."""

    def apply(self, value: Any, expectation: Any) -> Result:
        raise NotImplementedError

    @cached_property
    def _pass(self) -> Result:
        return Result(passed=True, check=self.name)

    def is_on_scale(self, result: Result) -> bool:
        if result.score is None or (scale := self.score_scale) is None:
            return True
        return scale[0] <= result.score <= scale[1]

    def result(self, passed: bool, reason: str) -> Result:
        return self._pass if passed else Result(passed=False, reason=reason, check=self.name)

    def undecided(self, reason: str, **facts: Any) -> Result:
        return Result(passed=False, undecided=True, reason=reason, check=self.name, facts=facts)


class Comparison(Check):
    expected: JsonValue

    def check_settings(self) -> None:
        check_syntax(self.expected)

    def expectation(self, case: Fields) -> Any:
        wanted = evaluate(self.expected, case)
        if not isinstance(self.extract, str):
            return wanted
        # Read as the output is, so that a worked solution can be the gold answer.
        found = [NAMED[self.extract](as_text(each)) for each in listed(wanted)]
        if self.extract == "boxed":
            found = [inside or each for inside, each in zip(found, listed(wanted), strict=True)]
        if None in found:
            raise InputError(
                "BAD_CHECK",
                f'extract = "{self.extract}" finds nothing in `expected`, so no output could match',
                "Give a number for last_number, and a letter from A to J for choice.",
            )
        return found if isinstance(wanted, list) else found[0]


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
