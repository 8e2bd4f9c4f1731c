"""Writing a bundle, from a ledger that can prove that it leaves nothing out."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from evalledger.cores import aside
from evalledger.domain import streams
from evalledger.domain.entries import FORMAT
from evalledger.domain.model import Model
from evalledger.domain.paging import in_pages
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
_PIECES_PER_CHUNK = 512

# A name in the zip, and its bytes in pieces.
_Member = tuple[str, Iterable[bytes]]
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


def _chunks(members: Iterable[_Member]) -> Iterator[tuple[str, bytes]]:
    for name, pieces in members:
        yield name, b""
        for page in in_pages(pieces, len, _PIECES_PER_CHUNK):
            yield name, b"".join(page)


def _zip(path: Path, chunks: Iterable[tuple[str, bytes]]) -> dict[str, str]:
    """Returns each member's digest."""
    digests = {}
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, own in groupby(chunks, itemgetter(0)):
            digest = hashlib.sha256()
            with archive.open(name, "w", force_zip64=True) as member:
                for _, chunk in own:
                    digest.update(chunk)
                    member.write(chunk)
            digests[name] = digest.hexdigest()
    return digests


class _Members:
    """Each member must be read to its end before the next is asked for."""

    def __init__(self, snapshot: Snapshot, view: Disclosed) -> None:
        self._snapshot = snapshot
        self._view = view
        self.events = 0
        self.disclosed: Counter[str] = Counter()
        self.withheld: Counter[str] = Counter()

    def of_stream(self, stream: str) -> Iterator[_Member]:
        shown_before = self.disclosed.total()
        yield layout.events(stream), self._event_lines(stream)
        yield layout.proof(stream), [self._snapshot.prove_last(stream).format()]
        if self.disclosed.total() > shown_before:
            lines = (
                layout.format_content_line(entry.position, entry.salted)
                for entry in self._view.read(stream)
                if entry.salted is not None
            )
            yield layout.content(stream), lines

    def _event_lines(self, stream: str) -> Iterator[bytes]:
        for entry in self._view.read(stream):
            self.events += 1
            if entry.salted is not None:
                self.disclosed[kind_of(entry)] += 1
            elif entry.commits_to_content:
                self.withheld[kind_of(entry)] += 1
            yield entry.state + b"\n"

    def order(self) -> _Member:
        turns = groupby(entry.stream for _, entry in self._snapshot.indexed(None))
        lines = (b'["%b",%d]\n' % (name.encode(), sum(1 for _ in turn)) for name, turn in turns)
        return layout.ORDER, lines

    def extensions(self, since: Checkpoint | None) -> Iterator[_Member]:
        snapshot = self._snapshot
        stamped = [checkpoint for checkpoint, _ in stamped_checkpoints(snapshot)]
        cosigned = cosigned_checkpoints(snapshot).values()
        earlier = {each.size: each for each in filter(None, [since, *stamped, *cosigned])}
        for size in sorted(earlier):
            snapshot.check_extends(earlier[size])  # The proof is made of unaudited nodes.
            yield layout.consistency(size), [format_hashes(snapshot.prove_extension(size))]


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
        members = _Members(snapshot, view)

        def in_order() -> Iterator[_Member]:
            yield layout.CHECKPOINT, [snapshot.checkpoint.note]
            # From the bundle's own runs and view, so that the page shows no more than the bundle.
            ids, first = [run.id for run in runs], [run.id for run in chosen]
            yield layout.REPORT, map(str.encode, page(view, ids, first, references is None))
            for stream in names:
                yield from members.of_stream(stream)
            if references is None:
                yield members.order()
            yield from members.extensions(since)

        with staged(out) as draft:
            trials = sum(run.started.plan.trials for run in runs)
            digests = aside(partial(_zip, draft), _chunks(in_order()), trials)
            predicate = {
                "format": FORMAT,
                "origin": snapshot.checkpoint.origin,
                "streams": names,
                "history": history,
            }
            statement = sign_statement(digests, layout.PREDICATE_TYPE, predicate, key)
            with ZipFile(draft, "a", ZIP_DEFLATED) as archive:
                archive.writestr(layout.STATEMENT, statement)
        return Export(
            runs=[run.id for run in runs],
            history=history,
            events=members.events,
            complete=references is None,
            discloses=dict(members.disclosed),
            withholds=dict(members.withheld),
            verifier_key=str(next(iter(snapshot.authority.keys))),
        )
