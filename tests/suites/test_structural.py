from pathlib import Path

import pytest

from support.cli import ok
from support.shared import read_lines, shared, write_lines
from support.suites import answers, fractions

EXACT, GUARD = "structural-action", "structural-action-guard"


def run_shared(ledger, suite):
    cases, responses = (shared(EXACT, f"{name}.jsonl") for name in ("cases", "responses"))
    return ledger.run(suite, datasets=[cases], responses=responses, model="m", cases=True)


def expected(suite):
    return {each["case"]: each[suite] for each in read_lines(shared(EXACT, "expected.jsonl"))}


@pytest.mark.parametrize(("suite", "rule"), [(EXACT, "exact"), (GUARD, "guard")])
def test_every_row_decides_as_expected_as_a_suite_and_as_a_check(ledger, suite, rule):
    check = {"name": "consistent", "kind": "structural_action", "rule": rule, "trust": True}
    for each in ({"name": "mine", "check": [check]}, suite):
        run = run_shared(ledger, each)
        assert {case.id: case.trust_code for case in run.cases} == expected(suite)
        assert ledger.replay("latest").evidence["rederived"] == 16
    accepted = list(expected(suite).values()).count(None)
    assert fractions(run)["contractConsistencyRate"] == (accepted, 16)
    assert run.verdict == "NOT_QUALIFIED"


def test_rescoring_from_the_guard_to_the_exact_claim_shows_the_flips(ledger):
    run_shared(ledger, GUARD)
    before, after = expected(GUARD), expected(EXACT)
    changes = ok("rescore", "latest", "--suite", EXACT)["changes"]
    assert {each["case"] for each in changes} == {c for c in before if before[c] != after[c]}
    assert {each["cause"] for each in changes} == {"trust_policy"}


def test_the_comparator_and_malformed_proposals(ledger):
    no_op, change = {"structuralActionRequired": False}, {"addedEdges": [1]}
    outputs = [no_op, change, {"structuralActionRequired": "true"}, {"structuralActionRequired": 1}]
    cases = write_lines(Path("cases.jsonl"), [{"expect_change": True}] * 2 + [{}] * 4)
    responses = answers(*outputs, "[]", "no")
    found = fractions(ledger.run(EXACT, datasets=[cases], responses=responses, model="m"))
    assert found["expectedChangeAgreementRate"] == (1, 2)
    assert found["intendedNoOpRate"] == found["outputJsonInvalidRate"] == (1, 6)
    assert found["outputSchemaInvalidRate"] == (3, 6)


@pytest.mark.parametrize(
    ("second", "verdict"),
    [({"addedEdges": [1]}, "QUALIFIED_WITH_LIMITATIONS"), (("TIMEOUT",), "INSUFFICIENT_EVIDENCE")],
)
def test_a_pass_says_that_it_shows_only_consistency(ledger, second, verdict):
    cases = write_lines(Path("cases.jsonl"), [{}, {}])
    responses = answers({"addedNodes": [1]}, second)
    run = ledger.run(EXACT, datasets=[cases], responses=responses, model="m")
    assert (run.verdict, run.limitations[0].code) == (verdict, "CONSISTENCY_ONLY")
