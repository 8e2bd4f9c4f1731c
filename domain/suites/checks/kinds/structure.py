"""Checks on the shape of a JSON output."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, JsonValue

from evalledger.domain.events import Result
from evalledger.domain.suites.checks.kinds.base import Check
from evalledger.domain.suites.outputs import SCHEMA_INVALID
from evalledger.domain.suites.structural.proposals import Layout, Rule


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


class StructuralAction(Check, Layout):
    kind: Literal["structural_action"]
    rule: Rule = "exact"
    reads_json = True

    def apply(self, value: Any, expectation: Any) -> Result:
        rejection = self.read(value).rejection(self.rule)
        return self.result(rejection is None, rejection or "")
