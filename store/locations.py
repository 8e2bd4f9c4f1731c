"""Which recorder serves the place that a user names. Each is imported only when it is needed."""

import re
from importlib.util import find_spec
from pathlib import Path

from evalledger.domain.errors import UnavailableError
from evalledger.store.errors import bad_location
from evalledger.store.recorder import LedgerRecorder

_POSTGRES = ("postgresql://", "postgres://")
# Taken for a folder's name, a mistyped URL would be printed, and `init` would create it.
_MEANT_FOR_A_DATABASE = re.compile(r"://|postgres(?:ql)?:|:[^/\\]*@|password\s*=", re.IGNORECASE)


def open_recorder(location: str) -> LedgerRecorder:
    """Touches nothing until a transaction begins. `location` on the result is safe to show."""
    if location.startswith(_POSTGRES):
        if not (find_spec("psycopg") and find_spec("psycopg_pool")):
            raise UnavailableError(
                "MISSING_EXTRA",
                "a ledger on PostgreSQL needs psycopg, which is not installed",
                "Install evalledger with its `postgres` extra.",
            )
        from evalledger.store.postgres import PostgresLedgerRecorder

        return PostgresLedgerRecorder(location)
    if not location or _MEANT_FOR_A_DATABASE.search(location):
        raise bad_location("the ledger is neither a folder nor a postgresql:// URL")
    from evalledger.store.sqlite import SQLiteLedgerRecorder

    return SQLiteLedgerRecorder(Path(location))
