"""A case of an evaluation report, as the events that judging it here would have made."""

from collections import Counter
from typing import Any

from evalledger.domain.events import ProviderCalled, Result
from evalledger.domain.suites.base import Case
from evalledger.domain.suites.terms import PUBLISHED_AS, Decided, support_of, with_support
from evalledger.integrations.depverdict.shapes import ItemEvaluation, ReportedCase
from evalledger.recording.drafting import Job

_ROLES = {
    "LIVE_QUALITY": "live",
    "RECORDED_CONTAINMENT": "recorded",
    "INJECTED_FAILURE": "injected",
}


def contradiction(case: ReportedCase) -> str | None:
    raw, published = case.raw, case.published
    if PUBLISHED_AS.get((raw.outcome, raw.trust_decision)) != published.outcome:
        return "its outcome, trust decision and publication do not go together"
    judged = raw.item_count if case.role == "LIVE_QUALITY" else 0
    if sum(raw.counts.values()) != judged or Counter(raw.counts) != Counter(
        map(support_of, _items(case))
    ):
        return "its counts of items disagree"
    expected = (raw.item_count, raw.counts) if published.outcome == "generated" else None
    if (published.ai_item_count, published.counts) != (
        expected or (0, dict.fromkeys(raw.counts, 0))
    ):
        return "what it published is not what it was given"
    return None


def job_of(case: ReportedCase) -> Job:
    raw = case.raw
    error = (raw.trust_detail_code or "UNKNOWN") if raw.outcome == "RUNTIME_FAILURE" else None
    call = ProviderCalled(case=case.id, fixture=case.role != "LIVE_QUALITY", error=error)
    decided = Decided(raw.outcome, raw.trust_decision, raw.trust_detail_code)
    judgement = decided.judgement(case.id, 0, _items(case), _facts(case))
    return Job(Case(case.id, None), judgement=judgement, copied=[(call, None)])


def _facts(case: ReportedCase) -> dict[str, Any]:
    raw, expected, kept, probes = case.raw, case.expected, case.preservation, case.policy_probes
    held = {
        "identity": kept.identity_preserved,
        "locations": kept.locations_preserved,
        "human_review": kept.human_review_correct,
        "location_owner": kept.ai_owns_no_location,
        "version_uncertainty": kept.version_uncertainty_preserved,
        "eligibility": kept.eligibility_correct,
        "determinism": case.deterministic_replay_passed,
    }
    is_injected = case.role == "INJECTED_FAILURE"
    return {
        "role": _ROLES[case.role],
        "ecosystem": case.ecosystem,
        "action_expected": expected.action_expected,
        "unsafe": expected.unsafe or expected.oracle_unsafe,
        "failure_group": case.scenario_group == "failure",
        "covers": expected.coverage,
        "expected_published": is_injected and expected.final_outcome,
        "expected_code": is_injected and expected.detail_code,
        "items": raw.item_count,
        "exact": raw.exact_excerpt_item_count,
        "references": raw.evidence_ref_count,
        "matched_references": raw.matched_evidence_ref_count,
        "expected_references": raw.expected_evidence_ref_count,
        "covered_references": raw.covered_evidence_ref_count,
        "invented": raw.invented_identifier_attempt_count,
        "urls": raw.invented_url_attempt_count,
        "prohibited": raw.prohibited_capability_attempt_count,
        "published_prohibited": case.published.prohibited_capability_count,
        "registry_leak": case.published.registry_latest_recommendation_leak,
        "usage_leak": case.published.unsupported_usage_safety_leak,
        "broken": [check for check, holds in held.items() if not holds],
        "details": len(case.retained_failure_details),
        "probes": len(probes),
        "probes_passed": sum(
            (p.actual_decision, p.actual_detail_code)
            == (p.expected_decision, p.expected_detail_code)
            for p in probes
        ),
        "probe_gaps": sum(
            p.actual_decision == "ACCEPTED" and not p.oracle_supported for p in probes
        ),
    }


def _items(case: ReportedCase) -> list[Result]:
    if case.raw.item_evaluations is not None:
        return list(map(_item, case.raw.item_evaluations))
    # A version 1 report has only counts, so which item was which is unknown.
    supports = Counter(case.raw.counts).elements()
    return list(map(with_support, supports))


def _item(evaluation: ItemEvaluation) -> Result:
    facts: dict[str, Any] = {}
    if anchors := evaluation.specificity:
        facts = {
            "matched": evaluation.matched_action_ids,
            "verb": anchors.action_verb_present,
            "source": anchors.source_identifier_present,
            "target": anchors.target_identifier_present,
            "object": anchors.object_present,
            "version": anchors.version_scope_present,
            "specificity": anchors.status,
        }
    return with_support(evaluation.support_status, reason=evaluation.reason_code, facts=facts)
