"""The kinds of check. Each takes what it expects from a case, then holds an output to that."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, JsonValue, StringConstraints
from pydantic_core import SchemaError, SchemaValidator, core_schema

from evalledger.domain.documents import canonical, parse_json, well_formed
from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.metrics import as_written
from evalledger.domain.model import Model, Name, Number, validated
from evalledger.domain.suites.actions import ActionCriteria, compare_action, is_vague
from evalledger.domain.suites.checks import findings
from evalledger.domain.suites.checks.templates import Fields, check_syntax, evaluate
from evalledger.domain.suites.outputs import SCHEMA_INVALID, Unreadable, as_text, unify_newlines
from evalledger.domain.suites.structural.proposals import Layout, Rule

CheckName = Annotated[str, StringConstraints(pattern=r"^\w[\w .:/-]{0,63}$")]
_NUMBER = re.compile(r"[+-]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:[eE][+-]?\d{1,3})?", re.A)


class Check(Model):
    """With `field`, the check reads that member of a JSON output. A `trust` check blocks it."""

    name: CheckName
    kind: str
    field: Name | None = None
    trust: bool = False

    #: Whether an output that is a string must first be parsed.
    reads_json: ClassVar[bool] = False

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


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _texts(value: Any) -> list[str]:
    if not all(isinstance(member, str) for member in _listed(value)):
        raise Unreadable(SCHEMA_INVALID)
    return _listed(value)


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
        if not _listed(wanted) or "" in _listed(wanted):
            raise InputError(
                "BAD_CHECK", "it looks for nothing, which every output contains", "Give some text."
            )
        return wanted

    def apply(self, value: Any, expectation: Any) -> Result:
        text = self._plain(value)
        found = [self._plain(each) in text for each in _listed(expectation)]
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


class JsonSchema(Check):
    kind: Literal["json_schema"]
    json_schema: dict[str, JsonValue] = Field(alias="schema")
    reads_json = True

    @cached_property
    def _is_valid(self) -> Callable[[Any], bool]:
        from evalledger.domain.suites.schemas import schema_checker

        return schema_checker(self.json_schema)

    def check_settings(self) -> None:
        self._is_valid(None)

    def apply(self, value: Any, expectation: Any) -> Result:
        return self.result(self._is_valid(value), SCHEMA_INVALID)


class Grounded(Check):
    """The output is one excerpt or a list of them, each copied exactly from the evidence."""

    kind: Literal["grounded"]
    evidence: str | list[str]

    def check_settings(self) -> None:
        check_syntax(self.evidence)

    def expectation(self, case: Fields) -> Any:
        return [unify_newlines(as_text(e)) for e in _listed(evaluate(self.evidence, case))]

    def apply(self, value: Any, expectation: Any) -> Result:
        excerpts = {unify_newlines(text).strip() for text in _texts(value)}
        if not excerpts or "" in excerpts:
            return self.result(False, "MISSING_SUPPORTING_EXCERPT")
        exact = all(any(each in source for source in expectation) for each in excerpts)
        return self.result(exact, "EXCERPT_NOT_EXACT")


class Actions(Check):
    """The output is one instruction or a list of them. The worst of them is the result."""

    kind: Literal["actions"]
    criteria: str | dict[str, JsonValue]

    def check_settings(self) -> None:
        check_syntax(self.criteria)

    def expectation(self, case: Fields) -> Any:
        criteria = evaluate(self.criteria, case)
        with suppress(ValueError):
            criteria = parse_json(criteria) if isinstance(criteria, str) else criteria
        return validated(ActionCriteria, criteria, "BAD_CHECK", "Correct the action criteria.")

    def apply(self, value: Any, expectation: Any) -> Result:
        instructions = [text for text in _texts(value) if text.strip()]
        if not expectation.actions:
            return self.result(not instructions, "ACTION_NOT_EXPECTED")
        if not instructions:
            return self.result(False, "NO_ACTION_GIVEN")
        worst = min(
            (compare_action(text, expectation) for text in instructions),
            key=lambda each: (each.passed or each.undecided, each.passed, not is_vague(each)),
        )
        return worst.model_copy(update={"check": self.name})


class StructuralAction(Check, Layout):
    kind: Literal["structural_action"]
    rule: Rule = "exact"
    reads_json = True

    def apply(self, value: Any, expectation: Any) -> Result:
        rejection = self.read(value).rejection(self.rule)
        return self.result(rejection is None, rejection or "")


class Plugin(Check):
    """`version` names the installed distribution. It is filled in when the suite is loaded."""

    kind: Literal["plugin"]
    plugin: Name
    version: Name | None = None
    options: dict[str, JsonValue] = {}

    @property
    def function(self) -> findings.CheckFunction | None:
        return findings.LOADED.get((self.plugin, self.version))

    def expectation(self, case: Fields) -> Any:
        return case

    def apply(self, value: Any, expectation: Any) -> Result:
        assert self.function is not None
        try:
            found = self.function(*deepcopy((value, expectation, self.options)))
        except Exception as error:
            raise InputError(
                "PLUGIN_FAILED",
                f"the plug-in {self.plugin} raised {type(error).__name__}",
                "--verbose shows where.",
            ) from error
        return findings.result_of(self.name, found)


class External(Check):
    """A harness gives the result through the recorder. `version` names the harness's rule."""

    kind: Literal["external"]
    version: Name


class Judged(Check):
    """A model gives the result. Its question is private, and `model` is the name expected back."""

    kind: Literal["judge"]
    model: Name
    trust: Literal[False] = False


AnyCheck = Annotated[
    Equals
    | Contains
    | Regex
    | Near
    | JsonSchema
    | JsonField
    | Grounded
    | Actions
    | StructuralAction
    | Plugin
    | External
    | Judged,
    Field(discriminator="kind"),
]
