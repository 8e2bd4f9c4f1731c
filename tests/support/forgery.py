"""A complete bundle of any events at all, hashed and signed as a dishonest key holder could."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from evalledger.domain.authority import attest
from evalledger.domain.documents import digest
from evalledger.domain.entries import Head, commitment, header
from evalledger.domain.errors import InputError
from evalledger.domain.events import RunStarted
from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof
from evalledger.projections.run import run_claim
from evalledger.sharing import layout


class Forged(NamedTuple):
    """`rest` is what follows the event's header: its time and data."""

    stream: str
    name: str
    rest: bytes
    salted: bytes | None

    @classmethod
    def of(cls, entry):
        rest = entry.state[entry.state.index(b'"time":') :]
        return cls(entry.stream, entry.name, rest, entry.salted)


def repin(log, before, after):
    """Have every event name an edited document by its new digest."""
    with suppress(ValueError, InputError):
        old, new = (digest(json.loads(body)).encode() for body in (before, after))
        log[:] = [event._replace(rest=event.rest.replace(old, new)) for event in log]


def _attested(stream, rest, key):
    """The start of a run, signed again if its identity was edited."""
    with suppress(LookupError, TypeError, InputError):
        data = (members := json.loads(b"{" + rest))["data"]
        if (declared := digest(data["identity"])) != data["declared_id"]:
            by = attest(key, *run_claim(stream.removeprefix("run/"), declared))
            data |= {"declared_id": declared, "by": by.model_dump()}
            return json.dumps(members).encode()[1:]
    return rest


def forge_members(log, key):
    """Every member but the statement, and the names of the streams."""
    members, heads, ends, leaves = defaultdict(bytes), defaultdict(Head), {}, []
    for stream, name, rest, salted in log:
        rest = _attested(stream, rest, key) if name == RunStarted.topic else rest
        position, previous = heads[stream].position + 1, heads[stream].hash
        state = header(stream, position, name, previous, salted and commitment(salted)) + rest
        ends[stream] = len(leaves)
        leaves.append(merkle.leaf_hash(state))
        heads[stream] = Head(position, leaves[-1])
        members[layout.events(stream)] += state + b"\n"
        members[layout.ORDER] += b'["%b",1]\n' % stream.encode()
        if salted:
            members[layout.content(stream)] += layout.format_content_line(position, salted)
    tree = merkle.Frontier()
    levels = {0: leaves} | {level: hashes for level, _, hashes in tree.extend(leaves)}
    signed = Checkpoint.sign(tree.size, tree.root(), key)
    for stream, index in ends.items():
        path = merkle.prove_inclusion(index, tree.size, lambda level, at: levels[level][at])
        members[layout.proof(stream)] = InclusionProof(index, path, signed).format()
    return {**members, layout.CHECKPOINT: signed.note}, list(ends)
