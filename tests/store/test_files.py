"""A SQLite ledger's folder: read-only media, leftovers and drafts."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from evalledger import Ledger, UnavailableError
from evalledger.store import files
from evalledger.store.commit import Commit
from evalledger.store.files import staged, write_file
from support.campaigns import fork
from support.cli import command_line, fails, ok
from support.migration import run_arguments


def listing(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def without_root_powers(*arguments):
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    return subprocess.run([*powerless, *command_line(*arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("side_files", [(), ("-wal",), ("-wal", "-shm")], ids="".join)
def test_read_only_media(ledger, tmp_path, side_files):
    """A folder copied while a writer had it open has its newest commits in the log alone."""
    ledger.verify()
    ok(*run_arguments(tmp_path))
    if not side_files:
        ledger.close()
    (disc := tmp_path / "disc").mkdir()
    for suffix in ("", *side_files):
        subprocess.run(["install", "-m400", f".evalledger/ledger.sqlite{suffix}", disc], check=True)
    disc.chmod(0o500)
    before = listing(disc)
    read = without_root_powers("verify", "--require", "rederived", "--ledger", disc)
    assert read.returncode == 0, read.stderr
    if not side_files:
        written = without_root_powers("key", "rotate", "--ledger", disc)
        assert (written.returncode, "it is read-only" in written.stderr) == (4, True)
    assert listing(disc) == before


def test_reading_leaves_the_folder_as_it_was_and_starts_no_home(tmp_path, move_to):
    key = ok("init")["verifier_key"]
    run = ok(*run_arguments(tmp_path))
    before = listing(".evalledger")
    move_to("auditor")
    for command in (["runs"], ["log"], ["show", "latest"], ["pins"], ["key", "show"]):
        ok(*command)
    for command in (["verify"], ["replay", "--all"], ["check", "--id", run["qualification_id"]]):
        ok(*command, "--key", key)
    assert listing(".evalledger") == before
    assert not Path("auditor").exists()


def test_a_write_under_a_reader_without_locks_is_no_alarm(monkeypatch):
    ok("init")
    with monkeypatch.context() as patch, Ledger() as reader:
        patch.setattr(os, "access", lambda *_: False)
        with pytest.raises(UnavailableError, match="while it was read"), reader._app.snapshot():
            patch.undo()
            os.utime(".evalledger/ledger.sqlite", (0, 0))


def test_the_log_of_a_deleted_ledger_is_not_applied_to_a_new_one(ledger):
    ledger.keys.rotate()
    shutil.copytree(".evalledger", "again", ignore=shutil.ignore_patterns("*.sqlite"))
    assert "ledger.sqlite-" in fails(2, "FOLDER_IN_USE", "init", "--ledger", "again")["message"]


def test_a_folder_may_have_any_name():
    for name in ("a?mode=memory#b%41", os.fsdecode(b"caf\xe9")):
        ok("init", "--ledger", name)
        assert ok("verify", "--ledger", name)["rollback_checked"]


@pytest.mark.parametrize(
    "command",
    [
        ("backup", "--out", "out/file"),
        ("copy", "--to", "out"),
        ("export", "--all", "--with-content", "--out", "out/file"),
        ("report", "latest", "--with-content", "--out", "out/file.html"),
    ],
    ids=lambda command: command[0],
)
def test_a_killed_command_leaves_no_draft(command, tmp_path, monkeypatch):
    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def write():
        # Once all the content is written, and before the file has its name.
        monkeypatch.setattr(Commit, "audit", die)
        if command[0] in ("export", "report"):
            monkeypatch.setattr(os, "fsync", die)
        ok(*command)

    ok("init")
    ok(*run_arguments(tmp_path))
    Path("out").mkdir()
    (process := fork(write)).join()
    assert process.exitcode == -signal.SIGKILL
    assert list(Path("out").iterdir()) == []


@pytest.mark.parametrize("can_be_nameless", [True, False])
def test_only_abandoned_drafts_are_swept(tmp_path, monkeypatch, can_be_nameless):
    if not can_be_nameless:
        monkeypatch.setattr(files, "_open_nameless", lambda *_: None)
    abandoned, kept = tmp_path / ".evalledger-draft-x.tmp", tmp_path / ".evalledger-old"
    for folder in (abandoned, kept):
        folder.mkdir()
        (folder / "file").touch()
    with staged(tmp_path / "slow") as draft:
        draft.write_bytes(b"slow")
        write_file(tmp_path / "quick", b"quick")
    assert {path.name for path in tmp_path.iterdir()} == {".evalledger-old", "slow", "quick"}
