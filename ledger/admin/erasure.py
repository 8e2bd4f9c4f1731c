"""Erasing content. The events that committed to it stay, so every proof still holds.

A case's text can stand in several places: in other versions of its dataset, in rescored copies of
a run, and in the failure details of any run that used it. All of them go.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from evalledger.domain import streams
from evalledger.domain.entries import Draft, Entry
from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.events import ComparatorJudged, ContentErased
from evalledger.domain.model import Model
from evalledger.projections.run import DATASET_ROLES, RecordedRun, all_runs, find_run
from evalledger.store.snapshot import Snapshot
from evalledger.workspace.opened import Workspace

_POSITIONS_PER_EVENT = 5000
_SHORTEST_PASSAGE = 12


class Erasure(Model):
    """`affected_runs` are the other runs that share some of the content, and lose it too."""

    run_id: str
    cases: int
    pieces: int
    affected_runs: list[str]


class _Piece(NamedTuple):
    position: int
    case: str
    text: bytes | None
    quotes_input: bool
    base_case: str | None
    entry: Entry


def _pieces(entries: Iterator[Entry]) -> Iterator[_Piece]:
    """The events that concern one case, each with a hash of its content if that is still there."""
    for entry in entries:
        data = entry.member("data")
        if "case" in data and entry.commits_to_content:
            text = None if entry.body is None else sha256(entry.body).digest()
            # Details quote the input, a fixture comes from it, and a judge may repeat it.
            quotes = entry.is_a(ComparatorJudged) or data.get("fixture") or data.get("judge")
            yield _Piece(
                entry.position, data["case"], text, bool(quotes), data.get("base_case"), entry
            )


def _passages(value: Any, case: str) -> set[str]:
    """The texts in a case that are long enough to tell it from another of the same ID."""
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return {text for member in members for text in _passages(member, case)}
    is_passage = isinstance(value, str) and len(value) >= _SHORTEST_PASSAGE and value != case
    return {value} if is_passage else set()


class _Search:
    def __init__(self, snapshot: Snapshot, run: RecordedRun, cases: Sequence[str]) -> None:
        self._snapshot = snapshot
        self._run = run
        self.run_id = run.id
        known = {*run.fold.judged, *(case for case, _ in run.open_calls)}
        if unknown := [case for case in cases if case not in known]:
            raise InputError(
                "UNKNOWN_CASE",
                f"run {run.id} has no case {unknown[0]!r}",
                f"See `evalledger show {run.id} --cases`.",
            )
        self.cases = set(cases) or known
        self.positions: dict[str, list[int]] = defaultdict(list)
        self.affected: list[str] = []
        self._texts: set[tuple[str, bytes | None]] = set()
        self._inputs: dict[str, list[Entry]] = defaultdict(list)
        self._lost_inputs: dict[str, set[str]] = defaultdict(set)
        self._find_own_texts()
        self._find_inputs()
        for each in all_runs(snapshot):
            self._find_in_run(each)

    def _read(self, stream: str) -> Iterator[_Piece]:
        return _pieces(self._snapshot.read(stream))

    def _take(self, stream: str, piece: _Piece) -> None:
        if piece.text is not None:
            self.positions[stream].append(piece.position)

    def _find_own_texts(self) -> None:
        wanted, pins = self.cases, self._run.started.pins
        for role in DATASET_ROLES:
            rows = (
                [p for p in self._read(pins[role].stream) if p.case in wanted]
                if role in pins
                else []
            )
            self._texts.update((row.case, row.text) for row in rows if row.text)
            for row in rows:
                self._inputs[row.case].append(row.entry)
            wanted = {row.base_case for row in rows if row.base_case}
        outputs = (p for p in self._read(self._run.stream) if p.case in self.cases and p.text)
        self._texts.update((output.case, output.text) for output in outputs)

    def _is_input(self, piece: _Piece) -> bool:
        """Whether a pinned case is one to erase, perhaps with another field changed."""
        if (piece.case, piece.text) in self._texts:
            return True
        originals = [entry.content() for entry in self._inputs.get(piece.case, ())]
        passages = _passages(originals, piece.case)
        return bool(passages and passages & _passages(piece.entry.content(), piece.case))

    def _find_inputs(self) -> None:
        # A base is always pinned before the datasets that build on it.
        lost_bases: set[str] = set()
        for stream in self._snapshot.streams(streams.PINS):
            for piece in self._read(stream):
                if self._is_input(piece):
                    self._take(stream, piece)
                    self._lost_inputs[stream].add(piece.case)
                    lost_bases.add(piece.case)
                elif piece.base_case in lost_bases:
                    self._lost_inputs[stream].add(piece.case)

    def _find_in_run(self, run: RecordedRun) -> None:
        own = self._run
        is_copy = (run.started.source_run or run.id) == (own.started.source_run or own.id)
        lost_inputs = self._lost_inputs[run.started.pins["dataset"].stream]
        if not (is_copy or lost_inputs):
            return
        for piece in self._read(run.stream):
            is_shared = piece.quotes_input or (piece.case, piece.text) in self._texts
            if (is_copy and piece.case in self.cases) or (is_shared and piece.case in lost_inputs):
                self._take(run.stream, piece)
        notes = streams.notes_stream(run.id)
        for piece in self._read(notes):
            if piece.case in lost_inputs or (is_copy and piece.case in self.cases):
                self._take(notes, piece)
        if run.id != own.id and (run.stream in self.positions or lost_inputs):
            self.affected.append(run.id)

    def result(self) -> Erasure:
        pieces = sum(map(len, self.positions.values()))
        return Erasure(
            run_id=self._run.id, cases=len(self.cases), pieces=pieces, affected_runs=self.affected
        )


def erase(
    workspace: Workspace,
    reference: str,
    cases: Sequence[str],
    reason: str,
    confirm: Callable[[Erasure], bool] | None,
) -> Erasure:
    note = workspace.note(reason)
    with workspace.app.snapshot() as snapshot:
        snapshot.audit()
        search = _Search(snapshot, find_run(snapshot, reference), cases)
    # Asked with no transaction open, since a person may take their time.
    if confirm and not confirm(search.result()):
        raise InputError("NOT_CONFIRMED", "nothing was erased", "Confirm it, or pass --yes.")
    with workspace.app.commit() as commit:
        if commit.size != snapshot.size:
            commit.audit()
            agreed, search = (
                search.result(),
                _Search(commit, RecordedRun(commit, search.run_id), cases),
            )
            if confirm and search.affected != agreed.affected_runs:
                raise UnavailableError(
                    "LEDGER_CHANGED", "another run came to share this content", "Run it again."
                )
        for stream, positions in search.positions.items():
            for start in range(0, len(positions), _POSITIONS_PER_EVENT):
                some = positions[start : start + _POSITIONS_PER_EVENT]
                commit.add(
                    [Draft(streams.ERASURES, ContentErased(stream=stream, positions=some), note)]
                )
            for position in positions:
                commit.tables.delete_content(stream, position)
    workspace.app.recorder.purge()
    return search.result()
