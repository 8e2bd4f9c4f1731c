"""What `check` answers of one identity, and how slips are mended."""

import io
import shutil
import sys
from pathlib import Path

import pytest

from evalledger import InputError, check_bundle, verify_bundle
from evalledger.cli import main
from support.attempts import codes, quiz
from support.cli import fails, ok
from support.shared import write_json
from support.simulator import rewriting
from support.suites import yes_suite


def test_the_answer_names_its_evidence(files):
    run = files.run(quiz())
    gate = ok("check", "--id", run.qualification_id)
    named = [gate[name] for name in ("status", "source", "level", "run_id")]
    assert named == ["QUALIFIED", "responses", "rederived", run.run_id]
    assert [attempt["run_id"] for attempt in gate["attempts"]] == [run.run_id]
    assert files.check(quiz()).model_dump() == gate
    assert ok("check", "--id", "sha256:" + "0" * 64, status=1)["status"] == "MISSING"
    assert files.check(quiz(), require_source="live").status == "INSUFFICIENT_EVIDENCE"
    fails(2, "BAD_ID", "check", "--id", run.qualification_id[:20])
    fails(2, "BAD_USAGE", "check", "--id", run.qualification_id, "--subject", "commit=a")


@pytest.mark.parametrize("option", [{"seed": 1}, {"temperature": 0}, {"max_tokens": 5}])
def test_a_live_option_without_an_endpoint_is_refused(files, option):
    files.run(quiz())
    with pytest.raises(InputError, match="is for live runs"):
        files.check(quiz(), **option)


def test_drift_is_named_from_the_nearest_run(files):
    files.run(quiz(), adapter="other", model="a")
    files.run(quiz(), model="b")
    gate = files.check(quiz())
    assert gate.status == "IDENTITY_MISMATCH"
    assert [each.field for each in gate.identity_changes] == [
        "runtime.model",
        "runtime.observedModels",
    ]


def test_a_later_failure_stands_too(files):
    files.run(quiz())
    files.run(quiz(), missed=(1, 2, 3))
    assert files.check(quiz()).status == "NOT_QUALIFIED"


def test_voiding_leaves_a_mark_only_if_answers_were_judged(files):
    files.ledger.void(files.run(quiz(), lost=range(21)).run_id, "Expired key")
    assert files.check(quiz()).status == "MISSING"
    files.run(quiz())
    assert files.check(quiz()).status == "QUALIFIED"
    failed = files.run(quiz(), missed=(1, 2, 3)).run_id
    assert ok("void", failed, "--reason", "Wrong proxy")["affected_runs"] == [failed]
    gate = files.check(quiz())
    assert (codes(gate), gate.attempts[2].voided.reason) == (["ATTEMPT_VOIDED"], "Wrong proxy")
    for shown in (ok("show", failed), ok("identity", failed), ok("runs")["runs"][2]):
        assert shown["voided"]["reason"] == "Wrong proxy"
    fails(2, "ALREADY_VOIDED", "void", failed, "--reason", "Again")
    fails(2, "BAD_REASON", "void", gate.run_id, "--reason", " ")


def test_diagnostic_and_rescored_runs_never_grant(files, tmp_path):
    files.run(quiz(), missed=(1,), diagnostic=True)
    assert files.check(quiz()).status == "MISSING"
    files.run(quiz(), missed=(1, 2, 3))
    threshold = {"metric": "correct", "operator": "min", "value": 0.5, "critical": True}
    policy = write_json(tmp_path / "lax.json", {"thresholds": [threshold]})
    rescored = files.ledger.rescore("latest", policy=policy, record=True)
    assert rescored.verdict == "QUALIFIED"
    assert files.ledger.check(qualification_id=rescored.qualification_id).status == "MISSING"


@pytest.mark.parametrize(
    ("target", "reached"),
    [
        (lambda run: "policy:yes@1", 1),
        (lambda run: "criteria:yes@1", 1),
        (lambda run: run.identity["dataset"]["digest"][:20], 2),
        (lambda run: run.identity["ruleVersions"]["comparator"], 2),
    ],
)
def test_how_far_a_revocation_reaches(files, target, reached):
    suites = [quiz(version="1"), quiz(version="1", name="twin")]
    runs = [files.run(suite) for suite in suites]
    revoked = ok("revoke", target(runs[0]), "--reason", "Found faulty")
    assert revoked["affected_runs"] == [run.run_id for run in runs[:reached]]
    assert [files.check(suite).status for suite in suites].count("REVOKED") == reached
    assert [bool(run.revocations) for run in files.ledger.runs()].count(True) == reached
    assert files.run(suites[0]).revocations[0].reason == "Found faulty"
    fails(2, "ALREADY_REVOKED", "revoke", target(runs[0]), "--reason", "Again")
    assert "policy:yes@1" in fails(2, "AMBIGUOUS_PIN", "revoke", "yes@1", "--reason", "A")["hint"]
    fails(2, "UNKNOWN_PIN", "revoke", "yes@9", "--reason", "Typo")


@pytest.mark.parametrize(("typed", "status"), [("n\n", "QUALIFIED"), ("y\n", "REVOKED")])
def test_on_a_terminal_revoke_lists_its_reach_and_asks(files, monkeypatch, capsys, typed, status):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    run = files.run(quiz(version="1"))
    monkeypatch.setattr(sys, "stdin", Terminal(typed))
    with pytest.raises(SystemExit):
        main(["revoke", "policy:yes@1", "--reason", "Too lax"])
    assert run.run_id in capsys.readouterr().err
    assert files.check(quiz(version="1")).status == status


@pytest.mark.parametrize(
    ("export", "limitations"),
    [
        (["--all", "--with-content"], []),
        (["--all"], ["OUTPUTS_WITHHELD"]),
        (["latest", "--with-content"], ["PARTIAL_BUNDLE"]),
    ],
)
def test_a_bundle_says_what_it_cannot_show(files, verifier_key, export, limitations):
    files.run(quiz())
    ok("export", *export, "--out", "b.zip")
    assert codes(check_bundle("b.zip", quiz(), model="m", keys=[verifier_key])) == limitations


def test_a_forged_score_does_not_meet_a_required_level(files, verifier_key):
    run = files.run(quiz())
    with rewriting(files.ledger) as intruder:
        intruder.set_content(intruder.find("ProviderCalled"), b'"no"')
    ok("export", "--all", "--out", "b.zip")
    asked = ("check", "--id", run.qualification_id, "--bundle", "b.zip", "--key", verifier_key)
    assert ok(*asked)["status"] == "QUALIFIED_WITH_LIMITATIONS"
    assert ok(*asked, "--require", "rederived", status=1)["status"] == "INSUFFICIENT_EVIDENCE"
    fails(3, "REPLAY_DIFFERS", "check", "--id", run.qualification_id)


def test_a_history_is_exported_without_its_text(ledger, verifier_key):
    secret = quiz([{"question": "PRIVATE"}])
    failed = ledger.run(secret, responses=[{"case": 1, "output": "PRIVATE"}], model="m")
    ledger.run(quiz(1), responses=[{"case": 1, "output": "yes"}], model="m")
    ledger.export("b.zip", ["latest"], with_content=True)
    shutil.unpack_archive("b.zip", "b")
    assert not any(b"PRIVATE" in p.read_bytes() for p in Path("b").rglob("*") if p.is_file())
    found = verify_bundle("b.zip", keys=[verifier_key], require="rederived")
    assert (found.history, len(found.runs)) == ([failed.run_id], 2)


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
    assert ledger.check(suite, model="m", repeat=2).status == verdict
