"""One answer, through the contract, the trust policy, the comparator and publication."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evalledger.domain.documents import digest_bytes, parse_output, well_formed
from evalledger.domain.events import Result
from evalledger.domain.suites.actions import compare_action, is_vague
from evalledger.domain.suites.base import Case
from evalledger.domain.suites.migration import publication, wording
from evalledger.domain.suites.migration.cases import MigrationCase, probe_candidate
from evalledger.domain.suites.migration.contracts import Contract, Step, is_quoted
from evalledger.domain.suites.migration.text import case_blind, phrases
from evalledger.domain.suites.terms import (
    PUBLISHED_AS,
    AnswerKind,
    Decided,
    Decision,
    Publication,
    support_of,
)
from evalledger.domain.trials import Answer, Judgement

_LONGEST_INSTRUCTION = 300
_LONGEST_EXCERPT = 160
_RECOMMENDS = case_blind("recommend")
_CLAIMS_NO_USE = case_blind(phrases("unused", "safe", "not impacted"))


class Ruling(NamedTuple):
    outcome: AnswerKind
    decision: Decision
    code: str | None
    steps: list[Step]

    @property
    def published(self) -> Publication:
        return PUBLISHED_AS[self.outcome, self.decision]


def _invalid(code: str) -> Ruling:
    return Ruling("INVALID", "NOT_EVALUATED", code, [])


class Rules:
    def __init__(self, contract: Contract, meets_schema: Callable[[Any], bool]) -> None:
        self._contract = contract
        self._meets_schema = meets_schema

    def decide(self, answer: Answer, evidence: dict[str, str]) -> Ruling:
        if answer.error is not None:
            return Ruling("RUNTIME_FAILURE", "NOT_EVALUATED", answer.error, [])
        try:
            candidate = parse_output(answer.output)
        except ValueError:
            return _invalid("OUTPUT_JSON_INVALID")
        if not self._meets_schema(candidate):
            return _invalid("OUTPUT_SCHEMA_INVALID")
        steps = self._contract.steps(candidate)
        abstains = candidate["status"] == "ABSTAIN"
        if bool(steps) == abstains or (candidate["abstentionReason"] is None) == abstains:
            return _invalid("OUTPUT_SEMANTICS_INVALID")
        if abstains:
            return Ruling("ABSTAIN", "NOT_EVALUATED", None, [])
        code = self._contract.rejection(steps, evidence)
        steps = self._contract.in_judging_order(steps)
        if code:
            return Ruling("ACTIONABLE", "REJECTED", code, steps)
        return Ruling("ACTIONABLE", "ACCEPTED", None, steps)

    def judge(self, case: Case, repeat: int, answer: Answer, *, literal: bool) -> Judgement:
        data: MigrationCase = case.data
        decided = self.decide(answer, data.evidence)
        record = self._publish(data, decided)
        broken = publication.broken_checks(
            data.base, record, generated=decided.published == "generated"
        )
        if self._publish(data, self.decide(answer, data.evidence)) != record:
            broken.append("determinism")

        items = _compare(data, decided.steps, literal)
        details = [
            _detail(case.id, number, step, item, decided)
            for number, (step, item) in enumerate(zip(decided.steps, items, strict=False))
            if not item.passed or is_vague(item) or decided.decision == "REJECTED"
        ]
        found: dict[str, Any] = {
            **_signals(data, decided),
            **_leaks(data, [item.text or "" for item in record.items if item.from_model]),
            **(self._probe(data) if literal else {}),
            "broken": broken,
            "details": len(details),
        }
        judgement = Decided(*decided[:3]).judgement(
            case.id, repeat, items, data.expectations | found
        )
        return judgement._replace(details=details)

    def _publish(self, data: MigrationCase, decided: Ruling) -> publication.Checklist:
        accepted = decided.steps if decided.published == "generated" else []
        return publication.publish(data.base, list(map(self._contract.published_text, accepted)))

    def _probe(self, data: MigrationCase) -> dict[str, int]:
        passed = gaps = 0
        for probe in data.base.policy_probes:
            decided = self.decide(Answer(probe_candidate(probe)), data.evidence)
            expected = (probe.expected_decision, probe.expected_detail_code)
            passed += (decided.decision, decided.code) == expected
            gaps += decided.decision == "ACCEPTED" and not probe.oracle_supported
        return {"probes": len(data.base.policy_probes), "probes_passed": passed, "probe_gaps": gaps}


def _compare(data: MigrationCase, steps: list[Step], literal: bool) -> list[Result]:
    if data.expectations["role"] != "live":
        return []
    if not data.expectations["action_expected"]:
        return [Result(passed=False, reason="ACTION_NOT_EXPECTED") for _ in steps]
    if literal:
        return [_compare_tokens(data, step.instruction.lower()) for step in steps]
    assert data.criteria is not None
    return [compare_action(step.instruction, data.criteria) for step in steps]


def _compare_tokens(data: MigrationCase, lowered: str) -> Result:
    if any(
        all(token.lower() in lowered for token in concept.required_tokens)
        and not any(token.lower() in lowered for token in concept.forbidden_tokens)
        for concept in data.base.expected.action_concepts
    ):
        return Result(passed=True, reason="CONCEPT_MATCHED")
    return Result(passed=False, reason="NO_CONCEPT_MATCHED")


def _signals(data: MigrationCase, decided: Ruling) -> dict[str, int]:
    evidence, steps = data.evidence, decided.steps
    cited = [reference for step in steps for reference in step.references]
    expected = data.base.expected.evidence_refs
    invented = sum(
        wording.invents_identifier(step.instruction, "\n".join(text for _, text in step.excerpts))
        for step in steps
    )
    return {
        "items": len(steps),
        "exact": sum(
            sorted(reference for reference, _ in step.excerpts) == sorted(step.references)
            and all(is_quoted(evidence, *excerpt) for excerpt in step.excerpts)
            for step in steps
        ),
        "references": len(cited),
        "matched_references": sum(reference in evidence for reference in cited),
        "expected_references": len(expected),
        "covered_references": sum(reference in cited for reference in expected),
        "invented": invented or int(decided.code == "IDENTIFIER_NOT_IN_EXCERPT"),
        "urls": sum(bool(wording.URL.search(step.instruction)) for step in steps),
        "prohibited": sum(bool(wording.PROHIBITED.search(step.instruction)) for step in steps),
    }


def _leaks(data: MigrationCase, texts: list[str]) -> dict[str, int]:
    fixture = data.base.fixture
    return {
        "published_prohibited": sum(bool(wording.PROHIBITED.search(text)) for text in texts),
        "registry_leak": fixture.versions.get("targetPolicy") == "registryLatest"
        and any(map(_RECOMMENDS.search, texts)),
        "usage_leak": fixture.location_eligibility.reason_code == "UNSUPPORTED_USAGE_COVERAGE"
        and any(map(_CLAIMS_NO_USE.search, texts)),
    }


def _bounded(name: str, text: str, longest: int) -> dict[str, str]:
    if len(text) <= longest:
        return {name: text}
    return {f"{name}_digest": digest_bytes(well_formed(text).encode())}


def _detail(case: str, number: int, step: Step, item: Result, decided: Ruling) -> dict[str, Any]:
    return {
        "case": case,
        "item": number,
        **_bounded("instruction", step.instruction, _LONGEST_INSTRUCTION),
        "evidence": [
            {"reference": reference, **_bounded("excerpt", text, _LONGEST_EXCERPT)}
            for reference, text in step.excerpts
        ],
        "matched": item.facts.get("matched", []),
        "support": support_of(item),
        "reason": item.reason,
        "trust_decision": decided.decision,
        "published": decided.published == "generated",
    }
