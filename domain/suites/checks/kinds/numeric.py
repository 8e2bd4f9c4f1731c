"""The check that compares numbers."""

import re
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import Field

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.metrics import as_written
from evalledger.domain.model import Number
from evalledger.domain.suites.checks.kinds.base import Comparison
from evalledger.domain.suites.checks.templates import Fields
from evalledger.domain.suites.outputs import Unreadable, as_text

_NUMBER = re.compile(r"[+-]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:[eE][+-]?\d{1,3})?", re.A)


def _number(value: Any) -> Fraction | None:
    match = _NUMBER.fullmatch(as_text(value).strip())
    return Fraction(match[0]) if match else None


class Near(Comparison):
    """The arithmetic is exact, so 0.3 is within 0.1 of 0.4."""

    kind: Literal["number"]
    tolerance: Annotated[Number, Field(ge=0)] = 0
    relative: bool = False

    def expectation(self, case: Fields) -> Any:
        if _number(wanted := super().expectation(case)) is None:
            raise InputError(
                "BAD_CHECK",
                "the expected value is not a number",
                "Write it like 1234.5, with a decimal point and no thousands separator or unit.",
            )
        return wanted

    def apply(self, value: Any, expectation: Any) -> Result:
        found, wanted = _number(value), _number(expectation)
        if found is None or wanted is None:
            raise Unreadable("NOT_A_NUMBER")
        margin = as_written(self.tolerance) * (abs(wanted) if self.relative else 1)
        return self.result(abs(found - wanted) <= margin, "OUT_OF_TOLERANCE")
