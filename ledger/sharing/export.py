"""Writing a bundle, from a ledger that can prove that it leaves nothing out."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from evalledger.domain import streams
from evalledger.domain.entries import FORMAT
from evalledger.domain.model import Model
from evalledger.domain.proofs.checkpoint import Checkpoint, format_hashes
from evalledger.domain.proofs.dsse import sign_statement
from evalledger.projections.gate.related import with_histories, with_sources
from evalledger.projections.run import RecordedRun, all_runs, find_run
from evalledger.projections.witnesses import cosigned_checkpoints
from evalledger.sharing import layout
from evalledger.sharing.disclosure import ALWAYS_DISCLOSED, Disclosed, Disclosure, kind_of
from evalledger.sharing.timestamps import stamped_checkpoints
from evalledger.store.files import staged
from evalledger.store.snapshot import Snapshot
from evalledger.workspace.opened import Workspace

_LEDGER_WIDE = (
    streams.LEDGER,
    streams.REVOCATIONS,
    streams.ERASURES,
    streams.TIMESTAMPS,
    streams.WITNESSES,
)
_CHUNK_BYTES = 2**18

# Renders the report, given the view, all its runs, the chosen ones and whether it is complete.
Page = Callable[[Disclosed, list[str], list[str], bool], Iterable[str]]


class Export(Model):
    """`discloses` and `withholds` count pieces of content by kind."""

    runs: list[str]
    #: Those of `runs` that are there as the others' history, without their text.
    history: list[str]
    events: int
    complete: bool
    discloses: dict[str, int]
    withholds: dict[str, int]
    always_discloses: list[str] = list(ALWAYS_DISCLOSED)
    verifier_key: str


class _Archive:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self.digests: dict[str, str] = {}

    def add(self, name: str, pieces: Iterable[bytes]) -> None:
        digest, chunk = hashlib.sha256(), bytearray()
        with self._archive.open(name, "w", force_zip64=True) as member:
            for piece in pieces:
                chunk += piece
                if len(chunk) > _CHUNK_BYTES:
                    digest.update(chunk)
                    member.write(chunk)
                    chunk.clear()
            digest.update(chunk)
            member.write(chunk)
        self.digests[name] = digest.hexdigest()


class _Writer:
    def __init__(self, snapshot: Snapshot, view: Disclosed, archive: _Archive) -> None:
        self._snapshot = snapshot
        self._view = view
        self._archive = archive
        self.events = 0
        self.disclosed: Counter[str] = Counter()
        self.withheld: Counter[str] = Counter()

    def add_stream(self, stream: str) -> None:
        shown_before = self.disclosed.total()
        self._archive.add(layout.events(stream), self._event_lines(stream))
        self._archive.add(layout.proof(stream), [self._snapshot.prove_last(stream).format()])
        if self.disclosed.total() > shown_before:
            lines = (
                layout.format_content_line(entry.position, entry.salted)
                for entry in self._view.read(stream)
                if entry.salted is not None
            )
            self._archive.add(layout.content(stream), lines)

    def _event_lines(self, stream: str) -> Iterator[bytes]:
        for entry in self._view.read(stream):
            self.events += 1
            if entry.commits_to_content:
                (self.withheld if entry.salted is None else self.disclosed)[kind_of(entry)] += 1
            yield entry.state + b"\n"

    def add_order(self) -> None:
        turns = groupby(entry.stream for _, entry in self._snapshot.indexed(None))
        lines = (b'["%b",%d]\n' % (name.encode(), sum(1 for _ in turn)) for name, turn in turns)
        self._archive.add(layout.ORDER, lines)


def _streams_of(snapshot: Snapshot, runs: list[RecordedRun]) -> list[str]:
    wanted = set(_LEDGER_WIDE)
    for run in runs:
        pins = [pin for role, pin in run.started.pins.items() if role not in run.started.unpinned]
        wanted.update([run.stream, streams.notes_stream(run.id)], (pin.stream for pin in pins))
    return snapshot.existing(wanted)


def export_bundle(
    workspace: Workspace,
    references: Sequence[str] | None,
    out: Path,
    disclosure: Disclosure,
    since: Checkpoint | None,
    page: Page,
) -> Export:
    """With `references` None the bundle is complete. `since` adds a consistency proof from it."""
    with workspace.app.snapshot() as snapshot:
        if references is None:
            snapshot.audit()
        snapshot.survey()
        key = workspace.app.credentials.writer_key(snapshot.authority)
        chosen = [find_run(snapshot, each) for each in references or ()]
        if references is None:
            runs = told = list(all_runs(snapshot))
            names, quiet = snapshot.streams(""), set[str]()
        else:
            told = with_sources(snapshot, chosen)
            runs = with_histories(snapshot, told)
            names = _streams_of(snapshot, runs)
            quiet = set(names).difference(_streams_of(snapshot, told))
        view = Disclosed(snapshot, disclosure, (run.started.pins["dataset"] for run in told), quiet)
        view.only_runs = {run.id for run in runs}
        history = [run.id for run in runs if run.stream in quiet]
        with staged(out) as draft, ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
            archive = _Archive(zipped)
            writer = _Writer(snapshot, view, archive)
            archive.add(layout.CHECKPOINT, [snapshot.checkpoint.note])
            # From the bundle's own runs and view, so that the page shows no more than the bundle.
            ids, first = [run.id for run in runs], [run.id for run in chosen]
            archive.add(layout.REPORT, map(str.encode, page(view, ids, first, references is None)))
            for stream in names:
                writer.add_stream(stream)
            if references is None:
                writer.add_order()
            stamped = [checkpoint for checkpoint, _ in stamped_checkpoints(snapshot)]
            cosigned = cosigned_checkpoints(snapshot).values()
            earlier = {each.size: each for each in filter(None, [since, *stamped, *cosigned])}
            for size in sorted(earlier):
                snapshot.check_extends(earlier[size])  # The proof is made of unaudited nodes.
                proof = format_hashes(snapshot.prove_extension(size))
                archive.add(layout.consistency(size), [proof])
            predicate = {
                "format": FORMAT,
                "origin": snapshot.checkpoint.origin,
                "streams": names,
                "history": history,
            }
            statement = sign_statement(archive.digests, layout.PREDICATE_TYPE, predicate, key)
            zipped.writestr(layout.STATEMENT, statement)
        return Export(
            runs=[run.id for run in runs],
            history=history,
            events=writer.events,
            complete=references is None,
            discloses=dict(writer.disclosed),
            withholds=dict(writer.withheld),
            verifier_key=str(next(iter(snapshot.authority.keys))),
        )
