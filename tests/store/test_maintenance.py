"""Copying, backing up, restoring, rebuilding and recovering."""

import shutil
from pathlib import Path

import pytest

from evalledger.store.commit import Commit
from evalledger.store.recorder import LedgerRecorder
from support.cli import fails, ok, text
from support.databases import Postgres, SQLite
from support.migration import WRONG, responses, run_arguments


@pytest.fixture
def first_run(database, tmp_path):
    ok("init")
    return ok(*run_arguments(tmp_path))


@pytest.fixture(params=["to-sqlite", "to-postgres"])
def target(request, tmp_path):
    if request.param == "to-sqlite":
        return SQLite(tmp_path / "copy")
    return Postgres(request.getfixturevalue("cluster"))


def grow(*where):
    """Add one event."""
    return text("key", "add", ok("key", "new", "--secret", *where)["verifier_key"], *where)


def proof(*where):
    ok("prove", 20, "--out", "proof", *where)
    return Path("proof").read_bytes()


def restore(database):
    database.destroy()
    return ok("copy", "--ledger", "old.backup", "--to", database.location)


def test_a_copy_has_the_same_root_proofs_and_content(first_run, target, tmp_path):
    ok("erase", "latest", "--case", "act/node", "--reason", "Asked", "--yes")
    copied, there = ok("copy", "--to", target.location), ("--ledger", target.location)
    assert (copied["events"], copied["behind"]) == (ok("verify", *there)["events"], False)
    for command in (["checkpoint"], ["log"], ["runs"], ["replay", "--all"]):
        assert ok(*command, *there) == ok(*command)
    assert proof(*there) == proof()
    fails(2, "LEDGER_EXISTS", "copy", "--to", target.location)
    fails(2, "CONTENT_ERASED", *run_arguments(tmp_path), *there)
    ok("readmit", "latest", "--reason", "Allowed", *there)
    ok(*run_arguments(tmp_path), *there)
    fails(3, "ROLLED_BACK", "verify")


def test_a_copy_that_fails_leaves_nothing(first_run, target, monkeypatch, tmp_path):
    def lose_content(self, tip, events, contents, insert=LedgerRecorder.insert_chained):
        insert(self, tip, events, contents[1:])

    before = set(tmp_path.iterdir())
    monkeypatch.setattr(LedgerRecorder, "insert_chained", lose_content)
    fails(3, "CONTENT_MISSING", "copy", "--to", target.location)
    fails(3, "CONTENT_MISSING", "backup", "--out", "old.backup")
    fails(2, "NO_LEDGER", "verify", "--ledger", target.location)
    assert set(tmp_path.iterdir()) == before


def test_the_source_of_a_copy_warns_whoever_writes_to_it_next(first_run, monkeypatch, caplog):
    monkeypatch.setenv("EVALLEDGER_SIGNING_KEY", ok("key", "export")["signing_key"])
    ok("copy", "--to", "copy")
    monkeypatch.setenv("EVALLEDGER_HOME", "colleague")
    grow()
    grow()
    assert caplog.text.count("grown past its copy at copy.") == 1


def test_a_moved_ledger_takes_no_writes(first_run, target, tmp_path):
    moved = ok("copy", "--to", target.location, "--move")
    message = fails(2, "LEDGER_MOVED", *run_arguments(tmp_path))["message"]
    assert Path(moved["location"]).name in message
    assert str(tmp_path) not in message
    ok("verify")
    ok(*run_arguments(tmp_path), "--ledger", target.location)


@pytest.mark.parametrize("command", [("backup", "--out"), ("copy", "--to")], ids=lambda c: c[0])
def test_writes_carry_on_meanwhile(first_run, command, monkeypatch):
    def write_then_copy(self, source, copy=Commit.copy):
        assert grow().exit_code == 0
        copy(self, source)

    size = ok("verify")["events"]
    monkeypatch.setattr(Commit, "copy", write_then_copy)
    made = ok(*command, "made")
    assert (made["events"], made["behind"]) == (size, command[0] == "copy")
    assert ok("verify")["events"] == size + 1


def test_a_backup_is_one_private_file_that_is_never_written(first_run, database, tmp_path):
    Path("shelf").mkdir()
    backup = tmp_path / "shelf" / "old.backup"
    ok("backup", "--out", backup)
    saved = backup.read_bytes()
    assert ok("replay", "latest", "--ledger", backup)["matches"]
    fails(4, "NOT_PERMITTED", "key", "rotate", "--ledger", backup)
    fails(2, "FOLDER_IN_USE", "init", "--ledger", backup)
    assert (list(backup.parent.iterdir()), backup.read_bytes()) == ([backup], saved)
    assert backup.stat().st_mode & 0o777 == 0o600
    fails(2, "NO_LEDGER", "verify", "--ledger", "pager.json")


