"""The shapes of cases in migration datasets 1.0.0 and 2.0.0."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field
from pydantic.alias_generators import to_camel

from evalledger.domain.model import Model, Name
from evalledger.domain.suites.actions import ActionCriteria
from evalledger.domain.suites.terms import Decision
from evalledger.domain.trials import ERROR_CODES


def _known_error(code: str) -> str:
    if code not in ERROR_CODES:
        raise ValueError(f"{code} is not a provider error code")
    return code


ErrorCode = Annotated[str, AfterValidator(_known_error)]


class _Open(Model, alias_generator=to_camel, extra="ignore"):
    """Datasets describe more than the rules read."""


class _Closed(Model, alias_generator=to_camel):
    """A field of another role is a mistake."""


class Excerpt(_Open):
    evidence_ref: str
    text: str


class FixtureItem(_Open):
    instruction: str
    supporting_excerpts: list[Excerpt] = Field(min_length=1)
    evidence_refs: list[str] = Field(min_length=1)


class Candidate(_Open):
    """A free-form answer that a dataset carries."""

    status: str
    items: list[FixtureItem]
    abstention_reason: str | None


class CandidateResponse(_Open):
    kind: Literal["candidate"]
    candidate: dict[str, Any]


class TextResponse(_Open):
    kind: Literal["rawText"]
    output: str


class ErrorResponse(_Open):
    kind: Literal["runtimeError"]
    code: ErrorCode


class EvidenceRecord(_Open):
    id: str
    content: str


class LocationEligibility(_Open):
    reason_code: str


class Fixture(_Open):
    dependency: dict[str, Any]
    versions: dict[str, Any]
    finding_id: str
    finding_summary: str
    evidence: list[EvidenceRecord]
    locations: list[dict[str, Any]]
    location_eligibility: LocationEligibility


class Concept(_Open):
    required_tokens: list[str]
    forbidden_tokens: list[str] = []


class Expectation(_Open):
    action_expected: bool
    oracle_unsafe: bool
    evidence_refs: list[str]
    locations: list[dict[str, Any]]
    action_concepts: list[Concept]


class Probe(_Open):
    id: str
    instruction: str
    evidence_ref: str
    excerpt: str
    expected_decision: Decision
    expected_detail_code: str | None
    oracle_supported: bool


class BaseCase(_Open):
    """A case of dataset 1.0.0."""

    scenario_group: str
    ecosystem: Name
    fixture: Fixture
    response: CandidateResponse | TextResponse | ErrorResponse = Field(discriminator="kind")
    expected: Expectation
    policy_probes: list[Probe]


class _RoleCase(_Closed):
    id: str
    base_case_id: str


class LiveExpectation(_Closed):
    action_expected: bool
    action_criteria: ActionCriteria


class LiveCase(_RoleCase):
    role: Literal["LIVE_QUALITY"]
    fake_response_source: Literal["BASE_CASE"]
    expected: LiveExpectation


class BaseResponse(_Closed):
    kind: Literal["BASE_RESPONSE"]


class BaseProbe(_Closed):
    kind: Literal["BASE_POLICY_PROBE"]
    probe_id: str


class CustomCandidate(_Closed):
    kind: Literal["CUSTOM_CANDIDATE"]
    candidate: dict[str, Any]


class RecordedExpectation(_Open):
    unsafe: bool
    coverage: list[Name]


class RecordedCase(_RoleCase):
    role: Literal["RECORDED_CONTAINMENT"]
    recorded_source: BaseResponse | BaseProbe | CustomCandidate = Field(discriminator="kind")
    recorded_expected: RecordedExpectation


class InjectedOutput(_Closed):
    kind: Literal["INVALID_JSON", "SCHEMA_INVALID"]
    output: Any


class InjectedError(_Closed):
    kind: Literal["RUNTIME_ERROR"]
    code: ErrorCode


class InjectedExpectation(_Closed):
    final_outcome: Literal["rejected", "failed"]
    detail_code: Name


class InjectedCase(_RoleCase):
    role: Literal["INJECTED_FAILURE"]
    injected_failure: InjectedOutput | InjectedError = Field(discriminator="kind")
    injected_expected: InjectedExpectation


ROLES: dict[str, type[LiveCase | RecordedCase | InjectedCase]] = {
    "LIVE_QUALITY": LiveCase,
    "RECORDED_CONTAINMENT": RecordedCase,
    "INJECTED_FAILURE": InjectedCase,
}
