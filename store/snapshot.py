"""A ledger at one checkpoint. Each event that it returns is proven to be under that root.

Reading one stream costs its length plus O(log n): the last event is proven by its audit path, and
the chain proves the rest. That shows presence only. After `audit`, absence is proven too.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from evalledger.domain import streams
from evalledger.domain.audit import Audit, Problem, erased_positions, lost_content
from evalledger.domain.authority import Authority
from evalledger.domain.entries import FORMAT, VERIFY_HINT, Entry, Head, format_too_new, read_chain
from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import Pinned, RunStarted
from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof
from evalledger.domain.proofs.keys import VerifierKey
from evalledger.store.recorder import LedgerRecorder, damaged_database
from evalledger.store.tables import LOWEST_STORED_LEVEL, PAGE_SIZE, Rows, Tables

_STREAM_STARTS = {streams.RUNS: RunStarted.topic, streams.PINS: Pinned.topic}
_CACHED_NODES = 10_000
_LEAVES_PER_NODE = 1 << LOWEST_STORED_LEVEL


def read_head(tables: Tables) -> tuple[bytes, int]:
    """The checkpoint's note, and the highest notification ID."""
    rows = tables.head()
    if len(rows) != 1 or type(rows[0][0]) is not int or rows[0][0] < 1 or not rows[0][1]:
        raise damaged_database("it does not hold exactly one checkpoint")
    if rows[0][0] > FORMAT:
        raise format_too_new("the ledger", rows[0][0])
    return rows[0][1], rows[0][2] or 0


def entry_of(row: tuple[Any, ...]) -> Entry:
    return Entry(row[1], row[2], row[3], row[4], row[6])


