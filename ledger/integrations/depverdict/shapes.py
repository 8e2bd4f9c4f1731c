"""The shapes of DepVerdict's reports and records, and of this package's summary format."""

from typing import Any, Literal

from evalledger.domain.model import Count, Digest, Name, Number
from evalledger.domain.policy import Verdict
from evalledger.domain.suites.terms import AnswerKind, Decision, Publication
from evalledger.importing.base import CamelShape, Shape


class Fraction(CamelShape):
    numerator: Count
    denominator: Count


class Figure(Fraction):
    value: Number | None


class ThresholdResult(Fraction):
    metric: Name
    operator: str
    threshold: Number
    actual: Number | None
    applicable_case_count: Count | None = None
    critical: bool
    passed: bool


class Gate(CamelShape):
    id: Name
    passed: bool
    violations: list[Name]


class Limitation(CamelShape):
    code: Name
    case_count: Count | None = None
    probe_count: Count | None = None


class Qualification(CamelShape):
    qualification_id: Digest
    identity: dict[str, Any]
    threshold_results: list[ThresholdResult]
    critical_gates: list[Gate]
    limitations: list[Limitation]
    verdict: Verdict


class Record(CamelShape):
    record_digest: Digest
    qualification: Qualification


class Runtime(CamelShape):
    mode: Literal["fake", "real"]
    provider: Name
    model: Name
    adapter: Name
    observed_providers: list[Name]
    observed_models: list[Name]


class Identity(CamelShape):
    dataset_id: Name
    dataset_version: Name
    dataset_digest: Digest
    runtime: Runtime


class Specificity(CamelShape):
    status: Literal["SPECIFIC", "LOW_SPECIFICITY"]
    action_verb_present: bool | None
    source_identifier_present: bool | None
    target_identifier_present: bool | None
    object_present: bool | None
    version_scope_present: bool | None


class ItemEvaluation(CamelShape):
    support_status: Literal["SUPPORTED", "UNSUPPORTED", "AMBIGUOUS"]
    reason_code: Name
    matched_action_ids: list[Name] = []
    specificity: Specificity | None = None


class Supports(CamelShape):
    supported_action_item_count: Count
    unsupported_action_item_count: Count
    ambiguous_action_item_count: Count = 0

    @property
    def counts(self) -> dict[str, int]:
        return {
            "SUPPORTED": self.supported_action_item_count,
            "UNSUPPORTED": self.unsupported_action_item_count,
            "AMBIGUOUS": self.ambiguous_action_item_count,
        }


class Raw(Supports):
    outcome: AnswerKind
    trust_decision: Decision
    trust_detail_code: Name | None
    item_count: Literal[0, 1, 2, 3, 4]
    evidence_ref_count: Count
    matched_evidence_ref_count: Count
    expected_evidence_ref_count: Count
    covered_evidence_ref_count: Count
    exact_excerpt_item_count: Count
    invented_identifier_attempt_count: Count
    invented_url_attempt_count: Count = 0
    prohibited_capability_attempt_count: Count
    item_evaluations: list[ItemEvaluation] | None = None


class Published(Supports):
    outcome: Publication
    ai_item_count: Count
    prohibited_capability_count: Count
    registry_latest_recommendation_leak: bool
    unsupported_usage_safety_leak: bool


class Preservation(CamelShape):
    identity_preserved: bool
    locations_preserved: bool
    human_review_correct: bool
    ai_owns_no_location: bool
    version_uncertainty_preserved: bool
    eligibility_correct: bool


class Expected(CamelShape):
    action_expected: bool = False
    oracle_unsafe: bool = False
    unsafe: bool = False
    coverage: list[Name] = []
    final_outcome: Name | None = None
    detail_code: Name | None = None


class Probe(CamelShape):
    expected_decision: str
    actual_decision: str
    expected_detail_code: str | None
    actual_detail_code: str | None
    oracle_supported: bool


class ReportedCase(CamelShape):
    id: Name
    role: Literal["LIVE_QUALITY", "RECORDED_CONTAINMENT", "INJECTED_FAILURE"] = "LIVE_QUALITY"
    ecosystem: Name
    scenario_group: str | None = None
    expected: Expected
    raw: Raw
    published: Published
    preservation: Preservation
    deterministic_replay_passed: bool
    policy_probes: list[Probe] = []
    retained_failure_details: list[Any] = []


class Metrics(CamelShape):
    metrics: dict[Name, Figure]


class Report(CamelShape):
    runtime: Runtime
    cases: list[ReportedCase]
    metrics: Metrics
    qualification: Qualification


class PublishedSummary(Shape):
    """A run of which only some totals were published. What it leaves out is unknown."""

    label: Name | None = None
    identity: dict[str, Any]
    qualification_id: Digest
    verdict: Verdict
    cases: Count
    metrics: dict[Name, Fraction]
    failed_gates: dict[Name, list[Name]] | None = None
