import pytest

from evalledger import InputError
from support import migration
from support.cli import ask, fails, ok
from support.shared import write_json
from support.simulator import Intruder, stored_bytes

INPUT, OUTPUT = b"The private summary of act/node", b"Drop the whole cache"
ERASE = ("erase", "first", "--case", "act/node", "--reason", "Deletion request")


@pytest.fixture
def first(ledger, tmp_path):
    arguments = migration.run_arguments(tmp_path, migration.responses(node=migration.WRONG))
    return ok(*arguments, "--label", "first", status=1)


def test_erased_text_and_salts_leave_every_file_and_proofs_hold(first, tmp_path):
    ok("review", "first", "--case", "act/node", "--label", "SUPPORTED", "--note", OUTPUT.decode())
    ok("checkpoint", "--out", "kept")
    salted = [row[0] for row in Intruder().sql("SELECT salted FROM contents")]
    salts = [each[:16] for each in salted if INPUT in each or OUTPUT in each]
    assert len(salts) == 4

    assert ok(*ERASE, "--yes")["pieces"] == 4

    held = stored_bytes(".evalledger")
    assert [text for text in (INPUT, OUTPUT, *salts) if text in held] == []
    assert b"The private summary of act/python" in held
    ok("verify", "--checkpoint", "kept")
    ok("export", "first", "--out", "bundle.zip", "--with-content")
    for replay in (ok("replay", "first"), ok("verify", "bundle.zip")["runs"][0]):
        assert (replay["verdict"], replay["metrics"]) == (first["verdict"], first["metrics"])
        assert (replay["evidence"]["rederived"], replay["unchecked"]) == (6, {"output erased": 1})
    assert ok("identity", "first")["links"][-1]["status"] == "committed"


def test_copies_in_other_runs_and_dataset_versions_go_too(first, tmp_path):
    sibling = ok(*migration.run_arguments(tmp_path, model="pager-2"))["run_id"]
    policy = {
        "thresholds": [
            {"metric": "abstentionRecall", "operator": "min", "value": 1, "critical": True}
        ]
    }
    copy = ok("rescore", "first", "--policy", write_json(tmp_path / "p.json", policy), "--record")
    ok("pin", write_json(tmp_path / "renamed.json", migration.dataset("renamed")))

    erased = ok(*ERASE, "--yes")

    assert erased["affected_runs"] == [sibling, copy["run_id"]]
    assert INPUT not in stored_bytes(".evalledger")
    assert OUTPUT not in stored_bytes(".evalledger")
    assert ok("replay", "--all")["evidence"] == {"rederived": 18, "recomputed": 3, "reported": 0}


def test_erasing_a_case_erases_its_base_case(ledger):
    datasets, responses = migration.role_datasets(), migration.responses()
    ledger.run("migration-v2", datasets=datasets, responses=responses, model="m")
    ledger.erase("latest", "Licence ended", cases=["act/node"])
    assert INPUT not in stored_bytes(".evalledger")
    assert ledger.replay("latest").evidence["rederived"] == 11
    with pytest.raises(InputError, match="erased"):
        ledger.run("migration-v2", datasets=datasets, responses=responses, model="m")
    ledger.readmit("latest", "Licence renewed", cases=["act/node"])
    ledger.run("migration-v2", datasets=datasets, responses=responses, model="m")
    assert ledger.replay("latest").level == "rederived"


def test_a_whole_run_can_be_erased_and_its_dataset_given_again(first, tmp_path):
    ok("erase", "first", "--reason", "Retention period", "--yes")
    assert b"fetchAll" not in stored_bytes(".evalledger")
    assert ok("erase", "first", "--reason", "Again", "--yes")["pieces"] == 0
    assert ok("replay", "first")["evidence"]["rederived"] == 0
    fails(2, "CONTENT_ERASED", "run", "migration-v1", "--dataset", "pager@1.0.0", "--fake")
    fails(2, "CONTENT_ERASED", *migration.run_arguments(tmp_path))
    ok("readmit", "first", "--reason", "Licence renewed")
    assert ok(*migration.run_arguments(tmp_path))["verdict"] == "QUALIFIED"


@pytest.mark.parametrize(("typed", "status"), [("", 2), ("n\n", 2), ("y\n", 0)])
def test_erasing_waits_for_a_yes(first, typed, status):
    assert ask(*ERASE, input=typed).status == status
    assert (OUTPUT in stored_bytes(".evalledger")) == bool(status)


def test_an_unknown_case_erases_nothing(first):
    fails(2, "UNKNOWN_CASE", *ERASE, "--case", "act/nod", "--yes")
    assert OUTPUT in stored_bytes(".evalledger")


def test_a_corrected_version_of_the_case_goes_and_a_namesake_stays(first, tmp_path):
    corrected = migration.dataset("corrected")
    corrected["cases"][1]["ecosystem"] = "deno"
    ok("pin", write_json(tmp_path / "corrected.json", corrected))
    ok(
        "pin",
        write_json(tmp_path / "other.json", [{"id": "act/node", "text": "Quite another case"}]),
    )
    ok(*ERASE, "--yes")
    assert INPUT not in stored_bytes(".evalledger")
    assert b"Quite another case" in stored_bytes(".evalledger")
