"""The two output contracts, each with its schema and its trust policy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from evalledger.domain.documents import utf16_order
from evalledger.domain.suites.migration.wording import broken_rule
from evalledger.domain.suites.outputs import unify_newlines

EvidenceTexts = Mapping[str, str]


class Step(NamedTuple):
    """One item of a candidate, under either contract. An excerpt is a reference and a text."""

    instruction: str
    references: list[str]
    excerpts: list[tuple[str, str]]


def is_quoted(evidence: EvidenceTexts, reference: str, text: str) -> bool:
    return reference in evidence and unify_newlines(text) in unify_newlines(evidence[reference])


def _sorted(excerpts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return sorted(excerpts, key=lambda excerpt: (excerpt[0], utf16_order(excerpt[1])))


def _closed(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "additionalProperties": False,
        "required": list(properties),
        "properties": properties,
    }


def _text(longest: int) -> dict[str, Any]:
    return {"type": "string", "minLength": 1, "maxLength": longest}


def _candidate_schema(list_name: str, step: dict[str, Any], **about: str) -> dict[str, Any]:
    reasons = [
        "NO_EXPLICIT_ACTION",
        "AMBIGUOUS_EVIDENCE",
        "VERSION_SCOPE_UNCLEAR",
        "CONFLICTING_EVIDENCE",
    ]
    members = {
        "status": {"enum": ["ACTIONABLE", "ABSTAIN"]},
        list_name: {"type": "array", "maxItems": 4, "items": step},
        "abstentionReason": {"enum": [None, *reasons]},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **about,
        **_closed(**members),
    }


_REFERENCE = {"type": "string", "pattern": "^sha256:[a-f0-9]{64}$"}
_ONE_TO_SIX = {"type": "array", "minItems": 1, "maxItems": 6}


class Contract(ABC):
    name: str
    version: str
    trust_policy: str
    list_name: str
    schema: dict[str, Any]
    presentation: str | None = None

    @abstractmethod
    def steps(self, candidate: dict[str, Any]) -> list[Step]:
        """The items of a candidate that meets the schema, in the order given."""

    @abstractmethod
    def rejection(self, steps: list[Step], evidence: EvidenceTexts) -> str | None:
        """The code of the first trust rule that fires, which rejects the whole candidate."""

    def in_judging_order(self, steps: list[Step]) -> list[Step]:
        return steps

    def published_text(self, step: Step) -> str:
        return step.instruction


class FreeForm(Contract):
    name = "migration-checklist-candidate"
    version = "1"
    trust_policy = "migration-checklist-trust.mp-03.v1"
    list_name = "items"
    schema = _candidate_schema(
        list_name,
        _closed(
            instruction=_text(800),
            evidenceRefs={**_ONE_TO_SIX, "uniqueItems": True, "items": _REFERENCE},
            supportingExcerpts={
                **_ONE_TO_SIX,
                "items": _closed(evidenceRef=_REFERENCE, text=_text(500)),
            },
        ),
    )

    def steps(self, candidate: dict[str, Any]) -> list[Step]:
        return [
            Step(
                item["instruction"],
                item["evidenceRefs"],
                [(each["evidenceRef"], each["text"]) for each in item["supportingExcerpts"]],
            )
            for item in candidate["items"]
        ]

    def rejection(self, steps: list[Step], evidence: EvidenceTexts) -> str | None:
        distinct = set()
        for step in steps:
            if any(reference not in evidence for reference in step.references):
                return "UNKNOWN_EVIDENCE_REFERENCE"
            verified: dict[str, str] = {}
            for reference, text in _sorted(step.excerpts):
                if reference not in step.references or reference in verified:
                    return "EXCERPT_REFERENCE_MISMATCH"
                if not is_quoted(evidence, reference, text):
                    return "EXCERPT_NOT_EXACT"
                verified[reference] = unify_newlines(text)
            if len(verified) < len(step.references):
                return "MISSING_SUPPORTING_EXCERPT"
            if code := broken_rule(step.instruction, "\n".join(verified.values())):
                return code
            distinct.add((step.instruction, *_sorted(step.excerpts)))
        return "DUPLICATE_INSTRUCTION" if len(distinct) < len(steps) else None


class Extractive(Contract):
    name = "migration-checklist-extractive-candidate"
    version = "2"
    trust_policy = "migration-checklist-trust.extractive.v2"
    presentation = "migration-checklist-extractive-presentation.v1"
    list_name = "actions"
    schema = _candidate_schema(
        list_name,
        _closed(evidenceRef=_REFERENCE, actionExcerpt=_text(500)),
        title="Migration Checklist Extractive Candidate v2",
        **{"$id": f"https://upgradelens.dev/schemas/{name}.schema.json"},
    )

    def steps(self, candidate: dict[str, Any]) -> list[Step]:
        spans = [
            (action["evidenceRef"], unify_newlines(action["actionExcerpt"]))
            for action in candidate["actions"]
        ]
        return [Step(span, [reference], [(reference, span)]) for reference, span in spans]

    def rejection(self, steps: list[Step], evidence: EvidenceTexts) -> str | None:
        for number, step in enumerate(steps):
            reference, span = step.excerpts[0]
            if reference not in evidence:
                return "UNKNOWN_EVIDENCE_REFERENCE"
            if not is_quoted(evidence, reference, span):
                return "EXCERPT_NOT_EXACT"
            if step in steps[:number]:
                return "DUPLICATE_EVIDENCE_SPAN"
            if code := broken_rule(self.published_text(step), span):
                return code
        return None

    def in_judging_order(self, steps: list[Step]) -> list[Step]:
        return sorted(steps, key=lambda step: (step.references, utf16_order(step.instruction)))

    def published_text(self, step: Step) -> str:
        prefix = "Review this selected official migration guidance (human review required): "
        return prefix + step.instruction
