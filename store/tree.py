"""A ledger's Merkle tree at one checkpoint, and proofs that an event is under its root."""

from typing import Any

from evalledger.domain.entries import FORMAT, VERIFY_HINT, Entry, Head, format_too_new, new_entry
from evalledger.domain.errors import EvidenceError
from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof
from evalledger.store.errors import damaged_database
from evalledger.store.recorder import LedgerRecorder
from evalledger.store.tables import LOWEST_STORED_LEVEL, Rows, Tables
from evalledger.store.tip import Extent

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
    return new_entry((row[1], row[2], row[3], row[4], row[6]))


class Tree:
    def __init__(self, tables: Tables, recorder: LedgerRecorder, checkpoint: Checkpoint) -> None:
        self.tables = tables
        self.checkpoint = checkpoint
        self.size, self.root = checkpoint.size, checkpoint.root
        #: Whether an earlier checkpoint was compared.
        self.rollback_checked = False
        self._recorder = recorder
        self._nodes: dict[tuple[int, int], bytes] = {}

    @property
    def extent(self) -> Extent:
        return Extent(self.size, self.root)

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

    def reuse_nodes(self, earlier: "Tree") -> None:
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

    def stored_nodes(self, start: int, stop: int) -> dict[int, list[bytes]]:
        """By level, those that the leaves from `start` up to `stop` complete."""
        return {
            level: self.tables.nodes(level, start >> level, count)
            for level in range(LOWEST_STORED_LEVEL, stop.bit_length())
            if (count := (stop >> level) - (start >> level)) > 0
        }
