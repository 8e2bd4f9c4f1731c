"""What `resume` needs and a ledger must not hold, kept in the user's home folder.

live/<run>.json   the run's endpoints, its keys' variables and its files, until it concludes
live/<run>.lock   locked by the process that is writing the run
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from evalledger.domain.errors import LedgerError, UnavailableError
from evalledger.domain.model import Model
from evalledger.store.files import write_file

logger = logging.getLogger("evalledger")


class ResumeState(Model):
    """`suite_digest` covers what the file at `suite` defined, `with_dataset` or without."""

    settings: dict[str, str] = {}
    suite: str | None = None
    suite_digest: str | None = None
    with_dataset: bool = False
    responses: str | None = None


class ResumeFiles:
    def __init__(self, home: Path, run_id: str) -> None:
        self._run_id = run_id
        self._note = home / "live" / f"{run_id}.json"
        self._lock = home / "live" / f"{run_id}.lock"

    def read(self) -> ResumeState:
        try:
            return ResumeState.model_validate_json(self._note.read_bytes())
        except (OSError, ValueError):
            return ResumeState()

    def write(self, state: ResumeState) -> None:
        try:
            write_file(self._note, state.model_dump_json().encode(), private=True)
        except (LedgerError, ValueError):
            logger.warning("The home folder is not writable, so `resume` will need the endpoint.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes of this user off the run. The ledger itself stops the rest.

        SQLite's lock works on every system, and ends with the process however that ends.
        """
        with ExitStack() as stack:
            try:
                for folder in (self._lock.parent.parent, self._lock.parent):
                    folder.mkdir(0o700, parents=True, exist_ok=True)
                lock = sqlite3.connect(self._lock, timeout=0, check_same_thread=False)
                stack.enter_context(closing(lock))
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except (OSError, sqlite3.Error) as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                    raise UnavailableError(
                        "RUN_IN_USE", f"run {self._run_id} is still being written", "Let it finish."
                    ) from None
            yield

    def remove(self) -> None:
        for path in (self._note, self._lock):
            with suppress(OSError):
                path.unlink()
