"""The release gate is hard to pass by luck or by typing, and a slip does not block for ever."""

import pytest

from support import migration
from support.cli import ask, fails, ok
from support.shared import write_json
from support.simulator import rewriting
from support.suites import yes_suite

CHECK = ("check", "migration-v1", "--model", "pager-1")
FAILING = migration.responses(node=migration.WRONG)
UNANSWERED = [{"case": each["case"], "error": "AUTH_ERROR"} for each in migration.responses()]
LIMITED = migration.responses(
    node=migration.ABSTENTION, python=migration.answer("Plan a rollback.")
)


@pytest.fixture
def run(ledger, tmp_path):
    def recorded(records=None, *more, model="pager-1"):
        return ask(*migration.run_arguments(tmp_path, records, model), *more).data

    return recorded


def status(*arguments):
    answer = ask(*(arguments or CHECK))
    assert answer.status == (0 if answer.data["status"].startswith("QUALIFIED") else 1)
    return answer.data["status"]


def test_the_answer_names_its_evidence(run):
    summary = run()
    gate = ok(*CHECK)
    assert (gate["status"], gate["source"], gate["level"]) == (
        "QUALIFIED",
        "responses",
        "rederived",
    )
    assert [attempt["run_id"] for attempt in gate["attempts"]] == [summary["run_id"]]
    assert ok("check", "--id", summary["qualification_id"]) == gate
    assert status("check", "--id", "sha256:" + "0" * 64) == "MISSING"
    assert status(*CHECK, "--require-source", "live") == "INSUFFICIENT_EVIDENCE"
    fails(2, "BAD_ID", "check", "--id", summary["qualification_id"][:20])


def test_drift_is_named_from_the_nearest_run(run):
    run(None, "--adapter", "other", model="pager-0")
    run(model="pager-2")
    gate = ok(*CHECK, status=1)
    assert gate["status"] == "IDENTITY_MISMATCH"
    assert gate["identity_changes"] == [
        {"field": "runtime.model", "before": "pager-2", "after": "pager-1"},
        {"field": "runtime.observedModels", "before": ["pager-2"], "after": ["pager-1"]},
    ]


@pytest.mark.parametrize("order", [(FAILING, None), (None, FAILING)])
def test_a_failure_stands_whatever_else_passes(run, order):
    for records in order:
        run(records)
    assert status() == "NOT_QUALIFIED"


def test_a_failure_stands_though_another_model_answered(run):
    failed = run([{**record, "model": "pager-1-preview"} for record in FAILING])
    assert run()["qualification_id"] != failed["qualification_id"]
    assert status() == "NOT_QUALIFIED"


def test_a_retry_does_not_shed_a_limitation(run):
    assert run(LIMITED)["verdict"] == "QUALIFIED_WITH_LIMITATIONS"
    run()
    assert status() == "QUALIFIED_WITH_LIMITATIONS"


def test_voiding_a_judged_attempt_leaves_a_mark(run):
    failed = run(FAILING)["run_id"]
    assert ok("void", failed, "--reason", "Wrong proxy")["affected_runs"] == [failed]
    assert status() == "MISSING"
    run()
    gate = ok(*CHECK)
    assert gate["status"] == "QUALIFIED_WITH_LIMITATIONS"
    for shown in (
        gate["attempts"][0],
        ok("show", failed),
        ok("identity", failed),
        ok("runs")["runs"][0],
    ):
        assert shown["voided"]["reason"] == "Wrong proxy"
    fails(2, "ALREADY_VOIDED", "void", failed, "--reason", "Again")
    fails(2, "BAD_REASON", "void", "latest", "--reason", " ")


def test_an_attempt_that_got_no_answer_costs_nothing(run):
    run(UNANSWERED)
    assert status() == "NOT_QUALIFIED"
    ok("void", "latest", "--reason", "Expired key")
    run()
    assert status() == "QUALIFIED"


def test_an_unfinished_attempt_blocks_until_it_is_voided(ledger, run):
    dropped = run(FAILING)["run_id"]
    with rewriting(ledger) as intruder:
        intruder.drop(*range(intruder.find("ProviderCalled", b"act/python"), intruder.size))
    run()
    assert (ok("show", dropped)["status"], ok("show", dropped)["verdict"]) == ("unfinished", None)
    assert status() == "INSUFFICIENT_EVIDENCE"
    ok("void", dropped, "--reason", "The machine was lost")
    assert status() == "QUALIFIED_WITH_LIMITATIONS"


def test_fake_diagnostic_and_rescored_runs_never_count(run):
    run(None, "--diagnostic")
    assert status() == "MISSING"
    assert (
        status("check", "--id", ok("run", "migration-v1", "--fake")["qualification_id"])
        == "MISSING"
    )
    run(FAILING, "--diagnostic")
    run()
    assert status() == "QUALIFIED"


def test_a_laxer_policy_chosen_later_gets_nothing_through(run, tmp_path):
    run(LIMITED)
    threshold = {"metric": "abstentionRecall", "operator": "min", "value": 0, "critical": True}
    policy = write_json(tmp_path / "lax.json", {"thresholds": [threshold]})
    rescored = ok("rescore", "latest", "--policy", policy, "--record")
    assert rescored["verdict"] == "QUALIFIED"
    assert status("check", "--id", rescored["qualification_id"]) == "MISSING"


def test_failures_under_other_identities_are_counted(run):
    run(FAILING, "--adapter", "other")
    run(FAILING, model="pager-2")
    run()
    assert ok(*CHECK)["failures_elsewhere"] == 1


@pytest.mark.parametrize(
    "target",
    [
        lambda run: "pager@1.0.0",
        lambda run: run["identity"]["policyDigest"][:20],
        lambda run: "migration-checklist-trust.mp-03.v1",
        lambda run: "literal-tokens@1.0.0",
    ],
)
def test_revoking_stops_every_run_that_depends_on_it(run, target):
    first, second = run(), run(model="pager-2")
    revoked = ok("revoke", target(first), "--reason", "Found faulty")
    assert revoked["affected_runs"] == [first["run_id"], second["run_id"]]
    assert run()["revocations"][0]["reason"] == "Found faulty"
    assert status() == "REVOKED"
    fails(2, "ALREADY_REVOKED", "revoke", target(first), "--reason", "Again")


def test_revoking_something_else_changes_nothing(run):
    run()
    assert ok("revoke", "atomic-actions@2.0.0", "--reason", "Unused here")["affected_runs"] == []
    assert status() == "QUALIFIED"
    fails(2, "UNKNOWN_PIN", "revoke", "pager@9", "--reason", "Typo")


@pytest.mark.parametrize(
    ("second", "verdict"), [("no", "NOT_QUALIFIED"), ("yes", "INSUFFICIENT_EVIDENCE")]
)
def test_a_timeout_excuses_only_the_flips_that_it_caused(ledger, second, verdict):
    suite = yes_suite(2, threshold=[{"metric": "flipRate", "max": 0.1}])
    results = [{"output": "yes"}, {"error": "TIMEOUT"}, {"output": "yes"}, {"output": second}]
    with ledger.record(suite, model="m", repeat=2) as recorder:
        for task, result in zip(recorder.tasks(), results, strict=True):
            recorder.add(task, **result)
    assert recorder.summary.verdict == verdict
