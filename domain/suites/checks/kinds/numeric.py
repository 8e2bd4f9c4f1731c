"""The check that compares numbers."""

import re
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import Field

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.metrics import as_written
from evalledger.domain.model import Number
from evalledger.domain.suites.checks.extraction import extractor
from evalledger.domain.suites.checks.kinds.base import NOT_A_NUMBER, Comparison
from evalledger.domain.suites.checks.numerals import number_alone
from evalledger.domain.suites.checks.templates import Fields, evaluate
from evalledger.domain.suites.outputs import Unreadable, as_text

_BARE = re.compile(r"[+-]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:[eE][+-]?\d{1,3})?", re.A)


class Near(Comparison):
    """The arithmetic is exact, so 0.3 is within 0.1 of 0.4. `strict` takes only bare numbers."""

    kind: Literal["number"]
    tolerance: Annotated[Number, Field(ge=0)] = 0
    relative: bool = False
    strict: bool = False

    def _number(self, value: Any) -> Fraction | None:
        if bare := _BARE.fullmatch(text := as_text(value).strip()):
            return Fraction(bare[0])
        return None if self.strict else number_alone(text)

    def expectation(self, case: Fields) -> Any:
        wanted = evaluate(self.expected, case)
        if self.extract and isinstance(wanted, str) and self._number(wanted) is None:
            wanted = extractor(self.extract)(wanted)
        if self._number(wanted) is None:
            raise InputError(
                "BAD_CHECK",
                "`expected` is not a number",
                "Write it like 1234.5, with a decimal point and no words. "
                'To take it from a worked answer, set extract = "last_number".',
            )
        return wanted

    def apply(self, value: Any, expectation: Any) -> Result:
        found, wanted = self._number(value), self._number(expectation)
        if found is None or wanted is None:
            raise Unreadable(NOT_A_NUMBER)
        margin = as_written(self.tolerance) * (abs(wanted) if self.relative else 1)
        return self.result(abs(found - wanted) <= margin, "OUT_OF_TOLERANCE")
