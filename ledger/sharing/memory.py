"""A reader's memory of the bundles that they verified, and the proofs of forks that it yields."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from evalledger.domain.authority import signer_unknown
from evalledger.domain.errors import EvidenceError, InputError, LedgerError, UnavailableError
from evalledger.domain.forks import Contradiction, ForkProof, find_contradiction
from evalledger.domain.histories import History
from evalledger.domain.model import Model, describe
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.keys import VerifierKey
from evalledger.domain.recollection import (
    Seen,
    check_not_retired,
    is_given_up,
    link_of,
    losses_since,
)
from evalledger.files.text import read_text
from evalledger.store.credentials import Credentials
from evalledger.store.histories import Histories
from evalledger.workspace.config import load_config
from evalledger.workspace.opened import FilePath, load_credentials

_MAX_PROOF_BYTES = 2**24


class Fork(Model):
    """Two histories of `origin`, of these `sizes` and by these `signers`, disagree `about` this.

    With `loss_recorded`, one of them says that the ledger was recovered, which can explain it.
    """

    origin: str
    sizes: list[int]
    signers: list[str]
    about: str
    loss_recorded: bool


class ForkFound(EvidenceError):
    """`proof` is the file that shows it to others, where one could be written."""

    proof: Path | None = None


class Recollection:
    """What this machine knows of the ledger that `new` is a history of. Its signer is trusted."""

    def __init__(self, credentials: Credentials, new: History) -> None:
        self._credentials, self._new = credentials, new
        self._histories = Histories(credentials.home, new.checkpoint.origin)
        self._earlier = self._histories.of_same_ledger(new)
        note = credentials.home.checkpoint_of(new.checkpoint.origin)
        self._of_ledger = self._bare(Checkpoint.parse(note) if note else None)
        self._given = self._bare(credentials.kept_checkpoint)

    def _bare(self, checkpoint: Checkpoint | None) -> History | None:
        """A checkpoint alone, with borrowed events that show whose key signed it."""
        if checkpoint is None:
            return None
        lenders = sorted([self._new, *self._earlier], key=lambda each: -len(each.ledger_events))
        for lender in lenders:
            with suppress(EvidenceError):
                bare = History(checkpoint, lender.ledger_events)
                if bare.is_of_same_ledger(self._new):
                    bare.absorb(self._earlier)
                    return bare
        return None

    def checkpoints(self) -> Iterator[Checkpoint]:
        """Those that the bundle might hold a consistency proof from."""
        for each in filter(None, [*self._earlier, self._of_ledger, self._given]):
            yield each.checkpoint

    def compare(self, signers: Sequence[VerifierKey]) -> list[Seen]:
        """Raises for a fork that no recorded loss explains, and for a retired key."""
        new, seen = self._new, []
        new.absorb(self._earlier)
        if self._given and (found := find_contradiction(self._given, new)):
            raise self._fork(self._given, found)
        later = [each for each in self._earlier if each.tree.extends(new.tree)]
        for old in self._earlier:
            if any(each.size > old.size and each.tree.extends(old.tree) for each in later):
                continue  # Both are the start of a third.
            seen.append(Seen(size=old.size, link=link_of(new, old)))
            if seen[-1].link == "unlinked" and (found := find_contradiction(old, new)):
                raise self._unrecorded_loss(old) or self._fork(old, found)
        if old_state := self._of_ledger:
            link = link_of(new, old_state)
            # Its events are borrowed, so nothing says which losses it came after.
            if link == "unlinked" and is_given_up(old_state.size, new.authority.losses):
                link = "recovered"
            if link == "unlinked" and (found := find_contradiction(old_state, new)):
                raise self._fork(old_state, found)
            seen.append(Seen(size=old_state.size, link=link))
        for signer in signers:
            check_not_retired(new, signer, self._earlier, self._credentials.trust().keys)
        return sorted(set(seen), key=lambda each: (each.size, each.link))

    def remember(self) -> None:
        self._histories.keep(self._new)

    def _unrecorded_loss(self, old: History) -> LedgerError | None:
        """Whoever recovered the ledger may not have known how far the lost history went."""
        for lost, recovered in ((old, self._new), (self._new, old)):
            if losses_since(lost, recovered):
                file = self._credentials.home.keep_exhibit(lost.checkpoint.note, ".checkpoint")
                return UnavailableError(
                    "LOSS_NOT_RECORDED",
                    f"not checked: the ledger was recovered, but a history of {lost.size:,} "
                    "events goes past the loss that it records",
                    f"Send {file} to its owner, who runs `evalledger recover --checkpoint FILE` "
                    "and exports again.",
                )
        return None

    def _fork(self, old: History, found: Contradiction) -> LedgerError:
        home = self._credentials.home
        try:
            _open_proof(found.proof)
        except EvidenceError:
            return home.damaged()  # Remembered leaves are not checked until they accuse someone.
        problem = (
            f"the bundle's {self._new.size:,} events and the {old.size:,} seen here before are "
            f"both signed for {old.checkpoint.origin}, and disagree about {found.about}"
        )
        try:
            file = home.keep_exhibit(found.proof.model_dump_json(indent=1).encode(), ".json")
        except UnavailableError as error:
            return ForkFound("FORKED", problem, f"Keep the bundle. No proof was saved: {error}")
        fork = ForkFound(
            "FORKED",
            problem,
            f"Rely on neither. Anyone can confirm it: evalledger verify-fork {file} --key KEY",
        )
        fork.proof = file
        return fork


def _open_proof(proof: ForkProof) -> tuple[Fork, list[History]]:
    one, other = histories = list(map(History.of, proof.histories))
    if not one.is_of_same_ledger(other):
        raise EvidenceError("BAD_PROOF", "its two histories are of different ledgers")
    if (found := find_contradiction(one, other)) is None:
        raise EvidenceError("BAD_PROOF", "its two histories do not contradict each other")
    fork = Fork(
        origin=one.checkpoint.origin,
        sizes=[one.size, other.size],
        signers=[str(one.signer), str(other.signer)],
        about=found.about,
        loss_recorded=bool(losses_since(one, other) or losses_since(other, one)),
    )
    return fork, histories


def verify_fork(path: FilePath, *, keys: Sequence[str] = ()) -> Fork:
    """What a proof of a fork proves. It needs no ledger and no bundle, and remembers nothing.

    Raises `InputError` if it proves nothing, and `UnavailableError` if no trusted key signed it.
    """
    trust = load_credentials(load_config().settings, keys).trust()
    text = read_text(Path(path), limit=_MAX_PROOF_BYTES)
    try:
        fork, histories = _open_proof(ForkProof.model_validate_json(text))
        is_trusted = all(trust.accepts(each.signer, each.authority) for each in histories)
    except (ValidationError, EvidenceError) as error:
        # Not exit 3, by which anyone could make an honest ledger look forked to a script.
        why = describe(error) if isinstance(error, ValidationError) else error
        raise InputError(
            "NOT_A_PROOF", f"{path} proves no fork: {why}", "Give the file that `verify` named."
        ) from error
    if not is_trusted:
        raise signer_unknown(fork.origin)
    return fork
