"""What a ledger does on either database."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from eventsourcing.persistence import IntegrityError

from evalledger import EvidenceError, Ledger, UnavailableError
from evalledger.domain import streams
from evalledger.domain.entries import Draft
from evalledger.domain.events import CallStarted
from evalledger.store.mapper import Placed
from support.cli import fails, ok
from support.logs import write_quiz
from support.migration import ABSTENTION, WRONG, answer, dataset, responses, run_arguments
from support.provider import Provider
from support.shared import write_json, write_lines
from support.suites import yes_suite


def calls(count, stream="run/a"):
    return [Draft(stream, CallStarted(case=f"case-{n}"), b'"text"') for n in range(count)]


@pytest.fixture
def app(database):
    with Ledger.create() as ledger:
        yield ledger._app


def test_appends_go_through_the_eventsourcing_application(app, monkeypatch):
    saved, first = [], Placed("run/a", 1, CallStarted(case="first"))
    monkeypatch.setattr(app, "notify", saved.extend)
    app.save(first)
    with app.commit() as commit:
        commit.add(calls(2))
    for position in (3, 5):
        with pytest.raises(IntegrityError):
            app.save(first._replace(originator_version=position))
    assert [each.event.case for each in saved] == ["first", "case-0", "case-1"]
    assert list(app.events.get("run/a")) == [each._replace(content=None) for each in saved]
    newest = app.events.get("run/a", gt=1, lte=3, desc=True, limit=1)
    assert [each.originator_version for each in newest] == [3]
    assert app.recorder.max_notification_id() == ok("verify")["events"] == 4


def test_a_row_cannot_name_a_class_to_import(app, database):
    database.tamper("UPDATE stored_events SET topic = 'os:system'")
    with pytest.raises(UnavailableError, match="unknown to this evalledger"):
        list(app.events.get(streams.LEDGER))


def test_reading_creates_no_ledger(database):
    fails(2, "NO_LEDGER", "runs")
    fails(2, "NO_LEDGER", "verify")
    ok("init")
    fails(2, "LEDGER_EXISTS", "init")


def test_every_command_works(database, tmp_path):
    key = ok("init")["verifier_key"]
    ok("pin", write_json(tmp_path / "pager.json", dataset()))
    good = ok(*run_arguments(tmp_path), "--label", "good")
    bad = ok(*run_arguments(tmp_path, responses(node=WRONG), "pager-2"), status=1)
    ok("import", write_quiz())
    assert len(ok("runs")["runs"]) == 3
    assert ok("show", "good") == good
    assert ok("pins")["pins"]
    assert ok("identity", "good")["qualification_id"] == good["qualification_id"]
    assert ok("replay", "--all")["matches"]
    assert ok("diff", "good", bad["run_id"])["changes"]
    ok("rescore", "good", "--suite", "migration-v1", "--record")
    labels = [{"case": "act/node", "item": 0, "label": "SUPPORTED"}]
    reviewed = ok("review", "good", "--file", write_lines(tmp_path / "labels.jsonl", labels))
    assert sum(reviewed["confusion"].values()) == 1
    assert ok("check", "--id", good["qualification_id"])["status"] == good["verdict"]
    ok("sign-off", "good", "--signer", "qa@example.com")
    ok("checkpoint", "--out", "kept")
    ok("prove", 5, "--out", "proof", "--entry-out", "entry")
    ok("key", "rotate")
    ok("void", bad["run_id"], "--reason", "A slip")
    assert ok("revoke", "pager@1.0.0", "--reason", "Withdrawn")["affected_runs"]
    assert ok("erase", "good", "--case", "act/node", "--reason", "Asked", "--yes")["pieces"]
    ok("export", "--all", "--with-content", "--out", "all.zip")
    verified = ok("verify", "--key", key, "--checkpoint", "kept")
    assert verified["events"] == len(ok("log")["events"])
    assert ok("verify", "all.zip", "--key", key)["events"] == verified["events"]


def test_a_live_run_is_interrupted_resumed_and_reported(database):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    ok("init")
    with Provider() as provider, Ledger() as ledger:
        options = {"endpoint": provider.url, "concurrency": 1}
        with pytest.raises(KeyboardInterrupt):
            ledger.run(yes_suite(6), model="m", progress=interrupt, **options)
        assert ok("show", "latest")["status"] == "abandoned"
        assert ok("resume", "latest", "--endpoint", provider.url)["counts"]["judged"] == 6
    assert ok("replay", "latest")["level"] == "rederived"
    ok("report", "--all", "--format", "html", "--out", "report.html")
    ok("doctor")


def test_any_output_is_kept_and_replays(database, tmp_path):
    odd = "\x00 \ud83d '; --\\ \U0001f600"
    ok("init")
    outputs = responses(node=answer(f"Drop {odd} it."), python=odd, generic=ABSTENTION)
    ok(*run_arguments(tmp_path, outputs), status=1)
    replayed = ok("replay", "latest")
    assert (replayed["matches"], replayed["evidence"]["rederived"]) == (True, 7)
    fails(2, "UNKNOWN_RUN", "show", odd)


@pytest.mark.parametrize("count", [1, 7, 8, 513])
def test_a_commit_reads_what_it_added_and_is_all_or_nothing(app, count):
    with pytest.raises(ZeroDivisionError), app.commit() as commit:
        commit.add(calls(count))
        assert len(list(commit.read("run/a"))) == count
        raise ZeroDivisionError
    with app.commit() as commit:
        commit.add(calls(count))
    with app.inspection() as (snapshot, events, problems):
        assert (events, problems) == (count + 1, [])
        assert snapshot.last("run/a").content() == "text"
    assert [each.id for each in app.notification_log.select(1, 3)] == [1, 2, 3][: count + 1]


def test_a_commit_lists_the_streams_that_it_started(app, tmp_path):
    ok(*run_arguments(tmp_path))
    with app.commit() as commit:
        (stream,) = commit.streams(streams.RUNS)
        commit.add([Draft("run/b", commit.first(stream).event())])
        assert commit.streams(streams.RUNS) == [stream, "run/b"]


def test_a_reader_sees_one_state_and_holds_up_no_writer(app):
    with app.snapshot() as snapshot:
        with app.commit() as commit:
            commit.add(calls(20))
        assert snapshot.inspect() == (1, [])


def test_a_busy_writer_notices_a_rollback_that_its_home_has_not_seen(app, database):
    with app.commit(routine=True) as commit:
        commit.add(calls(1))
    saved = app.recall().notes.popitem()[1]
    with app.commit(routine=True) as commit:
        commit.add(calls(1))
    database.tamper("DELETE FROM stored_events WHERE notification_id = 3")
    database.tamper("DELETE FROM contents WHERE notification_id = 3")
    database.execute("UPDATE ledger_head SET checkpoint = ?", saved)
    with pytest.raises(EvidenceError, match="had 3"), app.commit(routine=True):
        pass


def test_threads_share_one_application(app):
    def write(number):
        for _ in range(10):
            with app.commit(routine=True) as commit:
                commit.add(calls(1, f"run/{number % 2}"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert ok("verify")["events"] == 41


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE stored_events SET topic = 'x'",
        "DELETE FROM stored_events",
        "UPDATE contents SET salted = salted",
        "DELETE FROM tree_nodes",
    ],
)
def test_the_database_refuses_an_accident(app, database, sql):
    with app.commit() as commit:
        commit.add(calls(20))
    with pytest.raises(database.Error, match="append-only"):
        database.execute(sql)


TAMPERING = {
    "EVENT_CHANGED": "UPDATE stored_events SET state = hash WHERE notification_id = 9",
    "MISSING_EVENT": "DELETE FROM stored_events WHERE notification_id = 41",
    "BROKEN_CHAIN": "UPDATE stored_events SET topic = 'Other.v1' WHERE notification_id = 9",
    "CONTENT_CHANGED": "UPDATE contents SET salted = (SELECT checkpoint FROM ledger_head)",
    "CONTENT_MISSING": "DELETE FROM contents WHERE notification_id = 9",
    "STRAY_CONTENT": "INSERT INTO contents SELECT 99, checkpoint FROM ledger_head",
    "TREE_CHANGED": "DELETE FROM tree_nodes WHERE level = 4 AND number = 1",
    "BAD_CHECKPOINT": "UPDATE ledger_head SET checkpoint = substr(checkpoint, 1, 30)",
    "DATABASE_DAMAGED": "DROP TABLE contents",
}


@pytest.mark.parametrize("code", TAMPERING)
def test_tampering_is_found(app, database, code):
    with app.commit() as commit:
        commit.add(calls(40))
    database.tamper(TAMPERING[code])
    fails(3, code, "verify")


def test_a_newer_format_is_refused(app, database):
    database.execute("UPDATE ledger_head SET format = 99")
    fails(4, "NEWER_FORMAT", "verify")
    fails(4, "NEWER_FORMAT", "key", "rotate")
