"""Long work gives the same answers on two cores as on one, and a lost worker writes nothing."""

import os
import pickle
import re
import resource
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing
from multiprocessing.connection import wait
from pathlib import Path
from zipfile import ZipFile

import orjson
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from evalledger import InputError, Ledger, cores
from evalledger.domain.documents import canonical, format_content
from evalledger.domain.pins import Row
from evalledger.domain.redaction import Redactor
from evalledger.domain.suites.checks.kinds.text import Equals
from evalledger.domain.trials import Answer
from evalledger.files.text import json_lines_in
from evalledger.inputs import answers
from evalledger.projections.pages import Page
from evalledger.projections.run import all_runs
from support.campaigns import fork
from support.cli import ask, fails, ok
from support.shared import ROOT
from support.suites import edit, fractions, long_run

two_cores = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="no worker is used here"
)


def alone(test):
    """Run `test` in a process with no other thread, as a worker needs."""
    (process := fork(test)).join()
    assert process.exitcode == 0


def while_judging(action):
    honest = Equals.apply
    Equals.apply = lambda *arguments: action() or honest(*arguments)


@two_cores
def test_two_cores_give_what_one_gives(ledger, monkeypatch):
    ledger.close()

    def shared():
        while_judging(lambda: Path(f"worker-{os.getpid()}").touch())
        ok(*long_run(), "--label", "two")
        assert ok("replay", "two")["level"] == "rederived"
        workers = {path.name for path in Path().glob("worker-*")}
        assert len(workers) == 2
        assert f"worker-{os.getpid()}" not in workers

    alone(shared)
    arguments = long_run()
    monkeypatch.setattr(cores, "FEWEST_TRIALS", 10**9)
    one, two = ok(*arguments, "--cases"), ok("show", "two", "--cases")
    assert fractions(two) == fractions(one) == {"correct": (900, 1000)}
    assert (two["cases"], two["qualification_id"]) == (one["cases"], one["qualification_id"])
    assert ok("replay", "two")["matches"]


@two_cores
def test_a_worker_gives_each_run_its_own_lines_in_a_report(ledger, monkeypatch):
    for label in ("first", "second", "third"):
        ok(*long_run(), "--label", label)
    ok("review", "second", "--case", "7", "--item", "0", "--label", "UNSUPPORTED")
    ledger.close()

    def report(name):
        for suffix in ("csv", "html"):
            ok("report", "--all", "--with-content", "--out", f"{name}.{suffix}")

    def shared():
        while_judging(lambda: Path(f"worker-{os.getpid()}").touch())
        report("two")
        assert not Path(f"worker-{os.getpid()}").exists()

    alone(shared)
    monkeypatch.setattr(cores, "FEWEST_TRIALS", 10**9)
    report("one")
    assert Path("one.csv").read_bytes().count(b"rederived") == 3000
    for suffix in ("csv", "html"):
        assert Path(f"two.{suffix}").read_bytes() == Path(f"one.{suffix}").read_bytes()


@pytest.mark.parametrize("kept", ["1", "2"])
def test_a_page_of_trials_reaches_a_worker_unchanged(kept):
    def listed(value):
        return list(map(listed, value)) if isinstance(value, list | tuple) else value

    Path("kept").mkdir()
    shutil.copyfile(ROOT / "tests/formats" / kept / "ledger.sqlite", "kept/ledger.sqlite")
    with Ledger("kept") as ledger, ledger._app.snapshot(need_trust=False) as snapshot:
        trials = [trial for run in all_runs(snapshot) for trial in run.trials()]
    page = Page((trial, Row("1", b"{}", "2"), None, "a gap") for trial in trials)
    assert any(trial.trial.trust for trial in trials)
    assert listed(pickle.loads(pickle.dumps(page))) == listed(page)


