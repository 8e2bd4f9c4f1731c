"""The two trust policies. They compare booleans, and read no English."""

from typing import Any, Literal, NamedTuple

from pydantic import Field

from evalledger.domain.model import Model, Name
from evalledger.domain.suites.outputs import SCHEMA_INVALID, Unreadable, member_or_none

Rule = Literal["exact", "guard"]
REJECTIONS = (
    "ACTION_DECLARED_WITHOUT_CHANGE",
    "CHANGE_WITHOUT_DECLARED_ACTION",
    "DECLARATION_MISSING",
    "MEANING_WITHOUT_CHANGE",
    "NO_MEANINGFUL_CHANGE",
)


class Proposal(NamedTuple):
    declared: bool | None
    has_meaning: bool
    has_change: bool

    def rejection(self, rule: Rule) -> str | None:
        """`exact` holds the declaration to the shape. `guard`, the earlier rule, ignores it."""
        if rule == "exact" and self.declared is not None:
            if self.declared == self.has_change:
                return None
            if self.declared:
                return "ACTION_DECLARED_WITHOUT_CHANGE"
            return "CHANGE_WITHOUT_DECLARED_ACTION"
        if rule == "exact" and self.has_meaning:
            return "DECLARATION_MISSING"
        if self.has_change:
            return None
        return "MEANING_WITHOUT_CHANGE" if self.has_meaning else "NO_MEANINGFUL_CHANGE"


class Layout(Model):
    """Where a proposal keeps its parts, as dotted paths."""

    declaration: Name = "structuralActionRequired"
    meaning: Name = "answerMeaning.userSupportedMeaning"
    changes: list[Name] = Field(
        ["addedNodes", "updatedNodes", "resolvedUnknowns", "addedEdges", "removedEdges"],
        min_length=1,
    )

    def read(self, output: Any) -> Proposal:
        declared, meaning = (
            member_or_none(output, self.declaration),
            member_or_none(output, self.meaning),
        )
        changes = [member_or_none(output, path) for path in self.changes]
        if not (
            isinstance(output, dict)
            and isinstance(declared, bool | None)
            and all(isinstance(change, list | dict | None) for change in changes)
        ):
            raise Unreadable(SCHEMA_INVALID)
        return Proposal(declared, isinstance(meaning, str) and meaning != "", any(changes))
