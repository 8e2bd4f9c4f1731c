"""Each test is a short story: someone changes the ledger, and the verifier finds out."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from evalledger import Ledger
from evalledger.store.credentials import generate_key
from support import migration
from support.cli import ask, fails, ok
from support.simulator import Intruder, forget_checkpoints, key_of, rewriting


@pytest.fixture
def run(ledger, tmp_path):
    """The command that records a failing run, which has been run once."""
    arguments = migration.run_arguments(tmp_path, migration.responses(node=migration.WRONG))
    ok(*arguments, status=1)
    return arguments


def edit(intruder):
    index = intruder.find("ComparatorJudged", b'"passed":false')
    intruder.edit(index, b'"passed":false', b'"passed":true')
    return "EVENT_CHANGED", index


def edit_and_rehash(intruder):
    index = intruder.find("ComparatorJudged", b'"passed":false')
    intruder.edit(index, b'"passed":false', b'"passed":true', rehash=True)
    return "BROKEN_CHAIN", index + 1


def edit_the_last_event(intruder):
    intruder.edit(intruder.size - 1, b"NOT_QUALIFIED", b"QUALIFIED")
    return "EVENT_CHANGED", intruder.size - 1


def edit_and_rehash_the_last_event(intruder):
    intruder.edit(intruder.size - 1, b"NOT_QUALIFIED", b"QUALIFIED", rehash=True)
    return "WRONG_ROOT", None


def edit_the_first_event(intruder):
    intruder.edit(0, b'"origin":"e', b'"origin":"E')
    return "EVENT_CHANGED", 0


def drop(intruder):
    intruder.drop(index := intruder.find("TrustDecided"))
    return "MISSING_EVENT", index


def reorder_within_a_stream(intruder):
    index = intruder.find("TrustDecided")
    intruder.swap(index, index + 1)
    return "BROKEN_CHAIN", index


def reorder_across_streams(intruder):
    index = intruder.find("Pinned", b'"schema"')
    intruder.swap(index, index + 1)
    return "TREE_CHANGED", 0


def append(intruder):
    intruder.append("revocations", "Revoked", {"target": "x", "name": "x"})
    return "UNSIGNED_EVENTS", intruder.size - 1


def truncate(intruder):
    intruder.drop(intruder.size - 1, intruder.size - 2)
    return "MISSING_EVENT", intruder.size


def change_an_output(intruder):
    intruder.set_content(index := intruder.find("ProviderCalled"), b'"better"')
    return "CONTENT_CHANGED", index


def change_a_case(intruder):
    intruder.set_content(index := intruder.find("CasePinned"), b"{}")
    return "CONTENT_CHANGED", index


def remove_an_output(intruder):
    intruder.drop_content(index := intruder.find("ProviderCalled"))
    return "CONTENT_MISSING", index


def remove_failure_details(intruder):
    intruder.drop_content(index := intruder.find("ComparatorJudged", b'"passed":false'))
    return "CONTENT_MISSING", index


def move_to_another_stream(intruder):
    intruder.set(index := intruder.size - 1, originator_id="run/elsewhere")
    return "BROKEN_CHAIN", index


def rename_the_event(intruder):
    intruder.set(index := intruder.find("TrustDecided"), topic="os:system")
    return "BROKEN_CHAIN", index


def store_other_types(intruder):
    intruder.set(index := intruder.find("TrustDecided"), state=7, originator_version="x")
    return "EVENT_CHANGED", index


def change_a_tree_node(intruder):
    intruder.sql("UPDATE tree_nodes SET hash = zeroblob(32) WHERE level = 4 AND number = 1")
    return "TREE_CHANGED", 16


ATTACKS = [
    edit,
    edit_and_rehash,
    edit_the_last_event,
    edit_and_rehash_the_last_event,
    edit_the_first_event,
    drop,
    reorder_within_a_stream,
    reorder_across_streams,
    append,
    truncate,
    change_an_output,
    change_a_case,
    remove_an_output,
    remove_failure_details,
    move_to_another_stream,
    rename_the_event,
    store_other_types,
    change_a_tree_node,
]
# These leave the bytes and the order of the run's own events as they were.
BESIDE_THE_RUN = (reorder_within_a_stream, reorder_across_streams)


@pytest.mark.parametrize("attack", ATTACKS)
def test_damage_is_found_named_and_never_mended_by_a_later_write(run, attack):
    place = attack(Intruder())

    found = ask("verify")
    assert found.status == 3
    assert place in [(problem["code"], problem["index"]) for problem in found.data["problems"]]
    gate = ask("check", "migration-v1", "--model", "pager-1")
    assert (gate.status, gate.data["status"]) == (3, "CORRUPTED")
    assert ask("export", "--all", "--out", "bundle.zip").status == 3
    assert ask("replay", "--all").status == 3
    assert attack in BESIDE_THE_RUN or ask("replay", "latest").status == 3

    assert ask(*run).status in (1, 3)
    assert ask("verify").status == 3


def test_one_edit_is_one_problem(run):
    edit(Intruder())
    (problem,) = ask("verify").data["problems"]
    assert problem["stream"].startswith("run/")
    assert f"ComparatorJudged.v2 at position {problem['position']}" in problem["message"]


@pytest.mark.parametrize(
    "statement",
    ["UPDATE stored_events SET topic = 'x'", "DELETE FROM stored_events", "DELETE FROM tree_nodes"],
)
def test_the_database_refuses_accidents(run, statement):
    database = closing(sqlite3.connect(".evalledger/ledger.sqlite"))
    with database as connection, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        connection.execute(statement)


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM ledger_head", "DROP TABLE contents", "UPDATE ledger_head SET checkpoint = 'x'"],
)
def test_a_wrecked_database_is_wrong_evidence(run, statement):
    Intruder().sql(statement)
    assert ask("verify").status == 3


def put_back(copy):
    shutil.rmtree(".evalledger")
    shutil.copytree(copy, ".evalledger")


def test_an_older_copy_is_a_rollback(ledger, run, verifier_key, move_to):
    ledger.close()
    shutil.copytree(".evalledger", "older")
    ok(*run, status=1)
    ok("checkpoint", "--out", "kept")
    put_back("older")

    assert "are gone" in fails(3, "ROLLED_BACK", "verify")["message"]
    fails(3, "ROLLED_BACK", *run)
    fails(3, "ROLLED_BACK", "verify", "--ledger", "older")

    move_to("elsewhere")
    assert ok("verify", "--key", verifier_key)["rollback_checked"] is False
    fails(3, "ROLLED_BACK", "verify", "--key", verifier_key, "--checkpoint", "kept")


def test_another_ledger_in_its_place_is_a_swap(ledger, run):
    ledger.close()
    Ledger.create("other").close()
    put_back("other")
    fails(3, "SWAPPED", "verify")


def test_a_rewrite_by_the_key_holder_is_a_fork_of_any_earlier_checkpoint(ledger, run):
    key, intruder = key_of(ledger), Intruder()
    ok("checkpoint", "--out", "kept")
    edit(intruder)
    intruder.resign(key)
    fails(3, "FORKED", "verify")

    forget_checkpoints()
    ok(*run, status=1)
    ok("verify")
    fails(3, "FORKED", "verify", "--checkpoint", "kept")


def test_a_rewrite_under_another_key_fails_against_the_trusted_one(
    ledger, run, verifier_key, move_to
):
    forger, intruder = generate_key(ledger.keys.show().origin), Intruder()
    intruder.resign(forger)
    fails(3, "BAD_SIGNATURE", "verify")

    intruder.edit(0, verifier_key.encode(), str(forger.verifier).encode())
    intruder.resign(forger)
    fails(3, "WRONG_SIGNER", "verify")
    move_to("elsewhere")
    fails(3, "WRONG_SIGNER", "verify", "--key", verifier_key)
    fails(4, "SIGNER_UNKNOWN", "verify")


def test_a_second_machine_trusts_a_key_and_then_notices_rollback(
    ledger, run, verifier_key, move_to
):
    ledger.close()
    shutil.copytree(".evalledger", "older")
    ok(*run, status=1)
    move_to("laptop")
    fails(4, "SIGNER_UNKNOWN", "replay", "latest")
    ok("trust", verifier_key)
    assert ok("verify")["rollback_checked"] is False
    assert ok("verify")["rollback_checked"] is True
    fails(4, "NO_SIGNING_KEY", *run)
    put_back("older")
    fails(3, "ROLLED_BACK", "verify")


class TestADishonestWriter:
    """Everything is validly chained and signed, so only recomputing can tell."""

    @pytest.fixture
    def forge(self, ledger, run):
        key, intruder = key_of(ledger), Intruder()

        def forged(change):
            change(intruder)
            intruder.resign(key)
            forget_checkpoints()
            ok("verify")
            ok("export", "latest", "--out", "plain.zip")
            ok("export", "latest", "--out", "full.zip", "--with-content")

        return forged

    def test_a_wrong_verdict_is_caught_in_any_bundle(self, forge):
        forge(edit_the_last_event)
        replay = ask("replay", "latest")
        assert (replay.status, replay.data["matches"]) == (3, False)
        assert replay.data["verdict"] == "NOT_QUALIFIED"
        assert [(each["field"], each["recorded"]) for each in replay.data["differences"]] == [
            ("verdict", "QUALIFIED")
        ]
        fails(3, "REPLAY_DIFFERS", "verify", "plain.zip")
        fails(3, "REPLAY_DIFFERS", "check", "migration-v1", "--model", "pager-1")

    def test_a_wrong_judgement_is_caught_where_the_content_is(self, ledger, tmp_path):
        ok(*migration.run_arguments(tmp_path))
        with rewriting(ledger) as intruder:
            wrong = json.dumps(migration.WRONG).encode()
            intruder.set_content(intruder.find("ProviderCalled", b"act/node"), wrong)

        assert "act/node" in fails(3, "REPLAY_DIFFERS", "replay", "latest")["message"]
        ok("export", "latest", "--out", "full.zip", "--with-content")
        fails(3, "REPLAY_DIFFERS", "verify", "full.zip")
        ok("export", "latest", "--out", "plain.zip")
        assert ok("verify", "plain.zip")["runs"][0]["evidence"]["rederived"] == 0
        fails(4, "LEVEL_NOT_REACHED", "verify", "plain.zip", "--require", "rederived")

    def test_leaving_out_the_failing_case_is_caught(self, forge):
        def leave_out(intruder):
            first = intruder.find("ProviderCalled", b"act/node")
            intruder.drop(first, first + 1, first + 2)

        forge(leave_out)
        fails(3, "IMPOSSIBLE_RUN", "verify", "plain.zip")

    def test_a_laxer_policy_under_the_same_digest_is_caught(self, forge):
        forge(lambda intruder: intruder.set_content(intruder.find("Pinned", b'"policy"'), b"{}"))
        fails(3, "WRONG_DIGEST", "verify", "plain.zip")
        fails(3, "WRONG_DIGEST", "identity", "latest")

    def test_another_case_under_the_same_digest_is_caught(self, forge):
        forge(
            lambda intruder: intruder.set_content(
                intruder.find("CasePinned"), b'{"id":"act/generic"}'
            )
        )
        fails(3, "WRONG_DIGEST", "identity", "latest")
        assert ask("verify", "full.zip").status == 3

    def test_an_identity_that_its_pins_do_not_give_is_caught(self, forge):
        forge(
            lambda intruder: intruder.edit(
                intruder.find("RunStarted"), b'"policyVersion":"1.0.0"', b'"policyVersion":"9"'
            )
        )
        assert "policyVersion" in fails(3, "BROKEN_IDENTITY", "verify", "plain.zip")["message"]

    def test_rules_named_in_the_ledger_import_nothing(self, ledger, run, tmp_path, monkeypatch):
        (tmp_path / "planted.py").write_text("open('ran', 'w').close()")
        monkeypatch.syspath_prepend(tmp_path)
        with rewriting(ledger) as intruder:
            intruder.edit(
                intruder.find("RunStarted"), b'"rules":"migration-v1"', b'"rules":"planted"'
            )
        fails(4, "NEWER_FORMAT", "replay", "latest")
        assert not (tmp_path / "ran").exists()

    def test_a_dataset_cannot_shed_its_digest_by_losing_its_header(self, forge):
        def erase_the_header(intruder):
            index = intruder.find("Pinned", b'"dataset"')
            stream = json.loads(intruder.state(index))["stream"]
            intruder.drop_content(index)
            intruder.append("erasures", "ContentErased", {"stream": stream, "positions": [1]})

        forge(erase_the_header)
        fails(3, "CONTENT_MISSING", "replay", "latest")
        fails(3, "CONTENT_MISSING", "verify", "full.zip")

    def test_a_case_cannot_go_under_another_name(self, forge):
        def exchange(intruder):
            index = intruder.find("CasePinned", b"act/node")
            intruder.edit(index, b"act/node", b"act/python")
            intruder.edit(index + 1, b"act/python", b"act/node")

        forge(exchange)
        assert "names another case" in fails(3, "BAD_CONTENT", "replay", "latest")["message"]

    @pytest.mark.parametrize(
        ("old", "new", "code"),
        [
            (b'"repeats":1', b'"repeats":5', "BROKEN_IDENTITY"),
            (b'"suite":"migration-v1"', b'"suite":"other"', "BROKEN_IDENTITY"),
            (b'"source":"responses"', b'"source":"fake"', "BROKEN_IDENTITY"),
        ],
    )
    def test_a_start_must_fit_its_identity(self, forge, old, new, code):
        forge(lambda intruder: intruder.edit(intruder.find("RunStarted"), old, new))
        fails(3, code, "verify", "plain.zip")
