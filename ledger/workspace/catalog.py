"""What the projections keep in the store's catalog, and lists of runs that are read from it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from evalledger.domain import evidence, streams
from evalledger.projections import listing
from evalledger.store import catalog
from evalledger.store.snapshot import Snapshot

if TYPE_CHECKING:
    from evalledger.projections.fold import Status
    from evalledger.projections.outcome import Outcome
    from evalledger.projections.run import RecordedRun

LINE, SUMMARY = "line", "summary"
_FORMATS = {LINE: listing.format_line, SUMMARY: listing.format_summary}

T = TypeVar("T")


@cache
def _version() -> str:
    """A digest of all the code that decides what a catalog holds, so that none can be forgotten."""

    digest = sha256()
    for module in (evidence, listing, catalog):
        for folder, _, names in sorted(os.walk(Path(str(module.__file__)).parent)):
            for name in sorted(name for name in names if name.endswith(".py")):
                with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 - for speed
                    digest.update(file.read())
    return digest.hexdigest()


def _keys_of(found: evidence.Evidence, run_id: str) -> Collection[evidence.RunKey]:
    from evalledger.projections.keys import keys_by_id

    return keys_by_id(found, run_id)


INDEXING = catalog.Indexing(_keys_of, _version)


def keep_run(
    snapshot: Snapshot, run: RecordedRun, outcome: Outcome, status: Status
) -> dict[str, bytes]:
    """Have the catalog keep the run's rows. Returns them by kind."""
    from evalledger.projections.summary import bare_summary

    summary = bare_summary(run, outcome, status)
    rows = {kind: format_row(summary) for kind, format_row in _FORMATS.items()}
    for kind, row in rows.items():
        snapshot.keep_row(kind, run.stream, row)
    return rows


def fold_rows(snapshot: Snapshot, stream: str) -> dict[str, bytes]:
    from evalledger.projections.run import RecordedRun

    run = RecordedRun(snapshot, streams.run_of(stream))
    return keep_run(snapshot, run, run.outcome, run.fold.status)


def list_runs(
    snapshot: Snapshot,
    limit: int | None,
    kind: str,
    parse: Callable[[bytes, dict[str, Any] | None], T],
    wanted: listing.RunFilter | None = None,
) -> list[T]:
    """Only a run that has no row is folded."""

    if wanted and any(part is not None for part in wanted):
        lines = filter(wanted.admits, list_runs(snapshot, None, LINE, listing.parse_line))
        names = [streams.run_stream(line.run_id) for line in lines]
    else:
        names = snapshot.streams(streams.RUNS)
    names = names[-(limit or 0) :]
    rows = snapshot.rows(kind, names)
    ids = list(map(streams.run_of, names))
    notes = snapshot.existing(list(map(streams.notes_stream, ids)))
    remarks = listing.read_remarks(snapshot, (each.removeprefix(streams.NOTES) for each in notes))
    return [
        parse(rows.get(stream) or fold_rows(snapshot, stream)[kind], remarks.get(run_id))
        for stream, run_id in zip(names, ids, strict=True)
    ]
