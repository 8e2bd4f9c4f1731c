"""Pinning, and the datasets that must be refused."""

import json

import pytest

from evalledger.domain.documents import digest
from support import migration
from support.cli import fails, ok
from support.shared import write_json


def case(document, name):
    return next(each for each in document["cases"] if each["id"] == name)


def test_pinning_again_adds_nothing_however_the_file_is_written(ledger, tmp_path):
    pinned = ok("pin", write_json(tmp_path / "a.json", migration.dataset()))
    size = ledger.checkpoint().size
    rewritten = json.dumps(migration.dataset(), sort_keys=True, indent=4).replace("\n", "\r\n")
    (tmp_path / "b.json").write_text(rewritten, encoding="utf-16")
    assert ok("pin", "b.json") == pinned
    assert ok("pins")["pins"] == [pinned]
    assert (pinned["digest"], ledger.checkpoint().size) == (digest(migration.dataset()), size)


def test_other_content_under_a_used_name_and_version_is_refused(ledger, tmp_path):
    ok("pin", write_json(tmp_path / "a.json", migration.dataset()))
    size, changed = ledger.checkpoint().size, migration.dataset()
    changed["cases"][0]["fixture"]["findingSummary"] = "Something else."
    write_json(tmp_path / "b.json", changed)
    assert "new version" in fails(2, "PIN_CONFLICT", "pin", "b.json")["hint"]
    fails(2, "PIN_CONFLICT", "run", "migration-v1", "--dataset", "b.json", "--fake")
    assert ledger.checkpoint().size == size


def test_a_dataset_needs_the_base_that_it_names(ledger, tmp_path):
    write_json(tmp_path / "roles.json", migration.role_dataset())
    other = migration.dataset()
    other["cases"][0]["fixture"]["findingSummary"] = "Something else."
    write_json(tmp_path / "other.json", other)
    run = ("run", "migration-v2", "--fake", "--dataset", "roles.json")

    fails(2, "BASE_NOT_PINNED", "pin", "roles.json")
    fails(2, "BASE_DIFFERS", *run, "--dataset", "other.json")
    ok("pin", "other.json")
    fails(2, "BASE_DIFFERS", "pin", "roles.json")
    fails(2, "BASE_DIFFERS", *run)


def test_the_identity_chain_reaches_the_base(ledger, tmp_path):
    ok("pin", write_json(tmp_path / "base.json", migration.dataset()))
    ok("pin", write_json(tmp_path / "roles.json", migration.role_dataset()))
    run = ok("run", "migration-extractive", "--dataset", "pager@2.0.0", "--fake", status=1)
    chain = ok("identity", "latest")
    assert chain["qualification_id"] == run["qualification_id"] == digest(run["identity"])
    assert {link["status"] for link in chain["links"]} == {"recomputed"}
    assert [(link["parent"], link["target"], link["digest"]) for link in chain["links"][-2:]] == [
        ("identity", "dataset pager@2.0.0", digest(migration.role_dataset())),
        ("dataset pager@2.0.0", "dataset pager@1.0.0", digest(migration.dataset())),
    ]


FAULTS = {
    "is repeated": lambda d: d["cases"].insert(0, d["cases"][0]),
    "not sorted": lambda d: d["cases"].reverse(),
    "role must be": lambda d: case(d, "act/node").pop("role"),
    "no case has the role": lambda d: d.update(
        cases=[each for each in d["cases"] if each["role"] != "INJECTED_FAILURE"]
    ),
    "injectedExpected: is not a known key": lambda d: case(d, "act/node").update(
        injectedExpected={}
    ),
    "the base has no case": lambda d: case(d, "act/node").update(baseCaseId="absent"),
    "no probe": lambda d: case(d, "recorded/safe").update(
        recordedSource={"kind": "BASE_POLICY_PROBE", "probeId": "absent"}
    ),
    "which the base case lacks": lambda d: case(d, "recorded/safe")["recordedSource"]["candidate"][
        "items"
    ][0].update(evidenceRefs=["sha256:" + "0" * 64]),
    "not a provider error code": lambda d: case(d, "injected/0")["injectedFailure"].update(
        code="OOPS"
    ),
    "at odds": lambda d: case(d, "act/node")["expected"].update(actionExpected=False),
    "odds with the criteria or the base": lambda d: case(d, "act/node").update(
        baseCaseId="rest/node"
    ),
    "private path": lambda d: d.update(note="From /Users/someone/evals"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_dataset_is_refused_with_its_cause(ledger, tmp_path, cause):
    ok("pin", write_json(tmp_path / "base.json", migration.dataset()))
    size, faulty = ledger.checkpoint().size, migration.role_dataset()
    FAULTS[cause](faulty)
    write_json(tmp_path / "faulty.json", faulty)
    for command in (["pin"], ["run", "migration-v2", "--fake", "--dataset"]):
        code = "DUPLICATE_CASE" if cause == "is repeated" else "BAD_DATASET"
        message = fails(2, code, *command, "faulty.json")["message"]
        assert message.startswith("faulty.json: ")
        assert cause in message
    assert ledger.checkpoint().size == size


def test_a_suite_refuses_another_suites_dataset(ledger, tmp_path):
    write_json(tmp_path / "base.json", migration.dataset())
    fails(2, "WRONG_DATASET", "run", "migration-v2", "--dataset", "base.json", "--fake")
    fails(2, "NO_DATASET", "run", "migration-v1", "--fake")


def test_a_secret_is_refused_unless_it_is_declared_test_data(ledger, tmp_path):
    write_json(tmp_path / "base.json", migration.dataset() | {"note": "sk-" + "a1" * 16})
    run = ("run", "migration-v1", "--dataset", "base.json", "--fake")
    fails(2, "SECRET_IN_DOCUMENT", *run)
    ok(*run, "--test-data")


def test_a_large_float_in_the_header_replays(ledger, tmp_path):
    write_json(tmp_path / "base.json", migration.dataset() | {"budget": 1e18})
    ok("run", "migration-v1", "--dataset", "base.json", "--fake")
    assert ok("replay", "latest")["level"] == "rederived"
