import base64
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.domain.errors import EvidenceError
from evalledger.domain.proofs import merkle
from support.shared import read_lines, shared

LEAVES = [merkle.leaf_hash(b"%d" % number) for number in range(700)]


@cache
def by_definition(start, stop):
    """RFC 6962 section 2.1, written as the RFC writes it."""
    if stop - start == 1:
        return LEAVES[start]
    split = 1
    while split * 2 < stop - start:
        split *= 2
    return merkle.node_hash(by_definition(start, start + split), by_definition(start + split, stop))


def read(level, index):
    return by_definition(index << level, (index + 1) << level)


def rejects(check, *arguments):
    try:
        check(*arguments)
    except EvidenceError:
        return True
    return False


def damaged(proof):
    yield [*proof, LEAVES[0]]
    for at in range(len(proof)):
        yield [*proof[:at], *proof[at + 1 :]]
        yield [*proof[:at], bytes(32), *proof[at + 1 :]]


def decoded(vector, *names):
    proof = [base64.b64decode(each) for each in vector["proof"] or []]
    return *(base64.b64decode(vector[name] or "") for name in names), proof


def test_outside_inclusion_vectors():
    vectors = read_lines(shared("merkle", "inclusion.jsonl"))
    assert {vector["wantErr"] for vector in vectors} == {True, False}
    for vector in vectors:
        leaf, root, proof = decoded(vector, "leafHash", "root")
        arguments = leaf, vector["leafIdx"], vector["treeSize"], proof, root
        assert rejects(merkle.check_inclusion, *arguments) == vector["wantErr"], vector


def test_outside_consistency_vectors():
    vectors = read_lines(shared("merkle", "consistency.jsonl"))
    assert {vector["wantErr"] for vector in vectors} == {True, False}
    for vector in vectors:
        old_root, root, proof = decoded(vector, "root1", "root2")
        arguments = vector["size1"], old_root, vector["size2"], root, proof
        assert rejects(merkle.check_consistency, *arguments) == vector["wantErr"], vector


def test_every_leaf_of_every_small_tree_and_each_damage_to_its_proof():
    for size in range(1, 50):
        root = by_definition(0, size)
        for index in range(size):
            proof = merkle.prove_inclusion(index, size, read)
            merkle.check_inclusion(LEAVES[index], index, size, proof, root)
            for wrong in damaged(proof):
                assert rejects(merkle.check_inclusion, LEAVES[index], index, size, wrong, root)


def test_every_pair_of_small_trees_and_each_damage_to_its_proof():
    for size in range(1, 50):
        for old in range(1, size + 1):
            trees = old, by_definition(0, old), size, by_definition(0, size)
            proof = merkle.prove_consistency(old, size, read)
            merkle.check_consistency(*trees, proof)
            assert rejects(merkle.check_consistency, old, bytes(32), *trees[2:], proof)
            for wrong in damaged(proof):
                assert rejects(merkle.check_consistency, *trees, wrong)


@given(st.lists(st.tuples(st.integers(1, 70), st.booleans()), max_size=10))
def test_the_tree_is_the_same_however_it_is_batched_and_reopened(batches):
    tree = merkle.Frontier()
    assert tree.root() == merkle.EMPTY_ROOT
    for count, reopen in batches:
        if reopen:
            tree = merkle.Frontier.read(tree.size, read)
        for level, first, hashes in tree.extend(LEAVES[tree.size : tree.size + count]):
            assert hashes == [read(level, index) for index in range(first, first + len(hashes))]
        assert tree.root() == by_definition(0, tree.size)


def test_a_proof_reads_few_nodes():
    reads = []
    merkle.prove_inclusion(123_456, 1_000_000, lambda *node: reads.append(node) or LEAVES[0])
    assert 20 <= len(reads) <= 40


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_outside_the_tree_is_rejected(index):
    proof = merkle.prove_inclusion(2, 3, read)
    assert rejects(merkle.check_inclusion, LEAVES[2], index, 3, proof, by_definition(0, 3))
