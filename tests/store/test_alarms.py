"""Of all that a database can refuse, only what shows the evidence to be wrong is damage."""

import sqlite3
from contextlib import closing

import pytest

from evalledger import Ledger, UnavailableError
from support.cli import fails, ok

ROTATE = ("key", "rotate")


@pytest.mark.parametrize(
    "change",
    [
        "DROP TABLE stored_events",
        "DROP TABLE contents",
        "ALTER TABLE stored_events RENAME COLUMN state TO other",
    ],
)
def test_lost_evidence_is_damage(database, change):
    ok("init")
    database.tamper(change)
    fails(3, "DATABASE_DAMAGED", "verify")


def test_lost_housekeeping_is_not_damage(database):
    ok("init")
    database.execute("DROP TABLE marks")
    fails(4, "STORAGE_UNAVAILABLE", *ROTATE)
    ok("verify")


@pytest.mark.parametrize(
    ("database", "rule"),
    [
        ("postgres", "ALTER TABLE stored_events ADD CHECK (notification_id < 2)"),
        ("postgres", "ALTER TABLE stored_events ADD CHECK (1 / (notification_id - 2) < 9)"),
        (
            "sqlite",
            "CREATE TRIGGER frozen BEFORE INSERT ON stored_events"
            " BEGIN SELECT RAISE(ABORT, 'frozen'); END",
        ),
    ],
    indirect=["database"],
)
def test_an_administrators_rule_is_not_damage(database, rule):
    ok("init")
    database.execute(rule)
    fails(4, "STORAGE_UNAVAILABLE", *ROTATE)
    ok("verify")


@pytest.mark.parametrize("sql", ["SELECT unknown()", "SELECT * FROM unknown", "SELEC"])
def test_a_refused_statement_is_not_damage(database, sql):
    with Ledger.create() as ledger, pytest.raises(UnavailableError), ledger._app.snapshot() as now:
        now.tables.query(sql)


def test_another_programs_database_is_no_ledger():
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE theirs (value)")
    fails(2, "NO_LEDGER", "verify", "--ledger", "other.db")
