"""Checks that compare an output with text, or with a pattern."""

import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import StringConstraints
from pydantic_core import SchemaError, SchemaValidator, core_schema

from evalledger.domain.documents import canonical, parse_json, well_formed
from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.model import Name
from evalledger.domain.suites.checks.kinds.base import Check, Comparison, listed
from evalledger.domain.suites.checks.templates import Fields
from evalledger.domain.suites.outputs import as_text, unify_newlines


class _TextComparison(Comparison):
    ignore_case: bool = False

    def _plain(self, value: Any) -> str:
        text = unify_newlines(as_text(value))
        return unicodedata.normalize("NFC", text.casefold() if self.ignore_case else text)


class Equals(_TextComparison):
    """A list of expected values accepts any of them, or the list itself."""

    kind: Literal["equals"]

    def apply(self, value: Any, expectation: Any) -> Result:
        accepted = [expectation, *(expectation if isinstance(expectation, list) else ())]
        return self.result(any(self._same(value, each) for each in accepted), "NO_MATCH")

    def _same(self, value: Any, wanted: Any) -> bool:
        if self._plain(value).strip() == self._plain(wanted).strip():
            return True
        if isinstance(value, str) and isinstance(wanted, str):
            return False
        # One side is JSON, so spelling does not count: 10.0 is 10, and keys have no order.
        with suppress(ValueError, InputError):
            sides = (parse_json(v) if isinstance(v, str) else v for v in (value, wanted))
            return len(set(map(canonical, sides))) == 1
        return False


class JsonField(Equals):
    kind: Literal["json_field"]  # type: ignore[assignment]
    field: Name


class Contains(_TextComparison):
    """Of a list, `any` one must be present, or `all`, or `none`."""

    kind: Literal["contains"]
    match: Literal["any", "all", "none"] = "any"

    def expectation(self, case: Fields) -> Any:
        wanted = super().expectation(case)
        if not listed(wanted) or "" in listed(wanted):
            raise InputError(
                "BAD_CHECK", "it looks for nothing, which every output contains", "Give some text."
            )
        return wanted

    def apply(self, value: Any, expectation: Any) -> Result:
        text = self._plain(value)
        found = [self._plain(each) in text for each in listed(expectation)]
        if self.match == "none":
            return self.result(not any(found), "FORBIDDEN_TEXT")
        return self.result(all(found) if self.match == "all" else any(found), "NO_MATCH")


class Regex(Check):
    kind: Literal["regex"]
    pattern: Annotated[str, StringConstraints(min_length=1, max_length=10_000)]
    ignore_case: bool = False
    match: Literal["any", "none"] = "any"

    @cached_property
    def _search(self) -> Callable[[str], bool]:
        # Rust's engine takes linear time, so no output can hang a run or its replay.
        pattern = "(?i)" * self.ignore_case + self.pattern
        try:
            schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
            return SchemaValidator(schema).isinstance_python
        except SchemaError as error:
            problem = str(error).splitlines()[-1].strip().removeprefix("error: ")
            raise InputError(
                "BAD_PATTERN",
                f"the pattern is not usable: {problem}",
                "Patterns run in linear time, so they have no look-around or back-references.",
            ) from error

    def check_settings(self) -> None:
        self._search("")

    def apply(self, value: Any, expectation: Any) -> Result:
        found = self._search(well_formed(as_text(value)))
        if self.match == "none":
            return self.result(not found, "FORBIDDEN_TEXT")
        return self.result(found, "NO_MATCH")
