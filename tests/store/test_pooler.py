"""A ledger behind PgBouncer in transaction mode, where clients take turns on a few sessions."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from evalledger import Ledger
from support.campaigns import append, appended
from support.cli import ok

pytestmark = pytest.mark.parametrize("database", ["postgres"], indirect=True)
SESSION = """
    SELECT name, setting FROM pg_settings WHERE source = 'session' AND name != 'application_name'
    UNION ALL SELECT name, statement FROM pg_prepared_statements
    UNION ALL SELECT locktype, mode FROM pg_locks WHERE locktype = 'advisory'"""
RUN = ("run", "triage/suite.toml", "--responses", "triage/responses.jsonl", "--model", "m")


def test_commands_work_and_leave_the_session_as_it_was(database, cluster, monkeypatch):
    with cluster.pooler(sessions=1) as port:
        url = cluster.url(database.schema, port=port)
        monkeypatch.setenv("EVALLEDGER_LEDGER", url)
        with psycopg.connect(url.partition("?")[0], autocommit=True) as neighbour:
            before = neighbour.execute(SESSION).fetchall()
            ok("init")
            ok("new", "triage")
            for _ in range(2):
                run = ok(*RUN)
                ok("check", "--id", run["qualification_id"])
            case = Path("triage/cases.csv").read_text().splitlines()[1].partition(",")[0]
            for command in (
                ["runs"],
                ["report", "latest", "--out", "report.html"],
                ["export", "latest", "--out", "bundle.zip"],
                ["erase", "latest", "--case", case, "--reason", "Asked", "--yes"],
                ["key", "rotate"],
                ["backup", "--out", "backup"],
                ["rebuild"],
                ["verify"],
            ):
                ok(*command)
            assert database.execute("SELECT * FROM marks") == []
            assert neighbour.execute(SESSION).fetchall() == before


def test_writers_that_share_sessions_leave_one_log(database, cluster, monkeypatch):
    def write(writer):
        with Ledger() as ledger:
            for number in range(15):
                append(ledger, f"{writer}/{number}")

    with cluster.pooler(sessions=2) as port, ThreadPoolExecutor() as threads:
        monkeypatch.setenv("EVALLEDGER_LEDGER", cluster.url(database.schema, port=port))
        ok("init")
        list(threads.map(write, range(4)))
        assert list(appended().values()) == [1] * 60
        ok("copy", "--to", cluster.url(port=port), "--move")
