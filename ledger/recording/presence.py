"""Showing other machines that a run is still being written, though it may be waiting for a call.

A writer that has had nothing to commit for a moment renews a mark in the ledger. Whoever would
resume the run watches for that, so no clocks are compared and no lock outlives a killed process.
"""

import logging
import secrets
import time
from contextlib import suppress

from evalledger.domain import streams
from evalledger.domain.errors import LedgerError, UnavailableError
from evalledger.store.application import LedgerApplication
from evalledger.store.tables import Mark

RENEWAL_SECONDS = 1.0
_RENEWALS_AWAITED = 4

logger = logging.getLogger("evalledger")


def show_presence(app: LedgerApplication, run_id: str, *, is_over: bool = False) -> None:
    """It is a courtesy, so a database that refuses it stops nothing."""
    with suppress(LedgerError), app.recorder.writing() as tables:
        for mark in tables.marks():
            if (mark.kind, mark.place) == ("writing", run_id):
                tables.drop_mark(mark)
        if not is_over:
            tables.add_mark(Mark("writing", secrets.randbits(52), run_id))


def in_use(run_id: str) -> UnavailableError:
    return UnavailableError("RUN_IN_USE", f"run {run_id} is still being written", "Let it finish.")


def require_no_writer(app: LedgerApplication, run_id: str) -> None:
    def signs() -> object:
        with app.snapshot() as snapshot:
            marks = [mark for mark in snapshot.tables.marks() if mark.place == run_id]
            return marks, snapshot.head(streams.run_stream(run_id))

    before = signs()
    logger.warning("Run %s began elsewhere. Watching that nobody is still writing it.", run_id)
    for _ in range(4 * _RENEWALS_AWAITED):
        time.sleep(RENEWAL_SECONDS / 4)
        if signs() != before:
            raise in_use(run_id)
