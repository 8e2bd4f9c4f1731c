"""The kinds of check, one family to a module. A new kind is one more line of `_KINDS`."""

from importlib import import_module
from typing import Annotated, Any

from pydantic import PlainValidator, SerializeAsAny

from evalledger.domain.suites.checks.kinds.base import Check

# Loading a kind and building its validator take time, so a suite pays only for its own.
_KINDS = {
    "equals": "text.Equals",
    "contains": "text.Contains",
    "regex": "text.Regex",
    "token_f1": "text.TokenF1",
    "number": "numeric.Near",
    "class": "classes.Classified",
    "json_schema": "structure.JsonSchema",
    "json_field": "text.JsonField",
    "grounded": "evidence.Grounded",
    "actions": "evidence.Actions",
    "structural_action": "structure.StructuralAction",
    "plugin": "custom.Plugin",
    "external": "custom.External",
    "judge": "judged.Judged",
    "tool_calls": "agents.ToolCalls",
    "steps": "agents.StepLimit",
}


def _of_its_kind(table: Any) -> Check:
    if isinstance(table, Check):
        return table
    kind = table.get("kind") if isinstance(table, dict) else None
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(f"'kind' should be one of {', '.join(map(repr, _KINDS))}")
    module, name = _KINDS[kind].split(".")
    model: type[Check] = getattr(import_module(f"{__name__}.{module}"), name)
    return model.model_validate(table)


AnyCheck = Annotated[Check, PlainValidator(_of_its_kind), SerializeAsAny()]
