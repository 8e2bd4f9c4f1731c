"""The Merkle tree of RFC 6962, with the proof checks of RFC 9162 section 2.1.

A node is named by its level and its index within the level: node (l, i) is the complete subtree
over leaves [i * 2^l, (i + 1) * 2^l). Level 0 holds the leaf hashes. Proofs read O(log n) nodes.
"""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

from evalledger.domain.errors import EvidenceError

HASH_SIZE = 32
EMPTY_ROOT = sha256().digest()

ReadNode = Callable[[int, int], bytes]
# The leaves [start, stop).
Span = tuple[int, int]


# Copying a hash that has begun is quicker than starting one.
_begin_leaf = sha256(b"\0").copy


def leaf_hash(entry: bytes) -> bytes:
    digest = _begin_leaf()
    digest.update(entry)
    return digest.digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def _subtrees(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The complete subtrees that cover [start, stop), largest first."""
    while start < stop:
        level = (stop - start).bit_length() - 1
        yield level, start >> level
        start += 1 << level


def _join(hashes: Sequence[bytes]) -> bytes:
    root = hashes[-1]
    for left in reversed(hashes[:-1]):
        root = node_hash(left, root)
    return root


def _range_hash(start: int, stop: int, read: ReadNode) -> bytes:
    return _join([read(level, index) for level, index in _subtrees(start, stop)])


class Frontier:
    """The right edge of a tree: all that is needed to extend it and to compute its root."""

    def __init__(self) -> None:
        self.size = 0
        self._unpaired: dict[int, bytes] = {}

    @classmethod
    def read(cls, size: int, read: ReadNode) -> "Frontier":
        frontier = cls()
        frontier.size = size
        frontier._unpaired = {level: read(level, index) for level, index in _subtrees(0, size)}
        return frontier

    def extend(self, leaves: Sequence[bytes]) -> list[tuple[int, int, list[bytes]]]:
        """Add leaves. Returns the inner nodes completed, as (level, first index, hashes)."""
        completed = []
        level, first, row = 0, self.size, list(leaves)
        self.size += len(row)
        while row:
            if first % 2:
                row = [self._unpaired.pop(level), *row]
            if len(row) % 2:
                self._unpaired[level] = row[-1]
            row = list(map(node_hash, row[0::2], row[1::2]))
            level, first = level + 1, first // 2
            if row:
                completed.append((level, first, row))
        return completed

    def root(self) -> bytes:
        edge = [self._unpaired[level] for level in sorted(self._unpaired, reverse=True)]
        return _join(edge) if edge else EMPTY_ROOT


def halves(span: Span) -> tuple[Span, Span]:
    """RFC 6962 section 2.1: the left side takes the largest power of two below the size."""
    start, stop = span
    middle = start + (1 << ((stop - start - 1).bit_length() - 1))
    return (start, middle), (middle, stop)


def inclusion_spans(index: int, tree_size: int) -> list[Span]:
    """What the hashes of an audit path cover (RFC 6962 section 2.1.1), from the leaf upward."""
    spans, span = [], (0, tree_size)
    while span[1] - span[0] > 1:
        left, right = halves(span)
        span, sibling = (left, right) if index < left[1] else (right, left)
        spans.append(sibling)
    return spans[::-1]


def consistency_spans(old_size: int, tree_size: int) -> list[Span]:
    """The same for the proof of RFC 6962 section 2.1.2, for 0 < old_size <= tree_size."""
    spans, span = [], (0, tree_size)
    while span[1] != old_size:
        left, right = halves(span)
        span, sibling = (left, right) if old_size <= left[1] else (right, left)
        spans.append(sibling)
    return [span, *spans[::-1]] if span[0] else spans[::-1]


def prove_inclusion(index: int, tree_size: int, read: ReadNode) -> list[bytes]:
    return [_range_hash(*span, read) for span in inclusion_spans(index, tree_size)]


def prove_consistency(old_size: int, tree_size: int, read: ReadNode) -> list[bytes]:
    return [_range_hash(*span, read) for span in consistency_spans(old_size, tree_size)]


def _climb(index: int, last: int, seed: bytes, path: Sequence[bytes]) -> tuple[bytes, bytes] | None:
    """Hash from a node to the root. Returns the roots without and with its right siblings."""
    left_root = root = seed
    for sibling in path:
        if last == 0 or len(sibling) != HASH_SIZE:
            return None
        if index % 2 or index == last:
            left_root, root = node_hash(sibling, left_root), node_hash(sibling, root)
            while index and not index % 2:
                index, last = index >> 1, last >> 1
        else:
            root = node_hash(root, sibling)
        index, last = index >> 1, last >> 1
    return (left_root, root) if last == 0 else None


def check_inclusion(
    leaf: bytes, index: int, tree_size: int, proof: Sequence[bytes], root: bytes
) -> None:
    """Raise unless `leaf` is at `index` in the tree (RFC 9162 section 2.1.3.2)."""
    in_range = 0 <= index < tree_size and len(leaf) == HASH_SIZE
    roots = _climb(index, tree_size - 1, leaf, proof) if in_range else None
    if roots is None or roots[1] != root:
        raise EvidenceError(
            "NOT_INCLUDED", f"event {index} is not in the signed tree of {tree_size} events"
        )


def check_consistency(
    old_size: int, old_root: bytes, tree_size: int, root: bytes, proof: Sequence[bytes]
) -> None:
    """Raise unless the old tree is a prefix of the new one (RFC 9162 section 2.1.4.2)."""
    roots = None
    if 0 < old_size == tree_size and not proof:
        roots = (root, root)
    elif 0 < old_size < tree_size and proof:
        path = [old_root, *proof] if old_size.bit_count() == 1 else proof
        index, last = old_size - 1, tree_size - 1
        while index % 2:
            index, last = index >> 1, last >> 1
        roots = _climb(index, last, path[0], path[1:])
    if roots != (old_root, root):
        raise forked(old_size, tree_size)


def forked(old_size: int, tree_size: int) -> EvidenceError:
    return EvidenceError(
        "FORKED",
        f"the tree of {tree_size} events does not extend the one of {old_size} seen before",
        "History was rewritten, or this is another copy that grew on its own.",
    )
