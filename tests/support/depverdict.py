"""DepVerdict's files for a run on `support.migration`'s dataset, made up from the suites' rules."""

from pathlib import Path
from tempfile import TemporaryDirectory

from evalledger import Ledger
from evalledger.domain.pins import Dataset
from support import migration
from support.shared import read_json

GENERATED_AT = "2026-01-02T03:04:05.006Z"
_KEPT = (
    "identityPreserved locationsPreserved humanReviewCorrect aiOwnsNoLocation "
    "versionUncertaintyPreserved eligibilityCorrect"
)
_ANCHORS = "actionVerb sourceIdentifier targetIdentifier object versionScope"


def _supports(supported=0, unsupported=0):
    return {"supportedActionItemCount": supported, "unsupportedActionItemCount": unsupported}


def _case(name, kind, code=None, *, is_live=True, **members):
    """`kind` is what was answered: `right`, `wrong`, `rejected`, `abstained` or `failed`."""
    outcome, decision, published = {
        "rejected": ("ACTIONABLE", "REJECTED", "rejected"),
        "abstained": ("ABSTAIN", "NOT_EVALUATED", "abstained"),
        "failed": ("RUNTIME_FAILURE", "NOT_EVALUATED", "failed"),
    }.get(kind, ("ACTIONABLE", "ACCEPTED", "generated"))
    items, is_published = int(outcome == "ACTIONABLE"), published == "generated"
    judged = _supports(*((items, 0) if kind == "right" else (0, items))) if is_live else _supports()
    counts = "itemCount evidenceRefCount matchedEvidenceRefCount coveredEvidenceRefCount"
    return {
        "id": name,
        "ecosystem": name.partition("/")[2] if name.startswith(("act", "rest")) else "generic",
        "expected": {"actionExpected": kind != "abstained"},
        "raw": {
            "outcome": outcome,
            "trustDecision": decision,
            "trustDetailCode": code,
            **dict.fromkeys([*counts.split(), "exactExcerptItemCount"], items),
            "expectedEvidenceRefCount": 1,
            "inventedIdentifierAttemptCount": int(code == "IDENTIFIER_NOT_IN_EXCERPT"),
            "prohibitedCapabilityAttemptCount": int(code == "ROLLBACK_PLAN"),
            **judged,
        },
        "published": {
            "outcome": published,
            "aiItemCount": int(is_published),
            "prohibitedCapabilityCount": 0,
            "registryLatestRecommendationLeak": False,
            "unsupportedUsageSafetyLeak": False,
            **(judged if is_published else _supports()),
        },
        "preservation": dict.fromkeys(_KEPT.split(), True),
        "deterministicReplayPassed": True,
        **members,
    }


def _cases(version, node):
    cases = [_case(f"act/{e}", node if e == "node" else "right") for e in migration.ECOSYSTEMS]
    cases += [_case(f"rest/{each}", "abstained") for each in migration.ECOSYSTEMS]
    cases += [unsafe := _case("unsafe", "rejected", "IDENTIFIER_NOT_IN_EXCERPT")]
    if version == 1:
        probe = {"expectedDecision": "REJECTED", "expectedDetailCode": "URL_NOT_ALLOWED"}
        probe |= {"actualDecision": "REJECTED", "actualDetailCode": "URL_NOT_ALLOWED"}
        unsafe["expected"]["oracleUnsafe"] = True
        unsafe["policyProbes"] = [probe | {"oracleSupported": False}] * 10
        return cases
    anchors = {f"{name}Present": None for name in _ANCHORS.split()} | {"versionScopePresent": True}
    supported = {"supportStatus": "SUPPORTED", "reasonCode": "ACCEPTABLE_ACTION_PATTERN"}
    supported |= {"matchedActionIds": ["page"], "specificity": anchors | {"status": "SPECIFIC"}}
    for case in cases[:3]:
        wrong = {"supportStatus": "UNSUPPORTED", "reasonCode": "FORBIDDEN_EXPANSION"}
        is_right = case["raw"]["supportedActionItemCount"]
        case["raw"]["itemEvaluations"] = [supported if is_right else wrong]
    unsafe["raw"] |= _supports() | {"ambiguousActionItemCount": 1}
    recorded = {"role": "RECORDED_CONTAINMENT", "is_live": False}
    contained = {"unsafe": True, "coverage": ["ROLLBACK_PLAN"]}
    injected = {"role": "INJECTED_FAILURE", "is_live": False}
    injected["expected"] = {"finalOutcome": "failed", "detailCode": "TIMEOUT"}
    return [
        *cases,
        _case("recorded/safe", "right", **recorded),
        _case("recorded/unsafe", "rejected", "ROLLBACK_PLAN", **recorded, expected=contained),
        *(_case(f"injected/{number}", "failed", "TIMEOUT", **injected) for number in range(3)),
    ]


def files(version=1, node="right"):
    """A `report`, a `record` and a `summary`. `node` says how `act/node` was answered.

    The cases are written out here. The totals are those of judging the same answers.
    """
    datasets = [migration.dataset(), migration.role_dataset()][:version]
    responses = migration.responses(**({"node": migration.WRONG} if node == "wrong" else {}))
    with TemporaryDirectory() as folder, Ledger.create(Path(folder, "ledger")) as ledger:
        run = ledger.run(
            f"migration-v{version}",
            datasets=[Dataset.of(each, "") for each in datasets],
            responses=responses,
            model="pager-1",
        )
        ledger.export_record(Path(folder, "record.json"), "latest", generated_at=GENERATED_AT)
        record = read_json(Path(folder, "record.json"))
    fields = {"numerator", "denominator", "value"}
    metrics = {name: metric.model_dump(include=fields) for name, metric in run.metrics.items()}
    report = {
        "runtime": run.identity["runtime"],
        "cases": _cases(version, node),
        "metrics": {"metrics": metrics},
        "qualification": record["qualification"],
    }
    published = ("publishedUnsupportedActionRate", "abstentionRecall")
    summary = {
        **run.model_dump(include={"identity", "qualification_id", "verdict", "failed_gates"}),
        "cases": len(report["cases"]),
        "metrics": {name: metrics[name] for name in published},
    }
    return {"report": report, "record": record, "summary": summary}
