"""What `resume` needs and a ledger must not hold, kept in the user's home folder.

live/<run>.json   the run's endpoints, its keys' variables and its files, until it concludes
live/<run>.lock   locked by the process that is writing the run
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from os import PathLike, fspath
from pathlib import Path

from evalledger.domain.documents import digest
from evalledger.domain.errors import LedgerError
from evalledger.domain.model import Model
from evalledger.domain.suites.registry import BUILT_IN
from evalledger.inputs.source import SuiteSource
from evalledger.recording.presence import in_use
from evalledger.store.files import write_file

logger = logging.getLogger("evalledger")


class ResumeState(Model):
    """`suite_digest` covers what the file at `suite` defined, `with_dataset` or without.

    `began_at` is the position at which this machine started or resumed the run.
    """

    settings: dict[str, str | dict[str, str]] = {}
    suite: str | None = None
    suite_digest: str | None = None
    with_dataset: bool = False
    responses: str | None = None
    began_at: int | None = None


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
        """Keeps other processes of this user off the run. `presence` shows the rest.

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
                    raise in_use(self._run_id) from None
            yield

    def remove(self) -> None:
        for path in (self._note, self._lock):
            with suppress(OSError):
                path.unlink()


def definition_digest(source: SuiteSource, with_dataset: bool) -> str:
    dataset = source.dataset if with_dataset else None
    pins = [each.pin for each in (dataset, *source.suite.documents.values()) if each]
    return digest([pin.model_dump() for pin in pins])


def resume_state_of(
    reference: object, source: SuiteSource, responses: object, *, with_dataset: bool
) -> ResumeState:
    """Names the files that a run was started from, where it was."""

    def located(path: object) -> str | None:
        is_file = isinstance(path, str | PathLike) and Path(path).exists()
        return fspath(Path(str(path)).absolute()) if is_file else None

    return ResumeState(
        suite=None if str(reference) in BUILT_IN else located(reference),
        suite_digest=definition_digest(source, with_dataset),
        with_dataset=with_dataset,
        responses=located(responses),
    )
