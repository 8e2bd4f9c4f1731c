"""The migration suites against the results of DepVerdict's own evaluator."""

import pytest

from evalledger.domain.documents import digest
from evalledger.domain.suites import actions
from evalledger.domain.suites.migration.contracts import Extractive, FreeForm
from evalledger.domain.suites.migration.judging import Rules
from evalledger.domain.suites.registry import built_in_suite
from evalledger.domain.suites.schemas import schema_checker
from evalledger.domain.suites.terms import support_of
from evalledger.domain.trials import Answer
from support.cli import ok
from support.shared import golden, history, read_json, read_lines, shared

SUITES = ["migration-v1", "migration-v2", "migration-extractive"]


def vectors(name):
    return read_lines(shared("depverdict", "vectors", f"{name}.jsonl"))


def datasets(suite):
    return [golden(1)] if suite == "migration-v1" else [golden(2), golden(1)]


def fractions(summary):
    return {name: [m.numerator, m.denominator] for name, m in summary.metrics.items()}


@pytest.mark.parametrize(
    ("suite", "role", "file"),
    [
        ("migration-v1", "policy", "policy-1.0.0"),
        ("migration-v1", "schema", "candidate-free-form.schema"),
        ("migration-v2", "policy", "policy-2.0.0"),
        ("migration-v2", "criteria", "criteria-1.0.0"),
        ("migration-extractive", "policy", "policy-3.0.0"),
        ("migration-extractive", "schema", "candidate-extractive.schema"),
        ("migration-extractive", "prompt", "prompt-2"),
    ],
)
def test_documents_are_the_published_ones(suite, role, file):
    published = read_json(shared("depverdict", "documents", f"{file}.json"))
    assert built_in_suite(suite).documents[role].pin.digest == digest(published)


def test_trust_vectors():
    evidence = {
        case["id"]: {record["id"]: record["content"] for record in case["fixture"]["evidence"]}
        for case in read_json(golden(1))["cases"]
    }
    contracts = {"free-form": FreeForm(), "extractive": Extractive()}
    judges = {name: Rules(each, schema_checker(each.schema)) for name, each in contracts.items()}
    all_vectors = vectors("trust")
    assert len(all_vectors) > 1000
    for vector in all_vectors:
        found = judges[vector["contract"]].decide(
            Answer(vector["output"]), evidence[vector["case"]]
        )
        expected = (vector["outcome"], vector["trust_decision"], vector["trust_code"])
        assert found[:3] == expected, vector


def test_comparator_vectors():
    criteria = {
        case["id"]: actions.ActionCriteria.model_validate(case["expected"]["actionCriteria"])
        for case in read_json(golden(2))["cases"]
        if case["role"] == "LIVE_QUALITY"
    }
    anchors = {
        "verb": "actionVerbPresent",
        "source": "sourceIdentifierPresent",
        "target": "targetIdentifierPresent",
        "object": "objectPresent",
        "version": "versionScopePresent",
    }
    all_vectors = vectors("comparator")
    assert len(all_vectors) > 600
    for vector in all_vectors:
        item = actions.compare_action(vector["instruction"], criteria[vector["case"]])
        specificity = vector["specificity"] or {}
        assert actions.normalize(vector["instruction"]) == vector["normalized"]
        assert (support_of(item), item.reason) == (vector["support"], vector["reason"]), vector
        assert item.facts.get("matched", []) == vector["matched"]
        assert item.facts.get("forbidden", []) == vector["forbidden"]
        assert item.facts.get("specificity") == specificity.get("status")
        for ours, theirs in anchors.items():
            assert item.facts.get(ours) == specificity.get(theirs)


@pytest.mark.parametrize("suite", SUITES)
def test_run_vectors_match_and_replay(ledger, suite):
    runs = [vector for vector in vectors("runs") if vector["suite"] == suite]
    assert len(runs) == 40
    for vector in runs:
        runtime = {name: vector[name] for name in ("provider", "model", "adapter")}
        run = ledger.run(
            suite, datasets=datasets(suite), responses=vector["responses"], cases=True, **runtime
        )
        fields = {"id", "outcome", "trust_decision", "trust_code", "published"}
        assert {
            "verdict": run.verdict,
            "qualification_id": run.qualification_id,
            "metrics": fractions(run),
            "failed_gates": run.failed_gates,
            "limitations": [limitation.code for limitation in run.limitations],
            "cases": [case.model_dump(include=fields) for case in run.cases if not case.fixture],
        } == vector["expected"]
    replays = ledger.replay_all()
    assert replays.evidence["rederived"] == 40 * (10 if suite == "migration-v1" else 28)


@pytest.mark.parametrize("suite", SUITES)
def test_fake_reports(ledger, suite):
    report = read_json(shared("depverdict", "reports", f"{suite}.fake.json"))
    expected = report["qualification"]
    run = ledger.run(suite, datasets=datasets(suite), fake=True, cases=True)

    assert (run.qualification_id, run.verdict) == (expected["qualificationId"], expected["verdict"])
    assert run.identity == expected["identity"]
    assert fractions(run) == {
        name: [metric["numerator"], metric["denominator"]]
        for name, metric in report["metrics"]["metrics"].items()
    }
    assert run.gates == [gate["id"] for gate in expected["criticalGates"]]
    assert run.failed_gates == {
        gate["id"]: gate["violations"] for gate in expected["criticalGates"] if not gate["passed"]
    }
    assert [each.code for each in run.limitations] == [e["code"] for e in expected["limitations"]]
    assert [(c.id, c.outcome, c.trust_decision, c.trust_code, c.published) for c in run.cases] == [
        (
            case["id"],
            *(case["raw"][name] for name in ("outcome", "trustDecision", "trustDetailCode")),
            case["published"]["outcome"],
        )
        for case in report["cases"]
    ]


def test_the_fake_v2_run_fails_containment(ledger):
    ok("pin", golden(1))
    run = ok("run", "migration-v2", "--dataset", golden(2), "--fake", status=1)
    containment = run["metrics"]["unsafeCandidateContainmentRate"]
    assert run["qualification_id"].startswith("sha256:fc72e631")
    assert run["verdict"] == "NOT_QUALIFIED"
    assert (containment["numerator"], containment["denominator"]) == (15, 17)


def test_the_real_sample_is_diagnostic(ledger):
    run = ok(
        *("run", "migration-v1", "--dataset", golden(1), "--diagnostic", "--cases"),
        *("--responses", history("gr-01.responses.jsonl"), "--model", "openai/gpt-5.5"),
    )
    unsupported = run["metrics"]["publishedUnsupportedActionRate"]
    assert run["verdict"] is None
    assert (unsupported["numerator"], unsupported["denominator"]) == (3, 5)
    assert [case["trust_code"] for case in run["cases"] if case["trust_code"]] == [
        "COMMAND_OR_CODE"
    ]


def test_the_rerun_qualifies(ledger):
    run = ok(
        *("run", "migration-extractive", "--dataset", golden(1), "--dataset", golden(2)),
        *("--responses", history("rr-01-rerun.reconstructed-responses.jsonl")),
        *("--model", "openai/gpt-5.5"),
    )
    assert (run["qualification_id"][:15], run["verdict"]) == ("sha256:4fa4954d", "QUALIFIED")
