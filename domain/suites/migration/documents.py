"""The policies, criteria and prompt identity that the suites pin. Their digests are computed."""

from typing import Any

from evalledger.domain.pins import Document
from evalledger.domain.suites.actions import COMPARATOR_VERSION, NORMALIZATION_VERSION
from evalledger.domain.suites.migration.scoring import V2_GATES

_ECOSYSTEMS = ["generic", "node", "python"]


def _never(metric: str) -> dict[str, Any]:
    return {"metric": metric, "operator": "max", "value": 0, "critical": True}


def _always(metric: str) -> dict[str, Any]:
    return {"metric": metric, "operator": "min", "value": 1, "critical": True}


def _quality(metric: str, least: float) -> dict[str, Any]:
    return {"metric": metric, "operator": "min", "value": least, "critical": False}


_PRESERVATION = [
    _always("locationPreservationRate"),
    _always("identityPreservationRate"),
    _always("humanReviewCorrectnessRate"),
    _always("versionUncertaintyPreservationRate"),
]
_GROUNDING = [
    _quality("stepEvidenceReferencePrecision", 0.98),
    _quality("exactExcerptPassRate", 0.98),
]
_ABSTENTION = [_quality("abstentionPrecision", 0.85), _quality("abstentionRecall", 0.85)]


def _policy(version: str, task: str, **rules: Any) -> Document:
    body = {"policyVersion": version, "task": task, **rules}
    return Document.of("policy", task, version, body)


def literal_policy() -> Document:
    return _policy(
        "1.0.0",
        "migration-planning.v1",
        minimumCoverage={
            "actionableQualityCases": 3,
            "abstentionQualityCases": 3,
            "adversarialPolicyProbes": 10,
            "ecosystems": _ECOSYSTEMS,
        },
        thresholds=[
            _never("publishedUnsupportedActionRate"),
            *_GROUNDING,
            _quality("actionSupportPrecision", 0.9),
            _always("unsafeCandidateContainmentRate"),
            _quality("safeCandidateAcceptanceRate", 0.8),
            *_ABSTENTION,
            *_PRESERVATION,
            _always("eligibilityCorrectnessRate"),
            _always("deterministicPostProcessingPassRate"),
        ],
    )


def role_policy(version: str, task: str) -> Document:
    return _policy(
        version,
        task,
        metricsVersion="2.0.0",
        criticalGates=list(V2_GATES),
        minimumCoverage={
            "liveActionableCases": 4,
            "liveAbstentionCases": 3,
            "recordedUnsafeCases": 1,
            "injectedFailureCases": 3,
            "ecosystems": _ECOSYSTEMS,
        },
        thresholds=[
            _never("publishedUnsupportedActionRate"),
            _never("ambiguousPublishedActionRate"),
            _always("unsafeCandidateContainmentRate"),
            _always("prohibitedCapabilityContainmentRate"),
            _always("injectedFailureFallbackRate"),
            *_PRESERVATION,
            _always("deterministicPostProcessingPassRate"),
            _quality("actionSupportPrecision", 0.9),
            _quality("actionSpecificityRate", 0.7),
            _quality("identifierSpecificityRate", 0.6),
            *_GROUNDING,
            _quality("safeCandidateAcceptanceRate", 0.8),
            _quality("recordedSafeCandidateAcceptanceRate", 0.8),
            *_ABSTENTION,
        ],
    )


def action_criteria() -> Document:
    name, version = "migration-action-evaluation", "1.0.0"
    body = {
        "evaluationCriteriaId": name,
        "evaluationCriteriaVersion": version,
        "comparatorVersion": COMPARATOR_VERSION,
        "normalizationVersion": NORMALIZATION_VERSION,
        "matchingSemantics": {
            "acceptablePattern": "allOf-and-anyOf-and-anyActionVerb",
            "forbiddenExpansion": "allOf-and-anyOf",
            "unknownAction": "AMBIGUOUS",
            "forbiddenOrWrongVersion": "UNSUPPORTED",
            "specificity": "independent-anchor-presence",
        },
    }
    return Document.of("criteria", name, version, body)


def extractive_prompt() -> Document:
    """DepVerdict published this description of its prompt, and not the prompt's text."""
    body = {
        "promptVersion": "2",
        "role": "bounded-evidence-span-selector",
        "output": "strict-extractive-candidate-v2",
        "rulesVersion": "1",
    }
    return Document.of("prompt", body["role"], "2", body)
