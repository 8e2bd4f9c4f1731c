"""Group commits for a run that is recorded as it happens.

One thread owns the writer. Whatever arrives while it waits for the disk goes into its next commit,
so many callers share one signature and one sync.
"""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Literal

from evalledger.domain.entries import Draft
from evalledger.domain.errors import LedgerError, UnavailableError
from evalledger.domain.events import RunAbandoned
from evalledger.projections.summary import Summary
from evalledger.recording import presence
from evalledger.recording.writer import RunWriter
from evalledger.store.application import LedgerApplication

# Called on the journal's thread, so that judging never holds up a call in flight.
Piece = Callable[[], Iterable[Draft]]


class Journal:
    """After a piece or a commit has failed, every later piece fails with the same error."""

    def __init__(self, app: LedgerApplication, writer: RunWriter, linger: float = 0) -> None:
        """With `linger`, a commit waits that many seconds for more pieces to join it."""
        self.run_id = writer.run_id
        self._app = app
        self._linger = linger
        self._writer = writer
        self._queue: SimpleQueue[tuple[Piece, Future[None]] | None] = SimpleQueue()
        self._failure: BaseException | None = None
        self._closing = threading.Lock()
        self._is_closed = self._has_shown_presence = False
        self._thread = threading.Thread(target=self._work, name="evalledger-journal", daemon=True)
        self._thread.start()

    def write(self, piece: Piece) -> Future[None]:
        """Done once the piece's events are durable, all together. It cannot be cancelled."""
        done = Future[None]()
        done.set_running_or_notify_cancel()
        with self._closing:
            if self._is_closed:
                raise UnavailableError("RUN_ENDED", f"run {self.run_id} has ended")
            self._queue.put((piece, done))
        return done

    def _next(self) -> tuple[Piece, Future[None]] | None:
        while True:
            try:
                return self._queue.get(timeout=presence.RENEWAL_SECONDS)
            except Empty:
                self._has_shown_presence = True
                presence.show_presence(self._app, self.run_id)

    def _work(self) -> None:
        is_open = True
        while is_open:
            waiting = [self._next()]
            time.sleep(self._linger)
            waiting += [self._queue.get() for _ in range(self._queue.qsize())]
            batch = list(filter(None, waiting))
            is_open = len(batch) == len(waiting)
            written = 0 if self._failure else self._commit([piece for piece, _ in batch])
            for _, done in batch[:written]:
                done.set_result(None)
            for _, done in batch[written:]:
                done.set_exception(self._failure)

    def _commit(self, pieces: list[Piece]) -> int:
        """Returns how many pieces were written, which is all those before one that failed."""
        made: list[list[Draft]] = []
        try:
            for piece in pieces:
                made.append(list(piece()))
        except BaseException as error:
            self._failure = error
        try:
            if made:
                with self._app.commit(routine=True) as commit:
                    self._writer.append(commit, (draft for drafts in made for draft in drafts))
        except BaseException as error:
            self._failure = error
            return 0
        return len(made)

    def _drain(self) -> None:
        with self._closing:
            self._is_closed = True
            self._queue.put(None)
        self._thread.join()
        if self._has_shown_presence:
            presence.show_presence(self._app, self.run_id, is_over=True)

    def conclude(self, *, cases: bool = False, unanswered: Sequence[Draft] = ()) -> Summary:
        self._drain()
        if self._failure:
            raise self._failure
        with self._app.commit() as commit:
            return self._writer.conclude(commit, cases=cases, unanswered=unanswered)

    def abandon(self, error: BaseException) -> None:
        """Write what is waiting, then that the run stopped. Failing that, it stays unfinished."""
        self._drain()
        cause: Literal["FAILED", "INTERRUPTED"]
        cause = "FAILED" if isinstance(error, Exception) else "INTERRUPTED"
        if self._writer.fold.status != "concluded":
            with suppress(LedgerError), self._app.commit() as commit:
                self._writer.append_unfolded(
                    commit, [Draft(self._writer.stream, RunAbandoned(cause=cause))]
                )
