"""Going on from a ledger that is sound in itself, but is not the one that was seen before.

Nothing is forgotten quietly: a machine gives up its checkpoint only once the ledger records the
loss. A checkpoint holds only a size and a root, so after a fork the point where the two histories
part is unknown, and the loss is recorded from the start.
"""

from typing import Literal

from evalledger.domain import streams
from evalledger.domain.entries import Draft
from evalledger.domain.errors import EvidenceError, InputError, UnavailableError
from evalledger.domain.events import RollbackAccepted
from evalledger.domain.model import Model
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.encoding import format_base64
from evalledger.store.errors import NOT_PERMITTED
from evalledger.store.home import Memory
from evalledger.store.snapshot import Snapshot
from evalledger.workspace.opened import Workspace

_CANNOT_WRITE = (NOT_PERMITTED, "NO_SIGNING_KEY")


class Loss(Model):
    """`checkpoint` is the C2SP text of the state that is given up, which had `size` events."""

    cause: Literal["ROLLED_BACK", "FORKED", "SWAPPED"]
    size: int
    root: str
    checkpoint: str


class Recovery(Model):
    """`recorded` is false where the ledger needed no new event, or this machine may only read."""

    events: int
    losses: list[Loss]
    recorded: bool


def recover(workspace: Workspace, reason: str) -> Recovery:
    note, credentials = workspace.note(reason), workspace.app.credentials
    memory, kept = workspace.app.recall(), credentials.kept_checkpoint
    recorder = workspace.app.recorder
    if recorder.is_backup:
        raise InputError("BAD_USAGE", "a backup is never changed", "Restore it with `copy` first.")
    try:
        with workspace.app.commit(recall=False) as commit:
            losses = _find_losses(commit, memory, kept)
            events = [
                _acceptance(loss, commit) for loss in losses if not _is_recorded(loss, commit)
            ]
            commit.add(Draft(streams.LEDGER, event, note) for event in events)
        result = Recovery(events=commit.size, losses=losses, recorded=bool(events))
        checkpoint = commit.checkpoint
    except UnavailableError as error:
        if error.code not in _CANNOT_WRITE:
            raise
        with workspace.app.snapshot(recall=False) as snapshot:
            result = _follow(snapshot, _find_losses(snapshot, memory, kept))
        checkpoint = snapshot.checkpoint
    if memory.notes:
        credentials.home.remember(checkpoint, recorder.location, go_back=True)
        workspace.app.remember_keys()
    return result


def _find_losses(snapshot: Snapshot, memory: Memory, kept: Checkpoint | None) -> list[Loss]:
    snapshot.audit()
    origin, lost = snapshot.checkpoint.origin, {}
    if memory.origin_here is not None and memory.origin_here != origin:
        lost[Checkpoint.parse(memory.notes[memory.origin_here])] = "SWAPPED"
    if kept:
        kept.signer(snapshot.authority.keys)
    seen = Checkpoint.parse(memory.notes[origin]) if origin in memory.notes else None
    for earlier in filter(None, (seen, kept)):
        try:
            snapshot.check_extends(earlier)
        except EvidenceError as error:
            if error.code not in ("ROLLED_BACK", "FORKED"):
                raise
            lost[earlier] = error.code
    if not lost:
        raise InputError(
            "NOTHING_TO_RECOVER",
            "the ledger extends all that this machine has seen of it",
            "To record a loss that another machine noticed, give its checkpoint with --checkpoint.",
        )
    return [
        Loss.model_validate(
            {
                "cause": cause,
                "size": state.size,
                "root": format_base64(state.root),
                "checkpoint": state.note.decode(),
            }
        )
        for state, cause in lost.items()
    ]


def _acceptance(loss: Loss, snapshot: Snapshot) -> RollbackAccepted:
    return RollbackAccepted(
        restored_size=0 if loss.cause == "FORKED" else snapshot.size,
        # In a swap it is another ledger that is given up, and this one has lost nothing.
        lost_size=0 if loss.cause == "SWAPPED" else loss.size,
        lost_root=loss.root,
    )


def _is_recorded(loss: Loss, snapshot: Snapshot) -> bool:
    return any(each.lost_root == loss.root for each in snapshot.authority.rollbacks)


def _follow(snapshot: Snapshot, losses: list[Loss]) -> Recovery:
    """A reader cannot record a loss, so it accepts only one that lies within a recorded loss."""
    result = Recovery(events=snapshot.size, losses=losses, recorded=False)
    rollbacks = snapshot.authority.rollbacks
    for loss in losses:
        is_covered = any(each.restored_size < loss.size <= each.lost_size for each in rollbacks)
        if loss.cause != "SWAPPED" and not is_covered:
            raise UnavailableError(
                "LOSS_NOT_RECORDED",
                f"this machine saw {loss.size} events, the ledger does not record their loss, "
                "and this machine cannot write to it",
                "Send that checkpoint to a writer, who runs `evalledger recover --checkpoint FILE`."
                " Then run this again.",
                result=result,
            )
    return result
