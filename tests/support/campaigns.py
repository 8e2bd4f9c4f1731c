"""What the fault campaigns share. `FAULTS=full` runs them at full size."""

import json
import multiprocessing
import os
from collections import Counter
from pathlib import Path

from evalledger import Ledger
from evalledger.domain.entries import Draft
from evalledger.domain.events import CallStarted

IS_FULL = os.environ.get("FAULTS") == "full"
_FORKING = multiprocessing.get_context("fork")


def size(*, quick, full):
    return full if IS_FULL else quick


def fork(function, *arguments):
    """A process that starts with its imports done. No ledger may be open in this one."""
    process = _FORKING.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


class Journal:
    """What processes were told had succeeded. A line is one write, so a kill cannot tear it."""

    def __init__(self, name):
        self._path = Path(name).absolute()
        self._path.write_bytes(b"")

    def add(self, value):
        with self._path.open("ab", buffering=0) as file:
            file.write(json.dumps(value).encode() + b"\n")

    def read(self):
        return [json.loads(line) for line in self._path.read_bytes().split(b"\n")[:-1]]


def append(ledger, name, stream="calls"):
    """Commit one event, as a live run does before each call."""
    with ledger._app.commit(routine=True) as commit:
        commit.add([Draft(stream, CallStarted(case=name), b'"text"')])


def appended():
    """How often each event of `append` is in the ledger, which must verify."""
    with Ledger() as ledger, ledger._app.snapshot() as snapshot:
        snapshot.audit()
        return Counter(entry.event().case for entry in snapshot.read("calls"))
