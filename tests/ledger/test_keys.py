import os
import stat
from pathlib import Path

import pytest

from evalledger.store.credentials import generate_key
from support import migration
from support.cli import fails, ok
from support.simulator import Intruder, forget_checkpoints, key_of, stored_bytes


def test_the_key_is_private_and_outside_the_ledger(ledger):
    secret = ledger.keys.reveal().split("+", 4)[4].encode()
    assert secret in stored_bytes("home")
    assert secret not in stored_bytes(".evalledger")
    for path in [*Path("home").rglob("*"), Path(".evalledger"), Path(".evalledger/ledger.sqlite")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    assert Path(".evalledger/.gitignore").read_text() == "*\n"


def test_history_verifies_across_rotations_from_the_first_key(
    ledger, verifier_key, move_to, tmp_path
):
    ok("checkpoint", "--out", "kept")
    for _ in range(2):
        ok(*migration.run_arguments(tmp_path))
        keys = ok("key", "rotate")
    ok("export", "latest", "--out", "bundle.zip")
    assert [bool(key["retired_at"]) for key in keys["keys"]] == [True, True, False]
    assert len({run["recorded_by"] for run in ok("runs")["runs"]}) == 2

    move_to("auditor")
    ok("verify", "--key", verifier_key, "--checkpoint", "kept")
    ok("verify", "bundle.zip", "--key", verifier_key)
    ok("verify", "bundle.zip", "--key", keys["keys"][-1]["verifier_key"])


def test_a_retired_key_signs_nothing_new(ledger, tmp_path, monkeypatch):
    old = key_of(ledger)
    ok("key", "rotate")
    with monkeypatch.context() as shell:
        shell.setenv("EVALLEDGER_SIGNING_KEY", old.reveal())
        fails(4, "NO_SIGNING_KEY", *migration.run_arguments(tmp_path))
        fails(4, "NO_SIGNING_KEY", "export", "--all", "--out", "bundle.zip")
    Intruder().resign(old)
    fails(3, "BAD_SIGNATURE", "verify")


def test_a_second_writer_signs_with_their_own_key(ledger, verifier_key, move_to, tmp_path):
    move_to("laptop")
    fails(4, "SIGNER_UNKNOWN", "key", "new")
    ok("trust", verifier_key)
    theirs = ok("key", "new")["verifier_key"]
    fails(4, "NO_SIGNING_KEY", *migration.run_arguments(tmp_path))
    move_to("home")
    ok("key", "add", theirs, "--holder", "laptop")
    move_to("laptop")
    run = ok(*migration.run_arguments(tmp_path))
    assert (run["recorded_by"], run["key_holder"]) == (theirs, "laptop")

    move_to("home")
    ok("verify")
    ok("key", "retire", theirs.split("+")[1])
    fails(2, "BAD_KEY", "key", "add", theirs)
    move_to("laptop")
    fails(4, "NO_SIGNING_KEY", *migration.run_arguments(tmp_path))
    ok("replay", "latest")


def test_a_machine_with_no_home_works_from_two_variables(
    ledger, verifier_key, tmp_path, monkeypatch
):
    made = ok("key", "new", "--secret")
    assert made["signing_key"].encode() not in stored_bytes("home")
    ok("key", "add", made["verifier_key"])
    Path("not-a-folder").touch()
    monkeypatch.setenv("EVALLEDGER_HOME", "not-a-folder/home")
    monkeypatch.setenv("EVALLEDGER_SIGNING_KEY", made["signing_key"])
    monkeypatch.setenv("EVALLEDGER_TRUSTED_KEYS", verifier_key)
    ok(*migration.run_arguments(tmp_path))
    assert ok("check", "migration-v1", "--model", "pager-1")["rollback_checked"] is False


def test_the_only_key_cannot_be_retired(ledger, verifier_key):
    fails(2, "LAST_KEY", "key", "retire", verifier_key)


def test_a_key_cannot_add_itself(ledger):
    forger, intruder = generate_key(ledger.keys.show().origin), Intruder()
    by = {"key": str(forger.verifier), "signature": "AAAA"}
    intruder.append("ledger", "KeyAdded", {"key": str(forger.verifier), "holder": None, "by": by})
    intruder.resign(forger)
    forget_checkpoints()
    fails(3, "BAD_SIGNATURE", "verify")


def test_listing_a_trusted_key_in_ones_own_ledger_earns_no_trust(move_to):
    victim = generate_key("example.com/evals").verifier
    ok("init", "--origin", "example.com/evals")
    ok("key", "add", victim)
    move_to("auditor")
    fails(3, "WRONG_SIGNER", "verify", "--key", victim)
    ok("trust", victim)
    fails(4, "SIGNER_UNKNOWN", "verify")


@pytest.mark.parametrize("origin", ["with space", "a+b", "x" * 200])
def test_an_origin_must_fit_a_checkpoint(origin):
    fails(2, "BAD_KEY", "init", "--origin", origin)
    assert not Path(".evalledger").exists()


def test_init_never_replaces_or_forks_a_ledger(ledger, verifier_key):
    fails(2, "LEDGER_EXISTS", "init")
    fails(2, "LEDGER_EXISTS", "init", "--ledger", "other", "--origin", ledger.keys.show().origin)
    fails(2, "FOLDER_IN_USE", "init", "--ledger", ".")
    ok("verify", "--key", verifier_key)


def test_verifier_keys_are_written_to_files_that_other_commands_take(ledger, verifier_key):
    made = ok("key", "new", "--secret", "--out", "ci.vkey")
    assert Path("ci.vkey").read_text(encoding="utf-8") == f"{made['verifier_key']}\n"
    ok("key", "add", "ci.vkey")
    ok("key", "rotate")
    ok("key", "show", "--out", "team.vkey")
    assert Path("team.vkey").read_text(encoding="utf-8") == f"{verifier_key}\n"
    ok("verify", "--key", "team.vkey")


def test_no_key_is_made_when_its_file_cannot_be_written(ledger):
    home = Path(os.environ["EVALLEDGER_HOME"])
    before = set(home.rglob("*"))
    fails(2, "BAD_OUTPUT", "key", "new", "--out", "nowhere/ci.vkey")
    assert set(home.rglob("*")) == before
