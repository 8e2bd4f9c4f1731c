"""A second core for long work, through a forked copy of this process.

The copy touches no database and no key. It computes, and writes at most to a file that is still a
draft. It ends when its pipe closes, so it never outlives this process for long. Where a fork is not
safe, the same work is done in place, with the same result.
"""

import gc
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from queue import Queue
from typing import IO, Any, TypeVar

from evalledger.domain.errors import UnavailableError

#: With fewer trials than this, a fork costs more than it saves.
FEWEST_TRIALS = 1000
_PAGES_AHEAD = 32
_PIPE_BYTES = 2**20
# How long the sending thread may wait for its turn. With Python's own 5 ms it falls behind.
_TURN_SECONDS = 0.0002
_ITEM, _END, _ERROR = range(3)

T = TypeVar("T")
R = TypeVar("R")


def _may_fork(trials: int) -> bool:
    """Not beside another thread, whose locks the copy would find held for ever."""
    if trials < FEWEST_TRIALS or sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        return False
    with suppress(OSError):
        return len(list(Path("/proc/self/task").iterdir())) == 1
    return False


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    import fcntl

    reading, writing = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")


def _message(kind: int, value: Any) -> bytes:
    pickler = pickle.Pickler(buffer := BytesIO())
    pickler.fast = True  # Twice as fast. Nothing that is sent refers to itself.
    pickler.dump((kind, value))
    return buffer.getvalue()


def _messages(items: Iterable[Any]) -> Iterator[bytes]:
    try:
        for item in items:
            yield _message(_ITEM, item)
    except Exception as error:
        yield _message(_ERROR, error)
    else:
        yield _message(_END, None)


def _received(pipe: IO[bytes]) -> Iterator[Any]:
    while True:
        try:
            kind, value = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            hint = "Nothing was written. Check the free memory, then try again."
            raise UnavailableError("WORKER_LOST", "a worker process was killed", hint) from None
        if kind == _END:
            return
        if kind == _ERROR:
            raise value
        yield value


def _serve(items: Iterable[Any], pipe: IO[bytes]) -> None:
    """A thread does the sending, so that the work goes on while nobody is reading."""
    waiting: Queue[bytes] = Queue(_PAGES_AHEAD)

    def send() -> None:
        with suppress(OSError), pipe:
            pipe.writelines(iter(waiting.get, b""))
        os._exit(0)

    sys.setswitchinterval(_TURN_SECONDS)
    (sender := threading.Thread(target=send)).start()
    for message in _messages(items):
        waiting.put(message)
    waiting.put(b"")
    sender.join()


@contextmanager
def _forked(items: Iterable[T], *ours: IO[bytes]) -> Iterator[Iterator[T] | None]:
    """`items` as a copy works them out, or None if there can be no copy. It closes `ours`."""
    reading, writing = _pipe()
    with reading, writing:
        try:
            copy = os.fork()
        except OSError:
            copy = None
        if copy == 0:
            try:
                gc.freeze()  # Else it might close a connection that is not its own.
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                for pipe in (reading, *ours):
                    pipe.close()
                _serve(items, writing)
            finally:
                os._exit(1)
        try:
            writing.close()
            yield _received(reading) if copy else None
        finally:
            if copy:
                with suppress(ProcessLookupError, ChildProcessError):
                    os.kill(copy, signal.SIGKILL)
                    os.waitpid(copy, 0)


@contextmanager
def ahead(pages: Iterator[T], trials: int) -> Iterator[Iterator[T]]:
    """`pages`, which may be worked out meanwhile. Rely on nothing else that making them changes."""
    if not _may_fork(trials):
        yield pages
        return
    with _forked(pages) as received:
        yield received or pages


def aside(work: Callable[[Iterable[T]], R], pages: Iterable[T], trials: int) -> R:
    """`work(pages)`. The pages are made here, and the work may be done meanwhile."""
    if not _may_fork(trials):
        return work(pages)
    reading, writing = _pipe()
    with reading, writing, _forked(map(work, [_received(reading)]), writing) as results:
        if results is None:
            return work(pages)
        reading.close()
        try:
            # The pipe breaks if the work raises, and its error is then the result.
            with suppress(BrokenPipeError), writing:
                writing.writelines(_message(_ITEM, page) for page in pages)
                writing.write(_message(_END, None))
        except Exception:
            # The work was given all that came before this fault, so one that it found comes first.
            with suppress(UnavailableError):
                next(results)
            raise
        return next(results)