@two_cores
def test_a_worker_finds_a_wrong_result(ledger, monkeypatch):
    with monkeypatch.context() as dishonest:
        dishonest.setattr(Equals, "_same", lambda *arguments: True)
        ok(*long_run(wrong=1))
        ok("export", "latest", "--with-content", "--out", "signed.zip")

    def verify():
        assert "1: results" in fails(3, "REPLAY_DIFFERS", "verify", "signed.zip")["message"]

    alone(verify)


@two_cores
@pytest.mark.parametrize(
    ("action", "status", "code"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), 4, "WORKER_LOST"),
        (lambda: canonical(float("nan")), 2, "NOT_CANONICAL"),
    ],
    ids=["killed", "refused"],
)
def test_a_worker_that_stops_gives_no_answer_and_writes_nothing(ledger, action, status, code):
    ok(*long_run())
    before = ok("checkpoint")

    def stopped():
        while_judging(action)
        edit(Path("long-cases.jsonl"), '"q1"', '"another"')
        fails(status, code, "run", "long.toml", "--responses", "long.jsonl", "--model", "m")
        fails(*((4, code) if status == 4 else (3, "IMPOSSIBLE_RUN")), "replay", "latest")

    alone(stopped)
    assert ok("checkpoint") == before


@two_cores
def test_a_worker_audits_as_this_process_does(ledger):
    ok(*long_run())
    with closing(sqlite3.connect(Path(ledger.location, "ledger.sqlite"))) as database, database:
        database.execute("DELETE FROM contents WHERE notification_id = 700")
    ledger.close()
    found = ask("verify")
    assert [(each["code"], each["index"]) for each in found.data["problems"]] == [
        ("CONTENT_MISSING", 699)
    ]

    def shared():
        cores.FEWEST_TRIALS = 0
        assert ask("verify") == found

    alone(shared)


def _with_a_worker(test):
    def shared():
        cores.FEWEST_TRIALS = 0
        test()

    alone(shared)


@two_cores
@pytest.mark.parametrize(
    ("folder", "change"),
    [
        ("events/run", lambda text: text.replace(b'"passed":false', b'"passed":true ', 1)),
        ("events/pin", lambda text: text[:-1]),
        ("content/run", lambda text: text.replace(b'"no"', b'"ok"', 1)),
        ("content/run", lambda text: b""),
        ("report", lambda text: text + b" "),
    ],
)
def test_a_worker_finds_a_changed_member_of_a_bundle(ledger, folder, change):
    ok(*long_run())
    ledger.close()
    _with_a_worker(lambda: ok("export", "latest", "--with-content", "--out", "good.zip"))
    with ZipFile("good.zip") as good, ZipFile("bad.zip", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, (change if name.startswith(folder) else bytes)(good.read(name)))

    def verify():
        assert ok("verify", "good.zip")["runs"][0]["level"] == "rederived"
        assert folder in fails(3, "MEMBER_CHANGED", "verify", "bad.zip")["message"]

    _with_a_worker(verify)


@two_cores
def test_a_worker_that_cannot_write_leaves_no_bundle(ledger):
    ok(*long_run())
    ledger.close()

    def export():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        problem = fails(4, "WRITE_FAILED", "export", "latest", "--out", "b.zip")
        assert "b.zip" in problem["message"]

    alone(export)
    assert not Path("b.zip").exists()


@two_cores
@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("{", "BAD_JSON"),
        ('{"case": 5}', "BAD_RESPONSE"),
        ('{"case": 5, "output": 1}', "DUPLICATE_CASE"),
    ],
)
def test_a_worker_names_the_line_of_a_bad_response(ledger, line, code):
    arguments = long_run()
    with Path("long.jsonl").open("a") as file:
        print(line, "a later fault", sep="\n", file=file)
    ledger.close()

    def run():
        assert "line 1001" in fails(2, code, *arguments)["message"]

    _with_a_worker(run)
    assert ok("runs") == {"runs": []}


