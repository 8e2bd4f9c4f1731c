"""What ships is in the identity, and tags are not."""

import hashlib
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from evalledger import InputError
from evalledger.recording import presence
from support import logs
from support.attempts import quiz, stopped
from support.cli import command_line, fails, ok
from support.provider import Provider
from support.shared import write_json


def git(*arguments):
    named = ["-c", "user.name=tests", "-c", "user.email=tests@example.com"]
    return subprocess.check_output(["git", *named, *arguments], text=True).strip()


def runtime(run):
    return run.identity["runtime"]


def test_a_tag_leaves_the_identity_alone(files):
    plain, tagged = files.run(quiz()), files.run(quiz(), tags={"branch": "main"})
    assert (tagged.qualification_id, tagged.tags) == (plain.qualification_id, {"branch": "main"})
    assert runtime(plain).keys().isdisjoint(["subject", "artifacts"])


def test_git_names_the_commit_and_says_if_it_is_dirty(files, caplog):
    def commit():
        return runtime(files.run(quiz(), subject={"commit": "@git"}))["subject"]["commit"]

    with pytest.raises(InputError, match="needs git"):
        commit()
    Path("app.py").write_text("1", encoding="utf-8")
    for arguments in (["init"], ["add", "app.py"], ["commit", "-m", "Add the app"]):
        git(*arguments)
    Path("app.py").write_text("1", encoding="utf-8")
    assert (commit(), caplog.text) == (git("rev-parse", "HEAD"), "")
    states = set()
    for edit in "23":
        Path("app.py").write_text(edit, encoding="utf-8")
        states.add(commit())
    assert len(states) == 2
    assert all(each.startswith(git("rev-parse", "HEAD") + "-dirty-") for each in states)
    assert "dirty" in caplog.text


def test_an_artifact_is_named_by_its_digest(files):
    def named(path):
        return runtime(files.run(quiz(), artifacts={"weights": path}))["artifacts"]["weights"]

    contents = {"a/x": 1, "a.b/x": 2, "a-c": 3, "B": 4, ".git/h": 5, ".gitignore": 6}
    for name, content in contents.items():
        Path("w", name).parent.mkdir(parents=True, exist_ok=True)
        Path("w", name).write_bytes(b"%d\n" % content)
    assert named("w/B") == {"digest": "sha256:" + hashlib.sha256(b"4\n").hexdigest()}
    # As model-signing 1.1.1 gives it.
    root = "8818f4834a000e9d3b2105851e197e9f413e79126e0e254ab8f622e6f0aa8687"
    assert (before := named("w"))["digest"] == f"sha256:{root}"
    Path("w/B").rename("w/C")
    assert named("w") != before
    with pytest.raises(InputError, match="absent"):
        named("absent")


def test_flags_and_variables_name_a_subject(ledger, tmp_path, monkeypatch):
    log = logs.inspect_log([logs.sample(1, "C")], logs.entry(accuracy=1))
    path = write_json(tmp_path / "log.json", log)
    run = logs.imported(path, "--subject", "commit=a", "--subject", "image=b=c", "--tag", "pr=7")
    assert run["identity"]["runtime"]["subject"] == {"commit": "a", "image": "b=c"}
    monkeypatch.setenv("EVALLEDGER_SUBJECT", "commit=a, image=b=c")
    assert (logs.imported(path)["run_id"], run["tags"]) == (run["run_id"], {"pr": "7"})
    for bad in (["commit"], ["commit="], ["a b=1"], ["a=1", "--subject", "a=2"]):
        fails(2, "BAD_SETTING", "import", path, "--subject", *bad)
    fails(2, "SECRET_IN_IDENTITY", "import", path, "--subject", "key=sk-" + "a1" * 12)


def test_a_resumed_run_keeps_its_subject(ledger):
    stopped(ledger, quiz(1), [], subject={"commit": "a"})
    lines = [{"case": 1, "output": "yes"}]
    with pytest.raises(InputError, match=r"subject\.commit"):
        ledger.resume("latest", responses=lines, subject={"commit": "b"})
    assert runtime(ledger.resume("latest", responses=lines))["subject"] == {"commit": "a"}


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, "abandoned"), (9, "unfinished")])
def test_another_machine_resumes_a_run_only_once_its_writer_is_gone(
    ledger, monkeypatch, move_to, stop, status
):
    asked = threading.Event()

    def hang(seen):
        asked.set()
        model.released.wait()

    ok("new", "suite")
    with Provider(hang) as model:
        live = ("--endpoint", model.url, "--model", "m")
        with subprocess.Popen(command_line("run", "suite", *live)) as writer:
            try:
                assert asked.wait(60)
                monkeypatch.setenv("EVALLEDGER_SIGNING_KEY", ledger.keys.reveal())
                move_to("elsewhere")
                fails(4, "RUN_IN_USE", "resume", "latest", *live)
            finally:
                writer.send_signal(stop)
        assert ok("show", "latest")["status"] == status
        monkeypatch.setattr(presence, "RENEWAL_SECONDS", 0.05)
        model.answer = lambda seen: "positive"
        assert ok("resume", "latest", *live, status=1)["status"] == "concluded"
