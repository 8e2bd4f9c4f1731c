"""Checks that compare an output with text, or with a pattern."""

import unicodedata
from collections import Counter
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from evalledger.domain.documents import canonical, parse_json, well_formed
from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.metrics import as_written
from evalledger.domain.model import Number
from evalledger.domain.suites.checks import patterns
from evalledger.domain.suites.checks.kinds.base import (
    MEAN,
    PASS_RATE,
    Check,
    Comparison,
    FieldPath,
    listed,
)
from evalledger.domain.suites.checks.normalizing import normalized, token_f1, tokens
from evalledger.domain.suites.checks.templates import Fields, check_syntax
from evalledger.domain.suites.outputs import Unreadable, as_json, as_text, unify_newlines


class TextComparison(Comparison):
    ignore_case: bool = False
    normalize: bool = False

    def plain(self, value: Any) -> str:
        if self.normalize:
            return normalized(as_text(value))
        text = unify_newlines(as_text(value))
        return unicodedata.normalize("NFC", text.casefold() if self.ignore_case else text)


class Equals(TextComparison):
    """Of an expected list, `any` member or the list itself will do, or only the whole list."""

    kind: Literal["equals"]
    match: Literal["any", "list", "any_order"] = "any"

    def expectation(self, case: Fields) -> Any:
        wanted = super().expectation(case)
        if self.match == "any":
            return wanted
        with suppress(Unreadable):
            if isinstance(members := as_json(wanted), list):
                return members
        raise InputError(
            "BAD_CHECK",
            f'with match = "{self.match}", `expected` must be a list',
            "Give a JSON list, or split a cell as in {{ tags | split('|') }}.",
        )

    def apply(self, value: Any, expectation: Any) -> Result:
        if self.match != "any":
            return self.result(self._same_list(as_json(value), expectation), "NO_MATCH")
        is_same = self._same(value, expectation)
        if not is_same and isinstance(expectation, list):
            is_same = any(self._same(value, each) for each in expectation)
        return self.result(is_same, "NO_MATCH")

    def _same(self, value: Any, wanted: Any) -> bool:
        if type(value) is str and value == wanted:
            return True
        if self.plain(value).strip() == self.plain(wanted).strip():
            return True
        if isinstance(value, str) and isinstance(wanted, str):
            return False
        # One side is JSON, so spelling does not count: 10.0 is 10, and keys have no order.
        with suppress(ValueError, InputError):
            sides = (parse_json(v) if isinstance(v, str) else v for v in (value, wanted))
            return len(set(map(canonical, sides))) == 1
        return False

    def _member(self, value: Any) -> str:
        with suppress(ValueError, InputError):
            value = value if isinstance(value, str) else canonical(value).decode()
        return self.plain(value).strip()

    def _same_list(self, value: Any, wanted: list[Any]) -> bool:
        if not isinstance(value, list):
            return False
        collect: Any = list if self.match == "list" else Counter
        return bool(collect(map(self._member, value)) == collect(map(self._member, wanted)))


class JsonField(Equals):
    kind: Literal["json_field"]  # type: ignore[assignment]
    field: FieldPath


class Contains(TextComparison):
    """Of a list, `any` one must be present, or `all`, or `none`."""

    kind: Literal["contains"]
    match: Literal["any", "all", "none"] = "any"

    def expectation(self, case: Fields) -> Any:
        wanted = super().expectation(case)
        if not listed(wanted) or not all(map(self.plain, listed(wanted))):
            raise InputError(
                "BAD_CHECK", "it looks for nothing, which every output contains", "Give some text."
            )
        return wanted

    def apply(self, value: Any, expectation: Any) -> Result:
        text = self.plain(value)
        found = [self.plain(each) in text for each in listed(expectation)]
        if self.match == "none":
            return self.result(not any(found), "FORBIDDEN_TEXT")
        return self.result(all(found) if self.match == "all" else any(found), "NO_MATCH")


class TokenF1(Comparison):
    """Scores the words shared with the expected text, or with the best of a list."""

    kind: Literal["token_f1"]
    min_score: Annotated[Number, Field(gt=0, le=1)] = 0.5

    @property
    def figures(self) -> tuple[str, ...]:
        return PASS_RATE, MEAN

    def apply(self, value: Any, expectation: Any) -> Result:
        found = tokens(as_text(value))
        score = max(token_f1(found, tokens(as_text(each))) for each in listed(expectation) or [""])
        reason = None if score >= as_written(self.min_score) else "LOW_SCORE"
        return Result(check=self.name, passed=not reason, reason=reason, score=float(score))


class Regex(Check):
    kind: Literal["regex"]
    pattern: Annotated[str, StringConstraints(min_length=1, max_length=patterns.MAX_LENGTH)]
    ignore_case: bool = False
    match: Literal["any", "none"] = "any"

    def check_settings(self) -> None:
        check_syntax(patterns.PLACEHOLDER.findall(self.pattern))
        self._usable(patterns.PLACEHOLDER.sub("(?:x)", self.pattern))

    def _usable(self, pattern: str) -> str:
        patterns.searcher(pattern := "(?i)" * self.ignore_case + pattern)
        return pattern

    def expectation(self, case: Fields) -> Any:
        has_fields = "{{" in self.pattern
        return self._usable(patterns.filled(self.pattern, case) if has_fields else self.pattern)

    def apply(self, value: Any, expectation: Any) -> Result:
        found = patterns.searcher(expectation)(well_formed(as_text(value)))
        if self.match == "none":
            return self.result(not found, "FORBIDDEN_TEXT")
        return self.result(found, "NO_MATCH")