@two_cores
def test_a_bad_case_that_is_met_late_is_named_and_nothing_is_written(ledger):
    arguments, before = long_run(), ok("checkpoint")
    edit(Path("long.toml"), '"yes"', '"{{ question }}"')
    edit(Path("long-cases.jsonl"), '"question": "q999"', '"other": "q999"')

    def run():
        message = fails(2, "MISSING_FIELD", *arguments)["message"]
        assert re.match(r"long\S+: case 999: check correct", message)

    run()
    ledger.close()
    alone(run)
    assert ok("checkpoint") == before


@two_cores
def test_a_worker_ends_when_its_parent_is_killed(tmp_path):
    def endless():
        (tmp_path / "pid").write_text(str(os.getpid()))
        (tmp_path / "pid").rename(tmp_path / "worker")
        while True:
            yield bytes(2**16)

    def parent():
        with cores.ahead(endless(), cores.FEWEST_TRIALS):
            time.sleep(600)

    process = fork(parent)
    while not (tmp_path / "worker").exists():
        time.sleep(0.01)
    process.kill()
    # Its end of this pipe is shared with the worker, so this waits for both.
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    assert wait([process.sentinel], 60)


def test_long_answers_come_back_from_the_spool(monkeypatch):
    monkeypatch.setattr(answers, "_MOST_BYTES_IN_MEMORY", 3000)
    outputs, held = ["short", "é" * 2000, {"a": [1]}, "\ud800" * 5000], answers.Answers()
    for number, output in enumerate(outputs):
        held.add(("case", number), answers.pack([Answer(error="TIMEOUT"), Answer(output)]))
    assert [held["case", n][1].output for n in (3, 0, 2, 1)] == [outputs[n] for n in (3, 0, 2, 1)]


_KEYS = st.text(st.characters(max_codepoint=127)) | st.text("a\uffee\U0001f600")
_ATOMS = st.none() | st.booleans() | st.text() | st.integers(1 - 2**53, 2**53 - 1)


@given(
    st.recursive(
        _ATOMS | st.sampled_from([1.0, 1e21, 1e-7]),
        lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner),
        max_leaves=8,
    )
)
def test_the_quick_way_to_the_canonical_form_gives_the_same_bytes(document):
    assert canonical(document) == rfc8785.dumps(document)


@pytest.mark.parametrize("document", [{"n": [2**53]}, [-(2**53)], {"a": {1: "b"}}])
def test_the_quick_way_takes_nothing_that_has_no_canonical_form(document):
    with pytest.raises(InputError, match="RFC 8785"):
        canonical(document)


def test_a_row_with_a_lone_surrogate_is_refused():
    with pytest.raises(InputError, match="RFC 8785"):
        canonical({"id": "\ud800"})


_PIECES = [
    "sk-",
    "a1B2c3D4e5F6g7H8",
    "PassWord",
    "Authorization",
    "=",
    '"',
    "\\",
    "held\n",
    "/srv/é",
    "/home/me",
    "C:\\Users\\me",
]
_TEXT = st.lists(st.sampled_from(_PIECES), max_size=4).map("".join)


@given(st.dictionaries(_TEXT, _TEXT, max_size=3))
def test_the_quick_look_for_secrets_misses_none(row):
    redactor = Redactor(['held\n"', "held\n\\"], ["/srv/é"])
    assert redactor.may_change(canonical(row)) or redactor.redact(row) == row
    for each in (redactor, redactor.with_any_home()):
        kept = each.redact(row)
        assert each.content_of(row) == (format_content(kept), kept != row)


@given(st.lists(st.text()), st.integers(1, 9), st.sampled_from(["\n", "\n\n", "\r\n", "\r"]))
def test_lines_are_the_same_however_they_end_and_are_cut(values, size, ending):
    text = ending.join(orjson.dumps(each).decode() for each in values)
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    assert [value for _, value in json_lines_in(pieces, Path("f"))] == values
