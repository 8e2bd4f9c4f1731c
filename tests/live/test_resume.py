import signal
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from evalledger import Ledger, UnavailableError
from evalledger.store.application import LedgerApplication
from support.cli import command_line, fails, ok
from support.provider import Provider, Reply
from support.suites import edit, fractions, suite_folder, yes_suite


@contextmanager
def disk_failing_after(commits):
    """Every later commit fails, which leaves the ledger as a kill at that point would."""
    commit, made = LedgerApplication.commit, count()

    def failing(app, **options):
        if next(made) >= commits:
            raise UnavailableError("STORAGE_UNAVAILABLE", "the disk is gone")
        return commit(app, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LedgerApplication, "commit", failing)
        yield


def answered(ledger):
    calls = (each.data for each in ledger.log("latest") if "ProviderCalled" in each.name)
    return [call["case"] for call in calls if not call.get("error") and not call.get("judge")]


@pytest.mark.parametrize("retain", ["all", "none"])
def test_stopped_after_any_commit_it_counts_each_case_once(provider, retain):
    def answer(seen):
        if seen.body["model"] == "judge":
            return '{"verdict": "pass"}'
        is_first = provider.questions.count("q2") == 1 and seen.question == "q2"
        return Reply(503, b"", {"retry-after": 0}) if is_first else "yes"

    provider.answer = answer
    suite = yes_suite(2, judge={"endpoint": provider.url, "model": "judge", "expect_model": "m"})
    suite["check"].append({"name": "kind", "kind": "judge", "rubric": "Is it kind?"})
    options = {"endpoint": provider.url, "model": "m", "retries": 1, "concurrency": 1}
    for commits in count(1):
        provider.seen.clear()
        with Ledger.create(f"ledger-{commits}") as ledger:
            try:
                with disk_failing_after(commits):
                    ledger.run(suite, retain=retain, **options)
                break
            except UnavailableError:
                kept, asked = answered(ledger), len(provider.seen)
            run = ledger.resume("latest")
            assert not {f"q{case}" for case in kept} & {*provider.questions[asked:]}
            assert fractions(run) == {"correct": (2, 2), "kind": (2, 2)}
            assert (run.verdict, sorted(answered(ledger))) == ("QUALIFIED", ["1", "2"])
            assert ledger.replay("latest").matches
    assert commits > 4


@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGINT, "abandoned"), (signal.SIGKILL, "unfinished")]
)
def test_a_signal_loses_no_answer(ledger, provider, monkeypatch, how, status):
    monkeypatch.setenv("TEAM_KEY", "made-up")
    stalled, turns = threading.Event(), count()

    def answer(seen):
        if next(turns) == 6:
            stalled.set()
            provider.released.wait()
        return "loans"

    provider.answer = answer
    flags = ["--model", "m", "--endpoint", provider.url, "--api-key-env", "TEAM_KEY"]
    command = command_line("run", suite_folder(), *flags, "--concurrency", 1)
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A shell makes its background jobs deaf to this signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            assert stalled.wait(60)
            fails(4, "RUN_IN_USE", "resume", "latest")
        finally:
            process.send_signal(how)
        said = process.communicate()[1]
    assert ledger.show("latest").status == status
    kept = len(answered(ledger))
    if how == signal.SIGINT:
        assert (process.returncode, kept) == (130, 6)
        assert "evalledger resume" in said
    assert ok("check", "own", *flags, status=1)["status"] == "NOT_QUALIFIED"

    provider.seen.clear()
    assert fractions(ok("resume", "latest", status=1))["correct"] == (3, 10)
    assert len(provider.seen) == 10 - kept < 10
    assert provider.seen[0].headers["authorization"] == "Bearer made-up"
    assert set(Counter(answered(ledger)).values()) == {1}
    ok("verify", "--require", "rederived")
    assert "concluded" in fails(2, "CANNOT_RESUME", "resume", "latest")["message"]


@pytest.fixture
def stopped(ledger, provider, monkeypatch):
    monkeypatch.setenv("EVALLEDGER_TEMPERATURE", "0.5")
    flags = ["--model", "m", "--endpoint", provider.url]
    with disk_failing_after(2):
        fails(4, "STORAGE_UNAVAILABLE", "run", suite_folder(), *flags)
    provider.seen.clear()


@pytest.mark.parametrize(
    "flags",
    [
        ["--model", "other"],
        ["--temperature", 0],
        ["--max-tokens", 5],
        ["--repeat", 2],
        ["--retries", 1],
        ["--provider", "other"],
        ["--expect-model", "other"],
    ],
)
def test_another_identity_is_refused(stopped, provider, flags):
    fails(2, "IDENTITY_CHANGED", "resume", "latest", *flags)
    assert provider.seen == []


def test_another_host_or_a_changed_variable_is_refused(stopped, provider, monkeypatch):
    elsewhere = provider.url.replace("127.0.0.1", "localhost")
    fails(2, "IDENTITY_CHANGED", "resume", "latest", "--endpoint", elsewhere)
    monkeypatch.setenv("EVALLEDGER_TEMPERATURE", "1")
    fails(2, "IDENTITY_CHANGED", "resume", "latest")
    monkeypatch.delenv("EVALLEDGER_TEMPERATURE")
    monkeypatch.setenv("EVALLEDGER_MODEL", "outranked-by-the-flag")
    ok("resume", "latest", status=1)
    assert (provider.seen[0].body["model"], provider.seen[0].body["temperature"]) == ("m", 0.5)


def test_an_edited_suite_file_is_refused_unless_the_pins_are_asked_for(stopped, provider):
    edit(Path("own/suite.toml"), "Answer with", "Reply with")
    fails(2, "IDENTITY_CHANGED", "resume", "latest")
    ok("resume", "latest", "--as-pinned", status=1)
    assert provider.seen[0].body["messages"][0]["content"].startswith("Answer with")


def test_without_the_note_at_home_it_needs_the_endpoint(stopped):
    next(Path("home/live").glob("*.json")).unlink()
    fails(2, "NO_ENDPOINT", "resume", "latest")
    with Provider() as restarted:
        run = ok("resume", "latest", "--endpoint", restarted.url, status=1)
    assert run["counts"]["answered"] == 10


def test_a_voided_run_stays_stopped(stopped):
    ok("void", "latest", "--reason", "wrong model")
    assert "voided" in fails(2, "CANNOT_RESUME", "resume", "latest")["message"]
