"""SQLite's write-ahead log is checkpointed only while no writer can start it afresh."""

import sqlite3
from contextlib import closing
from pathlib import Path

from evalledger import Ledger
from evalledger.domain.entries import Draft
from evalledger.domain.events import CallStarted
from evalledger.store import sqlite_connections
from evalledger.store.tables import Mark

FILE = Path(".evalledger/ledger.sqlite")


def can_write():
    with closing(sqlite3.connect(FILE, timeout=0)) as rival:
        try:
            rival.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return False
        return True


def test_every_checkpoint_keeps_writers_out_and_the_log_stays_short(monkeypatch):
    connect, writable, sizes = sqlite_connections.connect, [], []

    def watched(*arguments):
        connection = connect(*arguments)
        assert connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        connection.set_trace_callback(
            lambda sql: "wal_checkpoint" in sql and writable.append(can_write())
        )
        return connection

    monkeypatch.setattr(sqlite_connections, "connect", watched)
    with Ledger.create() as ledger:
        for _ in range(20):
            with ledger._app.commit() as commit:
                commit.add([Draft("run/a", CallStarted(case="c"), b'"%b"' % (b"x" * 2**20))])
            sizes.append(Path(f"{FILE}-wal").stat().st_size)
        routine = len(writable)
        with ledger._app.recorder.writing() as tables:
            tables.add_mark(Mark("erased", 1))
        ledger._app.recorder.purge()
    assert len(writable) > routine > 2
    assert not any(writable)
    assert max(sizes) < 6 * 2**20
