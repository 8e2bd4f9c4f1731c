"""C2SP tlog-witness: an outside party that cosigns a checkpoint only if it extends the last one.

The request is the line `old SIZE`, the consistency proof from that size, an empty line and the
checkpoint. The witness learns the origin, the size and some hashes, and nothing of any event.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

from evalledger.domain import streams
from evalledger.domain.entries import Draft
from evalledger.domain.errors import EvidenceError, LedgerError, UnavailableError, some_of
from evalledger.domain.events import Witnessed
from evalledger.domain.evidence import ProvingEvidence
from evalledger.domain.model import Model
from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.checkpoint import Checkpoint, format_hashes
from evalledger.domain.proofs.cosignature import WitnessKey
from evalledger.domain.proofs.encoding import parse_decimal
from evalledger.domain.proofs.keys import VerifierKey
from evalledger.projections.run import run_ids
from evalledger.projections.witnesses import check_witness, cosigned_checkpoints, runs_under
from evalledger.sharing.posting import URL_HINT, HttpReply, NoAnswer, post
from evalledger.store.clock import format_time
from evalledger.workspace.opened import Workspace

if TYPE_CHECKING:
    from evalledger.store.snapshot import Snapshot

# Each further try follows another writer who reached the witness first.
_MAX_TRIES = 5


class Cosignature(Model):
    """The witness with `key` saw the first `size` events at `time`, and so the whole of `runs`.

    That holds only if `verified`: the reader supplied that key. `runs_after` are not covered.
    """

    key: str
    size: int
    time: str | None = None
    verified: bool = False
    runs: list[str] = []
    runs_after: list[str] = []


def _verified(evidence: ProvingEvidence, key: WitnessKey, size: int, seconds: int) -> Cosignature:
    covered = dict.fromkeys(runs_under(evidence, size))
    return Cosignature(
        key=str(key),
        size=size,
        time=format_time(datetime.fromtimestamp(seconds, UTC)),
        verified=True,
        runs=list(covered),
        runs_after=[run_id for run_id in run_ids(evidence) if run_id not in covered],
    )


def check_cosignatures(evidence: ProvingEvidence, keys: Sequence[WitnessKey]) -> list[Cosignature]:
    """The newest of each witness. Anyone can make a key in any name, so only `keys` are checked."""
    found = {
        key: Cosignature(key=key, size=checkpoint.size)
        for key, checkpoint in cosigned_checkpoints(evidence).items()
    }
    for key in keys:
        if cosigned := check_witness(evidence, key):
            found[str(key)] = _verified(evidence, key, *cosigned)
    return list(found.values())


def shortfall(found: Sequence[Cosignature], keys: Sequence[WitnessKey]) -> str | None:
    """What keeps each of `keys` from covering every run, if anything does."""
    by_key = {each.key: each for each in found}
    for key in keys:
        if (cosignature := by_key.get(str(key))) is None:
            return f"nothing is cosigned by {key}"
        if later := cosignature.runs_after:
            return f"these runs are newer than what {key.name} cosigned: {some_of(later)}"
    return None


class _Request(NamedTuple):
    old_size: int
    checkpoint: Checkpoint
    body: bytes
    signer: VerifierKey
    has_lost_events: bool

    @classmethod
    def of(cls, snapshot: Snapshot, old_size: int) -> _Request:
        has_lost_events = bool(snapshot.authority.losses)
        if old_size > snapshot.size:
            problem = f"the witness has seen {old_size:,} events, and there are {snapshot.size:,}"
            raise _other_history("ROLLED_BACK", problem, has_lost_events)
        proof = snapshot.prove_extension(old_size)
        if old_size:
            # The nodes are unaudited, and a witness keeps a bad proof as evidence against the log.
            old_root = merkle.Frontier.read(old_size, snapshot.node).root()
            merkle.check_consistency(old_size, old_root, snapshot.size, snapshot.root, proof)
        body = b"old %d\n%b\n%b" % (old_size, format_hashes(proof), snapshot.checkpoint.note)
        return cls(old_size, snapshot.checkpoint, body, snapshot.signer(), has_lost_events)


def _other_history(code: str, problem: str, has_lost_events: bool) -> LedgerError:
    if has_lost_events:
        return UnavailableError(
            "WITNESS_REFUSED",
            f"{problem}; this ledger was recovered, and a witness never gives up what it has seen",
            "Use a witness that has not seen the lost events, and give your readers its key.",
        )
    return EvidenceError(
        code, problem, "Another copy of this ledger was cosigned, or this one was rewritten."
    )


def _unavailable(problem: object) -> UnavailableError:
    return UnavailableError(
        "WITNESS_UNAVAILABLE", f"the witness gave no cosignature: {problem}", URL_HINT
    )


def _size_known_to_witness(answer: HttpReply, request: _Request) -> int:
    """The size to try again from. Raises for a refusal that another try would not mend."""
    origin, signer = request.checkpoint.origin, request.signer
    match answer.status:
        case HTTPStatus.CONFLICT:
            try:
                size = parse_decimal(answer.body.decode().strip())
            except ValueError:
                raise _unavailable("HTTP 409, without a size") from None
            # Version 1.0 of the protocol answers another root at the same size in this way.
            if size != request.old_size:
                return size
        case HTTPStatus.FORBIDDEN:
            raise UnavailableError(
                "WITNESS_REFUSED",
                "the witness does not know the key that signed this checkpoint",
                f"It needs each writer's key, and each new one. Have its operator add {signer}",
            )
        case HTTPStatus.NOT_FOUND:
            raise UnavailableError(
                "WITNESS_REFUSED",
                f"no witness at that URL knows the origin {origin}",
                f"Check --url, and have its operator add this ledger, with the key {signer}",
            )
        case status if status != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise _unavailable(f"HTTP {status}")
    problem = f"this ledger does not extend the {request.old_size:,} events that the witness saw"
    raise _other_history("FORKED", problem, request.has_lost_events)


def _ask(workspace: Workspace, url: str, old_size: int) -> tuple[Checkpoint, bytes]:
    for _ in range(_MAX_TRIES):
        # A new snapshot each time, since the witness may know of events newer than the last one.
        with workspace.app.snapshot() as snapshot:
            request = _Request.of(snapshot, old_size)
        try:
            answer = post(
                url, request.body, "text/plain", workspace.settings, below="add-checkpoint"
            )
        except NoAnswer as problem:
            raise _unavailable(problem) from None
        if answer.status == HTTPStatus.OK:
            return request.checkpoint, answer.body
        old_size = _size_known_to_witness(answer, request)
    raise _unavailable(f"it named another size on each of {_MAX_TRIES} tries")


def request_cosignature(workspace: Workspace, url: str, key: WitnessKey) -> Cosignature:
    with workspace.app.snapshot() as snapshot:
        # A machine that could not record the answer does not ask.
        workspace.app.credentials.writer_key(snapshot.authority)
        last = cosigned_checkpoints(snapshot).get(str(key))
    checkpoint, lines = _ask(workspace, url, last.size if last else 0)
    try:
        cosigned = key.add_cosignature(checkpoint, lines)
    except EvidenceError as error:
        raise UnavailableError(
            error.code if error.code == "BAD_COSIGNATURE" else "WITNESS_UNAVAILABLE",
            f"the witness's reply is unusable: {error}",
            "Check that --url and --witness-key are the same witness's. Nothing was recorded.",
        ) from error
    event = Witnessed(key=str(key), checkpoint=cosigned.note.decode())
    with workspace.app.commit() as commit:
        commit.check_extends(checkpoint)
        commit.add([Draft(streams.WITNESSES, event)])
    with workspace.app.snapshot() as snapshot:
        return _verified(snapshot, key, checkpoint.size, key.cosigned_at(cosigned))
