"""PostgreSQL dropping the connection around a commit, or restarting under its writers."""

import random
import time
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from evalledger import Ledger, UnavailableError
from evalledger.store import postgres_server
from support.campaigns import Journal, append, appended, fork, size
from support.cli import ask, fails, ok
from support.migration import run_arguments
from support.proxy import COMMIT, Proxy

pytestmark = pytest.mark.parametrize("database", ["postgres"], indirect=True)


@pytest.fixture
def proxy(database, cluster):
    with closing(Proxy(cluster.port)) as relay:
        relay.url = cluster.url(database.schema, port=relay.port) + "&sslmode=disable"
        yield relay


@pytest.mark.parametrize("how", ["lost", "unanswered", "late"])
def test_a_cut_at_each_message_of_a_run(proxy, tmp_path, tally, how):
    ok("init")
    arguments = [*run_arguments(tmp_path), "--ledger", proxy.url]
    acknowledged = [ok(*arguments)["run_id"]]
    proxy.cut(None, None)
    acknowledged.append(ok(*arguments)["run_id"])
    for cue in size(quick=[COMMIT], full=[COMMIT, *range(1, proxy.messages + 1)]):
        proxy.cut(cue, how)
        answer = ask(*arguments)
        if answer.status == 0:
            acknowledged.append(answer.data["run_id"])
        else:
            assert (answer.status, answer.error["code"]) == (4, "STORAGE_UNAVAILABLE")
        if cue == COMMIT:
            assert proxy.has_cut
            assert (answer.status == 0) == (how != "lost")
        assert [run["run_id"] for run in ok("runs")["runs"]] == acknowledged
        if proxy.has_cut:
            tally["not recorded" if answer.status else "recorded once"] += 1
    ok("verify")


@pytest.mark.parametrize("command", [["init"], ["copy", "--ledger", "old"]], ids=lambda c: c[0])
def test_a_new_ledger_whose_commit_goes_unanswered(proxy, command):
    ok("init", "--ledger", "old")
    proxy.cut(COMMIT, "unanswered")
    ok(*command, "--to" if command[0] == "copy" else "--ledger", proxy.url)
    assert proxy.has_cut
    ok("verify")


def test_a_commit_that_cannot_be_looked_up_is_in_doubt(proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(postgres_server, "RECONNECT_SECONDS", 0)
    ok("init")
    proxy.cut(COMMIT, "unanswered", for_good=True)
    answer = ask(*run_arguments(tmp_path), "--ledger", proxy.url)
    assert (answer.status, answer.error["code"]) == (4, "COMMIT_IN_DOUBT")
    assert len(ok("runs")["runs"]) == 1


def test_a_move_in_doubt_leaves_the_source_open(proxy, monkeypatch):
    monkeypatch.setattr(postgres_server, "RECONNECT_SECONDS", 0)
    ok("init", "--ledger", "old")
    proxy.cut(COMMIT, "lost", for_good=True)
    fails(4, "COMMIT_IN_DOUBT", "copy", "--ledger", "old", "--to", proxy.url, "--move")
    ok("key", "rotate", "--ledger", "old")


def test_restarts_and_crashes_under_writers(database, cluster, tally):
    def write(writer):
        with Ledger() as ledger:
            for number in count():
                try:
                    append(ledger, name := f"{writer}/{number}")
                except UnavailableError as error:
                    errors.add(error.code)
                else:
                    acknowledged.add([writer, name])
                if Path("done").exists():
                    return

    def wait_for_every_writer():
        seen = len(acknowledged.read())
        while len({writer for writer, _ in acknowledged.read()[seen:]}) < len(writers):
            assert all(process.is_alive() for process in writers)
            time.sleep(0.02)

    ok("init")
    acknowledged, errors, chance = Journal("acknowledged"), Journal("errors"), random.Random(0)
    writers = [fork(write, number) for number in range(size(quick=2, full=4))]
    try:
        for mode in size(quick=["immediate"], full=["immediate", "fast"] * 10):
            wait_for_every_writer()
            time.sleep(chance.uniform(0, 0.05))
            cluster.restart(mode)
            tally[f"{mode} restarts"] += 1
        wait_for_every_writer()
    finally:
        Path("done").touch()
        for process in writers:
            process.join()
    assert set(errors.read()) <= {"STORAGE_UNAVAILABLE"}
    assert appended() == Counter(name for _, name in acknowledged.read())
    tally.update(acknowledged=len(acknowledged.read()), refused=len(errors.read()))
