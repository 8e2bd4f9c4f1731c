from hypothesis import given
from hypothesis import strategies as st

from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.partial_tree import PartialTree

sizes = st.integers(1, 40) | st.integers(250, 600)
# None shows every leaf.
shown = st.none() | st.lists(st.integers(0, 600), max_size=4)


def log(size, changed=None):
    return [merkle.leaf_hash(b"%d %d" % (n, n == changed)) for n in range(size)]


def root(leaves):
    (frontier := merkle.Frontier()).extend(leaves)
    return frontier.root()


def seen(leaves, indexes):
    tree = PartialTree(len(leaves), root(leaves))
    if indexes is None:
        tree.learn_leaves(b"".join(leaves))
    for index in [each % len(leaves) for each in indexes or ()]:
        spans = [(index, index + 1), *merkle.inclusion_spans(index, len(leaves))]
        tree.learn({span: root(leaves[slice(*span)]) for span in spans})
    return tree


def again(tree, around=None):
    (copy := PartialTree(tree.size, tree.root)).learn(tree.outline(around))
    return copy


@given(sizes, sizes, shown, shown)
def test_two_views_of_one_log_never_disagree(a, b, small_shown, large_shown):
    leaves = log(max(a, b))
    small, large = seen(leaves[: min(a, b)], small_shown), seen(leaves, large_shown)
    assert small.disagreement(large) is None
    assert large.extends(small) or large_shown is not None
    if large.extends(small):
        large.absorb(small)
        (kept := again(large)).leaves = large.leaves
        for index in [each % small.size for each in small_shown or ()]:
            assert kept.hash_of((index, index + 1)) == leaves[index]
        assert kept.disagreement(seen(leaves, None)) is None


@given(sizes, sizes, shown, shown, st.integers(0, 600))
def test_a_disagreement_has_a_short_proof(a, b, small_shown, large_shown, changed):
    small = seen(log(min(a, b), changed % min(a, b)), small_shown)
    large = seen(log(max(a, b)), large_shown)
    assert not large.extends(small)
    span = small.disagreement(large)
    assert span or (large_shown is not None and a != b)
    if span:
        assert again(small, span).disagreement(again(large, span))
        assert len(large.outline(span)) <= 2 * large.size.bit_length()