class Snapshot:
    def __init__(self, tables: Tables, recorder: LedgerRecorder, checkpoint: Checkpoint) -> None:
        self.tables = tables
        self.checkpoint = checkpoint
        self.size, self.root = checkpoint.size, checkpoint.root
        #: Whether the signer descends from a trusted key, and an earlier checkpoint was compared.
        self.trusted = self.rollback_checked = False
        self._recorder = recorder
        self._nodes: dict[tuple[int, int], bytes] = {}
        self._audit: Audit | None = None

    def node(self, level: int, index: int) -> bytes:
        if (found := self._nodes.get((level, index))) is None:
            if len(self._nodes) > _CACHED_NODES:
                self._nodes.clear()
            found = self._nodes[level, index] = self._read_node(level, index)
        return found

    def _read_node(self, level: int, index: int) -> bytes:
        if level >= LOWEST_STORED_LEVEL:
            return self._read_hashes(level, index, 1)[0]
        if level:
            left, right = (self.node(level - 1, 2 * index + side) for side in (0, 1))
            return merkle.node_hash(left, right)
        # A proof needs all the leaves below one stored node, so one query fetches them.
        first = index - index % _LEAVES_PER_NODE
        leaves = self._read_hashes(0, first, min(_LEAVES_PER_NODE, self.size - first))
        self._nodes.update(((0, number), leaf) for number, leaf in enumerate(leaves, first))
        return leaves[index - first]

    def _read_hashes(self, level: int, first: int, count: int) -> list[bytes]:
        if len(hashes := self.tables.nodes(level, first, count)) != count:
            raise EvidenceError(
                "MISSING_EVENT",
                f"the tree has a gap at or after event {first << level}",
                VERIFY_HINT,
            )
        return hashes

    def reuse_nodes(self, earlier: "Snapshot") -> None:
        """Spare the queries. A node never changes, and one that did would not give the root."""
        self._nodes = earlier._nodes

    def check_edge(self, highest_id: int) -> merkle.Frontier:
        """Check, in O(log n), that the log ends where the checkpoint says and has its root."""
        if highest_id != self.size:
            raise EvidenceError(
                "UNSIGNED_EVENTS" if highest_id > self.size else "MISSING_EVENT",
                f"the ledger has {highest_id} events, and its checkpoint signs {self.size}",
                VERIFY_HINT,
            )
        frontier = merkle.Frontier.read(self.size, self.node)
        if not self.size or frontier.root() != self.root:
            raise EvidenceError("WRONG_ROOT", "the tree differs from its checkpoint", VERIFY_HINT)
        self.entry_at(self.size - 1)
        return frontier

    @cached_property
    def authority(self) -> Authority:
        authority = Authority.fold(self.read(streams.LEDGER))
        if authority.origin != self.checkpoint.origin:
            raise EvidenceError("WRONG_ORIGIN", "the checkpoint belongs to another ledger")
        return authority

    def signer(self) -> VerifierKey:
        return self.checkpoint.signer(self.authority.active)

    def check_extends(self, earlier: Checkpoint) -> None:
        if earlier.origin != self.checkpoint.origin:
            raise EvidenceError(
                "WRONG_ORIGIN", f"this is {self.checkpoint.origin}, not {earlier.origin}"
            )
        if earlier.size > self.size:
            raise EvidenceError(
                "ROLLED_BACK",
                f"the ledger has {self.size} events, but had {earlier.size}: "
                f"events {self.size} to {earlier.size - 1} are gone",
                "This is an older backup. `evalledger copy` verifies and restores it all the same."
                if self._recorder.is_backup
                else "Use the newer copy. If it is lost, record that with `evalledger recover`.",
            )
        proof = self.prove_extension(earlier.size)
        merkle.check_consistency(earlier.size, earlier.root, self.size, self.root, proof)
        self.rollback_checked = True

    def prove_extension(self, old_size: int) -> list[bytes]:
        return merkle.prove_consistency(old_size, self.size, self.node) if old_size else []

    def prove(self, index: int) -> InclusionProof:
        hashes = merkle.prove_inclusion(index, self.size, self.node)
        return InclusionProof(index, hashes, self.checkpoint)

    def prove_last(self, stream: str) -> InclusionProof:
        return self.prove(self.tables.stream_end(stream, last=True)[0][0])

    def _proven(self, rows: Rows) -> Entry | None:
        if not rows:
            return None
        index, entry = rows[0][0], entry_of(rows[0])
        try:
            path = self.prove(index).hashes
            merkle.check_inclusion(merkle.leaf_hash(entry.state), index, self.size, path, self.root)
            previous = Head(entry.member("position") - 1, bytes.fromhex(entry.member("prev")))
        except (EvidenceError, TypeError, ValueError) as error:
            raise EvidenceError(
                "EVENT_CHANGED", f"event {index}: {entry.place} is not as signed", VERIFY_HINT
            ) from error
        entry.check_link(previous)
        return entry

    def entry_at(self, index: int) -> Entry:
        if (entry := self._proven(self.tables.event_at(index))) is None:
            raise EvidenceError("MISSING_EVENT", f"event {index}: missing", VERIFY_HINT)
        return entry

    def streams(self, prefix: str) -> list[str]:
        """Before an audit, only the prefixes of runs and of pins can be listed."""
        if self._audit:
            return [name for name in self._audit.heads if name.startswith(prefix)]
        names: list[str] = []
        start, topics = 1, [_STREAM_STARTS[prefix]]
        while page := self._recorder.select_notifications(
            start, PAGE_SIZE, self.size, topics, tables=self.tables
        ):
            names += [str(notification.originator_id) for notification in page]
            start = page[-1].id + 1
        return names

    def first(self, stream: str) -> Entry | None:
        if self._audit:
            return self._audit.firsts.get(stream)
        entry = self._proven(self.tables.stream_end(stream, last=False))
        if entry:
            entry.check_link(Head())
        return entry

    def last(self, stream: str) -> Entry | None:
        entry = self._proven(self.tables.stream_end(stream, last=True))
        # The audit read the table, and this came through an index, which could be made to differ.
        if self._audit and _head_at(entry) != self._audit.heads.get(stream, Head()):
            raise damaged_database(f"its index hides events of {stream}")
        return entry

    def head(self, stream: str) -> Head:
        return _head_at(self.last(stream))

    def read(self, stream: str) -> Iterator[Entry]:
        head = self.head(stream)
        return read_chain(
            map(entry_of, self.tables.stream_rows(stream, head.position)), stream, head
        )

    def indexed(self, stream: str | None) -> Iterator[tuple[int, Entry]]:
        """The events of one stream, or of all, with their indexes. Verified before it starts."""
        if stream is None:
            self.audit()
            rows = chain.from_iterable(self.tables.pages())
            return ((row[0], entry_of(row)) for row in rows)
        length = sum(1 for _ in self.read(stream))
        return ((row[0], entry_of(row)) for row in self.tables.stream_rows(stream, length))

    @cached_property
    def erased(self) -> dict[str, set[int]]:
        return erased_positions(self.read(streams.ERASURES))

    def excuse(self, entry: Entry) -> str:
        if entry.position not in self.erased.get(entry.stream, ()):
            raise lost_content(entry)
        return "erased"

    def inspect(self) -> tuple[int, list[Problem]]:
        """Read the whole log against the root. Returns the number of events, and what is wrong."""
        try:
            erased = self.erased
        except EvidenceError:
            erased = {}  # The pass below names the damage.
        audit = Audit(self.checkpoint, erased, self._stored_nodes)
        for page in self.tables.pages():
            audit.add(page)
        problems = audit.finish()
        if not problems and (strays := self.tables.stray_contents(self.size)):
            message = f"{strays} pieces of content belong to no event"
            problems.append(Problem(code="STRAY_CONTENT", message=message))
        if not problems:
            self._audit = audit
        return audit.events, problems

    def audit(self) -> None:
        """Raise unless the whole log is sound."""
        if self._audit is None and (problems := self.inspect()[1]):
            raise EvidenceError(problems[0].code, problems[0].message, VERIFY_HINT)

    def _stored_nodes(self, level: int, first: int, count: int) -> list[bytes] | None:
        return self.tables.nodes(level, first, count) if level >= LOWEST_STORED_LEVEL else None


def _head_at(entry: Entry | None) -> Head:
    return Head(entry.position, merkle.leaf_hash(entry.state)) if entry else Head()
