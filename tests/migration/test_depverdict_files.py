"""DepVerdict's own files, as they are published."""

import hashlib
from pathlib import Path

import pytest

from support.cli import fails, ok
from support.shared import golden, history, read_json, shared

REPORTS = ["v1.fake", "v2.fake", "extractive.fake", "v1.synthetic", "v2.synthetic"]
RERUN = ("migration-extractive", "--model", "openai/gpt-5.5")


def report(name):
    return shared("depverdict", "reports", f"migration-{name}.json")


def run_the_rerun(*more):
    responses = history("rr-01-rerun.reconstructed-responses.jsonl")
    datasets = ("--dataset", golden(1), "--dataset", golden(2))
    return ok("run", *RERUN, *datasets, "--responses", responses, *more)


@pytest.mark.parametrize("with_datasets", [False, True])
@pytest.mark.parametrize("name", REPORTS)
def test_a_report_imports_replays_and_gives_its_own_record(ledger, name, with_datasets):
    stated = read_json(report(name))["qualification"]
    datasets = ("--dataset", golden(2), "--dataset", golden(1)) if with_datasets else ()
    (run,) = ok("import", report(name), *datasets)["runs"]
    size = ledger.checkpoint().size

    assert (run["qualification_id"], run["verdict"]) == (
        stated["qualificationId"],
        stated["verdict"],
    )
    assert ok("import", report(name))["runs"] == [run]
    assert ledger.checkpoint().size == size
    assert ok("replay", "latest")["level"] == "recomputed"
    assert {link["status"] for link in ok("identity", "latest")["links"]} == {
        "recomputed",
        "recomputed" if with_datasets else "not pinned",
    }
    ok("export", "latest", "--out", "bundle.zip")
    assert ok("verify", "bundle.zip")["runs"][0]["verdict"] == stated["verdict"]

    record = ("--format", "depverdict-record", "--generated-at", stated["generatedAt"])
    ok("export", "latest", *record, "--out", "record.json")
    written = read_json("record.json")["qualification"]
    for limitation in (*written["limitations"], *stated["limitations"]):
        del limitation["message"]
    assert written == stated
    assert ok("import", "record.json")["runs"][0]["verdict"] == stated["verdict"]


def test_a_summary_keeps_unpublished_figures_unknown(ledger):
    (run,) = ok("import", history("rr-01.summary.json"))["runs"]
    replay = ok("replay", "RR-01")
    assert run["qualification_id"].startswith("sha256:42a5e118")
    assert (replay["verdict"], replay["evidence"]["reported"]) == ("NOT_QUALIFIED", 10)
    assert "locationPreservationRate" not in run["metrics"]
    assert sum(each["passed"] is None for each in run["thresholds"]) == 6
    fails(
        2, "CANNOT_RESCORE", "rescore", "RR-01", "--suite", "migration-v2", "--dataset", golden(2)
    )
    assert ok("check", "--id", run["qualification_id"], status=1)["status"] == "NOT_QUALIFIED"
    ok("pin", golden(1))
    ok("replay", "RR-01")


def test_the_reruns_record_is_the_published_file(ledger):
    run_the_rerun()
    arguments = ("--format", "depverdict-record", "--out", "record.json")
    ok("export", "latest", *arguments, "--generated-at", "2026-07-17T05:32:16.710+02:00")
    written = Path("record.json").read_bytes()
    assert written == history("rr-01-rerun.record.json").read_bytes()
    assert hashlib.sha256(written).hexdigest().startswith("7891afab")
    fails(2, "BAD_TIME", "export", "latest", *arguments, "--generated-at", "17/07/2026")


def test_no_record_is_written_for_what_the_gate_would_stop(ledger):
    export = ("export", "latest", "--format", "depverdict-record", "--out", "record.json")
    run_the_rerun("--diagnostic")
    fails(2, "NO_RECORD", *export)
    run_the_rerun()
    ok("revoke", "atomic-actions@2.0.0", "--reason", "Too lenient")
    assert "REVOKED" in fails(2, "NO_RECORD", *export)["message"]
    assert not Path("record.json").exists()


def test_a_record_of_totals_cannot_grant_and_does_not_block(ledger):
    (run,) = ok("import", history("rr-01-rerun.record.json"))["runs"]
    gate = ok("check", *RERUN, status=1)
    assert (run["verdict"], gate["status"]) == ("QUALIFIED", "INSUFFICIENT_EVIDENCE")
    assert (gate["source"], gate["level"]) == ("imported", "reported")
    run_the_rerun()
    assert len(ok("check", *RERUN)["attempts"]) == 2
