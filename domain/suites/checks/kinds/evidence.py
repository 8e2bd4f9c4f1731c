"""Checks that hold excerpts and instructions to what a case supports."""

from contextlib import suppress
from typing import Any, Literal

from pydantic import JsonValue

from evalledger.domain.documents import parse_json
from evalledger.domain.events import Result
from evalledger.domain.model import validated
from evalledger.domain.suites.actions import ActionCriteria, compare_action, is_vague
from evalledger.domain.suites.checks.kinds.base import Check, listed
from evalledger.domain.suites.checks.templates import Fields, check_syntax, evaluate
from evalledger.domain.suites.outputs import SCHEMA_INVALID, Unreadable, as_text, unify_newlines


def _texts(value: Any) -> list[str]:
    if not all(isinstance(member, str) for member in listed(value)):
        raise Unreadable(SCHEMA_INVALID)
    return listed(value)


class Grounded(Check):
    """The output is one excerpt or a list of them, each copied exactly from the evidence."""

    kind: Literal["grounded"]
    evidence: str | list[str]

    def check_settings(self) -> None:
        check_syntax(self.evidence)

    def expectation(self, case: Fields) -> Any:
        return [unify_newlines(as_text(e)) for e in listed(evaluate(self.evidence, case))]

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
