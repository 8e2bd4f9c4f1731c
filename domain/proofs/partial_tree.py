"""As much of one signed Merkle tree as its reader has been shown.

A *span* is the leaves [start, stop). Every hash that is kept has been hashed up to the signed root,
so two trees with different hashes for one span cannot both be the start of one log.
"""

from collections.abc import Iterator, Mapping
from itertools import chain

from evalledger.domain.errors import EvidenceError
from evalledger.domain.proofs.merkle import HASH_SIZE, Span, halves, node_hash

# Of a tree whose leaves are all known, only the nodes down to this many leaves are kept as such.
_BLOCK = 256


class PartialTree:
    def __init__(self, size: int, root: bytes) -> None:
        self.size, self.root = size, root
        #: The hashes of the first leaves, end to end.
        self.leaves = b""
        # With each node come its sibling and its parent.
        self._nodes: dict[Span, bytes] = {(0, size): root}
        self._computed: dict[Span, bytes] = {}

    @property
    def known_leaves(self) -> int:
        return len(self.leaves) // HASH_SIZE

    def learn(self, hashes: Mapping[Span, bytes]) -> None:
        """Keep those of `hashes` that make up the root. Raises if they do not make it up."""
        used: dict[Span, bytes] = {}

        def climb(span: Span) -> bytes:
            if span not in hashes and span[1] - span[0] < 2:
                raise self._not_the_root()
            used[span] = hashes.get(span) or node_hash(*map(climb, halves(span)))
            return used[span]

        is_sound = all(len(each) == HASH_SIZE for each in hashes.values())
        if not is_sound or climb((0, self.size)) != self.root:
            raise self._not_the_root()
        self._nodes |= used

    def learn_leaves(self, leaves: bytes) -> None:
        """Raises unless they are all the leaves of this tree."""
        if len(leaves) != self.size * HASH_SIZE:
            raise self._not_the_root()
        whole = self.size - self.size % _BLOCK
        blocks = ((start, start + _BLOCK) for start in range(0, whole, _BLOCK))
        rest = ((index, index + 1) for index in range(whole, self.size))
        self.learn({span: _hash_leaves(leaves, span) for span in chain(blocks, rest)})
        self.leaves = leaves

    def _not_the_root(self) -> EvidenceError:
        return EvidenceError("BAD_PROOF", f"the hashes are not those of the {self.size:,} events")

    def hash_of(self, span: Span) -> bytes | None:
        """For a node of this tree or of a smaller one. None if too little of the tree is known."""
        start, stop = span
        if found := self._nodes.get(span) or self._computed.get(span):
            return found
        if stop > self.size or stop <= start:
            return None
        if stop - start == 1:
            return self.leaves[start * HASH_SIZE : stop * HASH_SIZE] or None
        first, second = halves(span)
        if (left := self.hash_of(first)) and (right := self.hash_of(second)):
            found = self._computed[span] = node_hash(left, right)
        return found

    def index_of(self, leaf: bytes) -> int | None:
        for (start, stop), known in self._nodes.items():
            if known == leaf and stop - start == 1:
                return start
        offset = self.leaves.find(leaf)
        return None if offset < 0 or offset % HASH_SIZE else offset // HASH_SIZE

    def extends(self, other: "PartialTree") -> bool:
        """Whether it is known to."""
        return self.hash_of((0, other.size)) == other.root

    def disagreement(self, other: "PartialTree") -> Span | None:
        """A span to which the two give different hashes, if both know one."""
        for one, another in ((self, other), (other, self)):
            for span, known in one._nodes.items():
                if another.hash_of(span) not in (None, known):
                    return span
        return None

    def absorb(self, start: "PartialTree") -> None:
        """Take over what is known of a tree that this one extends."""
        self.leaves = max(self.leaves, start.leaves, key=len)
        for span, known in start._nodes.items():
            # The right edge of a smaller tree has nodes that a larger tree does not.
            if start.size == self.size or (span[1] - span[0]).bit_count() == 1:
                self._nodes[span] = known

    def outline(self, around: Span | None = None) -> dict[Span, bytes]:
        """What `learn` needs to know every node again, or only the hash of the span `around`."""

        def is_opened(span: Span) -> bool:
            if around is None:
                return span[1] - span[0] > 1 and halves(span)[0] in self._nodes
            is_inside = around[0] <= span[0] and span[1] <= around[1]
            return span[0] < around[1] and around[0] < span[1] and not is_inside

        def walk(span: Span) -> Iterator[Span]:
            yield from chain(*map(walk, halves(span))) if is_opened(span) else [span]

        return {span: known for span in walk((0, self.size)) if (known := self.hash_of(span))}


def _hash_leaves(leaves: bytes, span: Span) -> bytes:
    """For a span whose length is a power of two."""
    offsets = range(span[0] * HASH_SIZE, span[1] * HASH_SIZE, HASH_SIZE)
    row = [leaves[offset : offset + HASH_SIZE] for offset in offsets]
    while len(row) > 1:
        row = list(map(node_hash, row[0::2], row[1::2]))
    return row[0]
