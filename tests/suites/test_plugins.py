import sys
from pathlib import Path

import pytest

from evalledger.domain.suites.checks.findings import LOADED
from support.cli import fails, ok
from support.shared import write_lines
from support.suites import answers, fractions

MODULE = """
from evalledger import Finding

def short(output, case, options):
    return Finding(len(output) <= options["most"], score=1 / len(output))

def brevity():
    return {
        "name": "brevity",
        "dataset": {"cases": [{}, {}]},
        "check": [{"name": "short", "kind": "plugin", "plugin": "short", "options": {"most": 3}}],
        "threshold": [{"metric": "short", "min": 0.5}],
    }
"""
ENTRY_POINTS = """
[evalledger.checks]
short = acme_evals:short
[evalledger.suites]
brevity = acme_evals:brevity
"""
RUN = ["run", "brevity", "--responses", "responses.jsonl", "--model", "m"]


def install(version):
    folder = Path("site/acme_evals.dist-info")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "METADATA").write_text(f"Name: acme-evals\nVersion: {version}\n")
    (folder / "entry_points.txt").write_text(ENTRY_POINTS)
    Path("site/acme_evals.py").write_text(MODULE)


def start_another_process():
    LOADED.clear()
    sys.modules.pop("acme_evals", None)


@pytest.fixture(autouse=True)
def plugin(ledger, monkeypatch):
    install("1.0")
    monkeypatch.syspath_prepend(Path("site").absolute())
    write_lines(Path("responses.jsonl"), answers("abc", "abcd"))
    yield
    start_another_process()


def test_a_record_never_causes_an_import(monkeypatch):
    run = ok(*RUN)
    assert fractions(run) == {"short": (1, 2), "short.mean": (None, None)}
    assert run["identity"]["plugins"] == dict.fromkeys(["brevity", "short"], "acme-evals==1.0")
    ok("export", "latest", "--with-content", "--out", "run.zip")
    start_another_process()
    assert ok("replay", "latest")["level"] == "recomputed"
    assert ok("verify", "run.zip")["runs"][0]["level"] == "recomputed"
    assert "brevity" in [each["name"] for each in ok("suites")["suites"]]
    assert "acme_evals" not in sys.modules

    monkeypatch.setenv("EVALLEDGER_PLUGINS", "short")
    assert ok("replay", "latest")["level"] == "rederived"
    start_another_process()
    assert ok("verify", "run.zip")["runs"][0]["level"] == "rederived"


def test_another_version_is_another_identity_and_does_not_replay_the_first(monkeypatch):
    ok(*RUN)
    start_another_process()
    install("2.0")
    monkeypatch.setenv("EVALLEDGER_PLUGINS", "short")
    assert ok("replay", "latest")["level"] == "recomputed"
    assert ok("check", "brevity", "--model", "m", status=1)["status"] == "IDENTITY_MISMATCH"


def test_a_plugin_that_fails_or_is_absent_writes_nothing(ledger, monkeypatch):
    write_lines(Path("responses.jsonl"), answers("abc", ""))
    assert "ZeroDivisionError" in fails(2, "PLUGIN_FAILED", *RUN)["message"]
    monkeypatch.setenv("EVALLEDGER_PLUGINS", "long")
    assert "short" in fails(2, "UNKNOWN_PLUGIN", *RUN)["hint"]
    assert ledger.runs() == []
