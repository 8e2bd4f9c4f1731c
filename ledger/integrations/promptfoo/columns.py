"""The rows of one of promptfoo's columns. Their text is in a spool, and read one row at a time."""

from collections.abc import Iterator
from typing import Any

from evalledger.importing.spool import Spool, Spooled
from evalledger.integrations.promptfoo.shapes import Prompt, Provider, Row, Totals

# These change a row's score after its column's was added up.
_COMPARISONS = ("select-best", "max-score")


class Rows:
    """`provider` and `prompt` are those of the first row."""

    def __init__(self, spool: Spool) -> None:
        self._values = Spooled[Any](spool)
        self.provider: Provider | None = None
        self.prompt = Prompt()
        self.passes = self._errors = 0
        self.has_fatal_error = self.has_graded_fatal = self.has_comparisons = False

    def add(self, row: Row, value: Any) -> None:
        """`value` is what `row` was parsed from."""
        if self.provider is None:
            self.provider, self.prompt = row.provider, row.prompt
        self._values.append(value)
        self.passes += row.success
        self._errors += row.is_error or row.is_fatal
        self.has_fatal_error |= row.is_fatal and row.is_error
        self.has_graded_fatal |= row.is_fatal and not row.is_error
        self.has_comparisons |= any(each.get("type") in _COMPARISONS for each in row.assertions_run)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Row]:
        return map(Row.model_validate, self._values)

    def variables(self) -> Iterator[Any]:
        return (value.get("vars") for value in self._values)

    def uncounted(self, totals: Totals) -> int:
        """The rows beyond the column's totals, if errors can account for them all."""
        count = len(self) - totals.tests
        return count if 0 < count <= self._errors else 0
