"""The kinds of check, one family to a module. A new kind is one more line of `AnyCheck`."""

from typing import Annotated

from pydantic import Field

from evalledger.domain.suites.checks.kinds import (
    agents,
    classes,
    custom,
    evidence,
    judged,
    numeric,
    structure,
    text,
)

AnyCheck = Annotated[
    text.Equals
    | text.Contains
    | text.Regex
    | text.TokenF1
    | numeric.Near
    | classes.Classified
    | structure.JsonSchema
    | text.JsonField
    | evidence.Grounded
    | evidence.Actions
    | structure.StructuralAction
    | custom.Plugin
    | custom.External
    | judged.Judged
    | agents.ToolCalls
    | agents.StepLimit,
    Field(discriminator="kind"),
]
