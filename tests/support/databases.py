"""A ledger's database as someone with full access to it sees it, whichever kind it is."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path


class SQLite:
    Error = sqlite3.Error

    def __init__(self, folder):
        self.location = str(folder)
        self.file = Path(folder, "ledger.sqlite")

    def execute(self, sql, *parameters):
        with closing(sqlite3.connect(self.file, isolation_level=None)) as connection:
            return connection.execute(sql, parameters).fetchall()

    def tamper(self, sql, *parameters):
        for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'"):
            self.execute(f"DROP TRIGGER {name}")
        self.execute(sql, *parameters)

    def wait_until_idle(self):
        """Nothing outlives a process."""

    def destroy(self):
        self.file.parent.rename(self.file.parent.with_name(f"lost-{self.file.stat().st_ino}"))

    def stored_bytes(self):
        """All that the ledger's files hold."""
        return b"".join(path.read_bytes() for path in self.file.parent.rglob("*") if path.is_file())


class Postgres:
    def __init__(self, cluster):
        from psycopg import Error

        self.Error = Error
        self.cluster = cluster
        self.schema = cluster.new_name()
        self.location = cluster.url(self.schema)

    def execute(self, sql, *parameters, first="RESET session_replication_role"):
        with self.cluster.connect(self.schema) as connection:
            connection.execute(first)
            cursor = connection.execute(sql.replace("?", "%s"), parameters or None)
            return cursor.fetchall() if cursor.description else []

    def tamper(self, sql, *parameters):
        self.execute(sql, *parameters, first="SET session_replication_role = replica")

    def wait_until_idle(self):
        """The server goes on with a dead client's last statement, which may be its commit."""
        while self.execute("SELECT 1 FROM pg_stat_activity WHERE application_name = 'evalledger'"):
            time.sleep(0.01)

    def destroy(self):
        self.execute(f"DROP SCHEMA {self.schema} CASCADE")

    def stored_bytes(self):
        """All that the files of the ledger's tables hold, once the server has written them."""
        rows = self.execute(
            "SELECT pg_relation_filepath(t.oid) FROM pg_class c JOIN pg_class t"
            " ON t.oid IN (c.oid, c.reltoastrelid) WHERE c.relnamespace = ?::regnamespace",
            self.schema,
            first="CHECKPOINT",
        )
        return b"".join((self.cluster.data / path).read_bytes() for (path,) in rows)
