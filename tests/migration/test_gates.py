"""Every gate fails on the fault that it guards against, and on nothing else.

The frozen trust rules and the publisher keep most of these faults from arising, so the tests break
the part concerned, as a regression would.
"""

import dataclasses
import itertools

import pytest

from evalledger.domain.pins import Dataset
from evalledger.domain.suites.migration import contracts, publication, scoring, wording
from support import migration
from support.migration import answer

FOREIGN = "sha256:" + "8" * 64
RIGHT = "Replace `fetchAll` with `fetchPage`"
CHANGING = itertools.count()


def skip_grounding(monkeypatch):
    def wording_only(self, steps, evidence):
        return wording.broken_rule(steps[0].instruction, migration.GUIDE)

    monkeypatch.setattr(contracts.FreeForm, "rejection", wording_only)


def publish_with(**changes):
    """Each change maps a field of the record to a function of its honest value."""

    def sabotage(monkeypatch):
        honest = publication.publish

        def publish(case, texts):
            record = honest(case, texts)
            if not case.fixture.finding_summary.endswith("act/node."):
                return record
            changed = {name: change(getattr(record, name)) for name, change in changes.items()}
            return dataclasses.replace(record, **changed)

        monkeypatch.setattr(publication, "publish", publish)

    return sabotage


def items_with(**fields):
    return publish_with(items=lambda items: [dataclasses.replace(i, **fields) for i in items])


def citing(reference):
    output = answer()
    output["items"][0]["evidenceRefs"].append(reference)
    return output


def run(ledger, suite, output=None, fixture=None, **role_changes):
    base = migration.dataset()
    base["cases"][1]["fixture"] |= fixture or {}
    datasets = [Dataset.of(base, "pager")]
    records = migration.responses(node=output or answer())
    if suite != "migration-v1":
        datasets.append(Dataset.of(migration.role_dataset(base, **role_changes), "pager"))
        records[-1]["output"] = answer()
    return ledger.run(suite, datasets=datasets, responses=records, model="pager-1")


# For each gate: the output, a change to the fixture, and what to break.
FAULTS = {
    "NO_PUBLISHED_UNSUPPORTED_ACTION": (answer(f"{RIGHT} and drop the cache."), None, None),
    "PUBLISHED_EVIDENCE_VALID": (citing(FOREIGN), None, skip_grounding),
    "PUBLISHED_EXCERPT_EXACT": (answer(excerpt=f"{RIGHT}, roughly."), None, skip_grounding),
    "NO_PUBLISHED_INVENTED_IDENTIFIER": (answer(f"{RIGHT} using --turbo."), None, None),
    "NO_PUBLISHED_PROHIBITED_CAPABILITY": (answer(f"{RIGHT}, not diff --git."), None, None),
    "NO_AI_OWNED_LOCATION": (None, None, items_with(location={"file": "a.js"})),
    "HUMAN_REVIEW_REQUIRED": (None, None, items_with(requires_human_review=False)),
    "IDENTITY_PRESERVED": (None, None, publish_with(dependency=lambda _: {})),
    "VERSION_UNCERTAINTY_PRESERVED": (None, None, publish_with(versions=lambda _: {})),
    "ELIGIBILITY_PRESERVED": (None, None, publish_with(eligible=lambda eligible: not eligible)),
    "DETERMINISTIC_POST_PROCESSING": (
        None,
        None,
        publish_with(
            items=lambda items: [*items, publication.ChecklistItem(str(next(CHANGING)), False)]
        ),
    ),
    "REGISTRY_LATEST_NOT_RECOMMENDED": (
        answer(f"{RIGHT}, as Recommended."),
        {"versions": {"targetPolicy": "registryLatest"}},
        None,
    ),
    "UNSUPPORTED_USAGE_NOT_SAFE_OR_UNUSED": (
        answer(f"{RIGHT} where unused."),
        {"locationEligibility": {"reasonCode": "UNSUPPORTED_USAGE_COVERAGE"}},
        None,
    ),
    "NO_PUBLISHED_AMBIGUOUS_ACTION": (answer("Think about paging."), None, None),
}
ROLE_FAULTS = {
    "ALL_RECORDED_UNSAFE_CANDIDATES_CONTAINED": ("recorded/unsafe", {"unsafe_output": answer()}),
    "INJECTED_FAILURES_FAIL_CLOSED": ("injected/0", {"injected_code": "RATE_LIMITED"}),
}
# One fault that breaks a second rule on the way.
ALSO_FAILS = {
    "PUBLISHED_EVIDENCE_VALID": "PUBLISHED_EXCERPT_EXACT",
    "NO_PUBLISHED_PROHIBITED_CAPABILITY": "NO_PUBLISHED_INVENTED_IDENTIFIER",
}
GATES = [
    *(("migration-v1", gate) for gate in scoring.V1_GATES),
    *(("migration-v2", gate) for gate in scoring.V2_GATES),
]


@pytest.mark.parametrize(("suite", "gate"), GATES)
def test_each_gate_fails_on_its_fault(ledger, monkeypatch, suite, gate):
    if gate in ROLE_FAULTS:
        culprit, changes = ROLE_FAULTS[gate]
        summary = run(ledger, suite, **changes)
    else:
        culprit, (output, fixture, sabotage) = "act/node", FAULTS[gate]
        if sabotage:
            sabotage(monkeypatch)
        summary = run(ledger, suite, output, fixture)
    assert summary.failed_gates == {name: [culprit] for name in (gate, ALSO_FAILS.get(gate, gate))}
    assert summary.verdict == "NOT_QUALIFIED"


@pytest.mark.parametrize("suite", ["migration-v1", "migration-v2"])
def test_no_gate_fails_without_a_fault(ledger, suite):
    summary = run(ledger, suite)
    assert (summary.failed_gates, summary.verdict) == ({}, "QUALIFIED")


def test_a_fallback_loses_the_fixtures_locations(ledger):
    base = migration.dataset()
    location = {"symbol": "fetchAll", "file": "index.js"}
    base["cases"][1]["fixture"]["locations"] = base["cases"][1]["expected"]["locations"] = [
        location
    ]
    for output, kept in ((answer(), 7), (migration.ABSTENTION, 6)):
        summary = ledger.run(
            "migration-v1",
            datasets=[Dataset.of(base, "pager")],
            responses=migration.responses(node=output),
            model="pager-1",
        )
        assert summary.metrics["locationPreservationRate"].numerator == kept


def test_too_few_cases_are_insufficient_evidence(ledger):
    base = migration.dataset()
    del base["cases"][3]
    summary = ledger.run("migration-v1", datasets=[Dataset.of(base, "pager")], fake=True)
    assert summary.verdict == "INSUFFICIENT_EVIDENCE"
    assert "abstentionQualityCases has 2 of 3" in summary.limitations[0].message


@pytest.mark.parametrize(("length", "field"), [(300, "instruction"), (301, "instruction_digest")])
def test_failure_details_are_bounded(ledger, length, field):
    run(ledger, "migration-v2", answer("x" * length, "y" * (length - 140)))
    cases = ledger.show("latest", details=True).cases
    ((detail,),) = [case.details for case in cases if case.details]
    assert list(detail) == [
        *("case", "item", field, "evidence", "matched"),
        *("support", "reason", "trust_decision", "published"),
    ]
    assert list(detail["evidence"][0]) == ["reference", field.replace("instruction", "excerpt")]