def test_a_backup_put_in_place_by_hand_is_a_ledger(ledger):
    ok("backup", "--out", "old.backup")
    ledger.close()
    fails(2, "BAD_OUTPUT", "backup", "--out", ".evalledger/ledger.sqlite")
    shutil.copy("old.backup", ".evalledger/ledger.sqlite")
    ok("key", "rotate")
    assert SQLite(".evalledger").execute("PRAGMA journal_mode") == [("wal",)]


def test_restoring_the_newest_backup_needs_no_recovery(first_run, database):
    ok("backup", "--out", "old.backup")
    assert not restore(database)["behind"]
    assert ok("verify")["rollback_checked"]
    fails(2, "NOTHING_TO_RECOVER", "recover", "--reason", "Just in case")


@pytest.fixture
def rolled_back(first_run, database, tmp_path, move_to, monkeypatch):
    """A failed attempt is lost. `reader` saw it, and `ahead` saw one event more than the owner."""
    key, secret = ok("key", "show")["verifier_key"], ok("key", "export")["signing_key"]
    ok("backup", "--out", "old.backup")
    ok(*run_arguments(tmp_path, responses(node=WRONG)), status=1)
    ok("checkpoint", "--out", "kept")
    for machine in ("reader", "ahead"):
        if machine == "ahead":
            move_to("throwaway")
            with monkeypatch.context() as patch:
                patch.setenv("EVALLEDGER_SIGNING_KEY", secret)
                grow()
        move_to(machine)
        ok("trust", key)
        ok("checkpoint")
    move_to("home")
    assert restore(database)["behind"]
    return secret


def test_a_rollback_is_reported_until_it_is_recorded(rolled_back, first_run, tmp_path):
    for command in (["verify"], ["backup", "--out", "old.backup"], ["copy", "--to", "copy"]):
        fails(3, "ROLLED_BACK", *command)
    recovery = ok("recover", "--reason", "The disk failed")
    event = ok("log")["events"][-1]
    assert event["data"] == {
        "restored_size": event["index"],
        "lost_size": int(Path("kept").read_text(encoding="utf-8").split("\n")[1]),
        "lost_root": recovery["losses"][0]["root"],
    }
    check = ok("check", "--id", first_run["qualification_id"])
    assert check["status"] == "QUALIFIED_WITH_LIMITATIONS"
    fails(2, "NOTHING_TO_RECOVER", "recover", "--reason", "Again")
    ok(*run_arguments(tmp_path))
    ok("verify")


def test_a_reader_follows_only_a_recorded_loss(rolled_back, move_to, tmp_path):
    move_to("reader")
    fails(4, "LOSS_NOT_RECORDED", "recover", "--reason", "Told so")
    move_to("home")
    ok("recover", "--reason", "The disk failed")
    move_to("reader")
    fails(3, "ROLLED_BACK", "verify")
    assert not ok("recover", "--reason", "Told so")["recorded"]
    ok("verify")

    move_to("ahead")
    refused = text("recover", "--reason", "Told so")
    assert refused.exit_code == 4
    Path("theirs").write_bytes(refused.stdout_bytes)
    move_to("home")
    assert ok("recover", "--reason", "One more", "--checkpoint", "theirs")["recorded"]
    move_to("ahead")
    ok("recover", "--reason", "Told so")
    ok("verify")


def test_a_fork_is_recorded_once(rolled_back, move_to, monkeypatch, tmp_path):
    move_to("another-throwaway")
    monkeypatch.setenv("EVALLEDGER_SIGNING_KEY", rolled_back)
    ok(*run_arguments(tmp_path))
    ok(*run_arguments(tmp_path))
    fails(3, "FORKED", "verify", "--checkpoint", "kept")
    assert ok("recover", "--reason", "CI went on", "--checkpoint", "kept")["recorded"]
    assert ok("log")["events"][-1]["data"]["restored_size"] == 0
    move_to("home")
    fails(3, "FORKED", "verify")
    assert not ok("recover", "--reason", "CI went on")["recorded"]
    ok("verify")


def test_a_swap_is_recorded_and_caps_nothing(database, tmp_path):
    ok("init")
    ok("init", "--ledger", "other")
    run = ok(*run_arguments(tmp_path), "--ledger", "other")
    ok("backup", "--out", "old.backup", "--ledger", "other")
    restore(database)
    fails(3, "SWAPPED", "verify")
    assert ok("recover", "--reason", "Replaced")["losses"][0]["cause"] == "SWAPPED"
    assert ok("check", "--id", run["qualification_id"])["status"] == "QUALIFIED"


EDIT = "UPDATE stored_events SET state = hash WHERE notification_id = 9"


def test_recovery_launders_no_edit(rolled_back, database):
    database.tamper(EDIT)
    fails(3, "EVENT_CHANGED", "recover", "--reason", "Nothing to see")
    fails(3, "ROLLED_BACK", "runs")


def test_an_edit_is_neither_copied_nor_cached(first_run, database):
    database.tamper(EDIT)
    for command in (["backup", "--out", "made"], ["copy", "--to", "made"], ["rebuild"]):
        fails(3, "EVENT_CHANGED", *command)
    assert not Path("made").exists()
