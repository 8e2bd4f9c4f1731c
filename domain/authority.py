"""Who may sign for a ledger, and whether the reader has a reason to believe them.

The `ledger` stream names the first key, and every later change is attested by a key that is active
at that point. Trust flows forward only, from a key that the reader holds to the keys it added:
anyone can list somebody else's public key in a ledger of their own.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from evalledger.domain.documents import canonical
from evalledger.domain.entries import Entry, Head
from evalledger.domain.errors import EvidenceError, InputError, UnavailableError
from evalledger.domain.events import (
    Attestation,
    KeyAdded,
    KeyRetired,
    LedgerCreated,
    RollbackAccepted,
)
from evalledger.domain.proofs.encoding import format_base64, parse_base64
from evalledger.domain.proofs.keys import SigningKey, VerifierKey
from evalledger.domain.proofs.merkle import leaf_hash


def _message(claim: tuple[str, ...]) -> bytes:
    # A JSON array can be neither a checkpoint, which ends in LF, nor a DSSE message.
    return canonical(["evalledger attestation v1", *claim])


def attest(key: SigningKey, *claim: str) -> Attestation:
    return Attestation(key=str(key.verifier), signature=format_base64(key.sign(_message(claim))))


def check_attestation(attestation: Attestation, *claim: str) -> VerifierKey:
    """Return the key that signed `claim`, whose first member is the name of the event."""
    key = _recorded_key(attestation.key)
    try:
        if key.signed(_message(claim), parse_base64(attestation.signature)):
            return key
    except ValueError:
        pass
    raise EvidenceError("BAD_SIGNATURE", f"{claim[0]} is not signed by the key that it names")


def _recorded_key(text: str) -> VerifierKey:
    try:
        return VerifierKey.parse(text)
    except InputError as error:
        raise EvidenceError("BAD_KEY", f"a recorded key is malformed: {error}") from error


@dataclass
class KeyState:
    holder: str | None
    added_by: VerifierKey | None
    added_at: str
    retired_at: str | None = None


@dataclass
class Authority:
    origin: str
    keys: dict[VerifierKey, KeyState]
    head: Head
    rollbacks: list[RollbackAccepted] = field(default_factory=list)

    @classmethod
    def fold(cls, entries: Iterable[Entry]) -> "Authority":
        """Raises `EvidenceError` for a change that no active key attested."""
        stream = list(entries)
        if not stream:
            raise EvidenceError("MISSING_EVENT", "the ledger's first event is missing")
        created = stream[0].event_of(LedgerCreated)
        first = KeyState(None, None, stream[0].member("time"))
        authority = cls(created.origin, {_recorded_key(created.key): first}, Head())
        for entry in stream:
            if entry.position > 1:
                authority._apply(entry)
            authority.head = Head(entry.position, leaf_hash(entry.state))
        return authority

    def _apply(self, entry: Entry) -> None:
        event = entry.event()
        if isinstance(event, RollbackAccepted):
            self.rollbacks.append(event)
            return
        if not isinstance(event, KeyAdded | KeyRetired):
            raise EvidenceError("BAD_EVENT", f"{entry.place} does not belong there")
        signer = check_attestation(event.by, *self.claim(type(event), event.key))
        key = _recorded_key(event.key)
        possible = key not in self.keys if isinstance(event, KeyAdded) else key in self.active
        if signer not in self.active or not possible:
            raise EvidenceError("BAD_SIGNATURE", f"{entry.place} was not authorised")
        if isinstance(event, KeyAdded):
            self.keys[key] = KeyState(event.holder, signer, entry.member("time"))
        else:
            self.keys[key].retired_at = entry.member("time")

    def claim(self, change: type[KeyAdded | KeyRetired], key: str) -> tuple[str, ...]:
        """What attests a change of keys. The stream's head ties it to this point in history."""
        return change.topic, key, self.head.hash.hex()

    @property
    def active(self) -> list[VerifierKey]:
        return [key for key, state in self.keys.items() if state.retired_at is None]

    @property
    def losses(self) -> list[RollbackAccepted]:
        """The recoveries in which this ledger gave up events of its own."""
        return [each for each in self.rollbacks if each.lost_size > each.restored_size]

    def check_member(self, attestation: Attestation, *claim: str) -> VerifierKey:
        """As `check_attestation`, for what only a key of this ledger, past or present, may sign."""
        if (key := check_attestation(attestation, *claim)) not in self.keys:
            raise EvidenceError("BAD_SIGNATURE", f"{claim[0]} is signed by no key of the ledger")
        return key

    def holder(self, key: str) -> str | None:
        return next((state.holder for each, state in self.keys.items() if str(each) == key), None)

    def ancestry(self, key: VerifierKey) -> list[VerifierKey]:
        """The key, the one that added it, and so on up to the first."""
        keys = [key]
        while (parent := self.keys[keys[-1]].added_by) is not None:
            keys.append(parent)
        return keys

    def descends_from(self, key: VerifierKey, trusted: Collection[VerifierKey]) -> bool:
        return any(each in trusted for each in self.ancestry(key))


@dataclass(frozen=True)
class Trust:
    """The keys that a reader holds. With `exclusive`, the evidence must come from one of them."""

    keys: frozenset[VerifierKey]
    exclusive: bool = False

    def accepts(self, signer: VerifierKey, authority: Authority) -> bool:
        """False if no key speaks for this origin. Raises if one does and the signer is another."""
        if authority.descends_from(signer, self.keys):
            return True
        # A team member holds a key of this ledger, and has yet to trust the key that added it.
        is_member = any(key in authority.keys for key in self.keys)
        if self.exclusive or (not is_member and any(k.name == signer.name for k in self.keys)):
            raise EvidenceError(
                "WRONG_SIGNER",
                f"signed by {signer}, which does not descend from a trusted key",
                "It was signed again by someone else, or this is not the ledger's first key.",
            )
        return False


def signer_unknown(origin: str, result: object = None) -> UnavailableError:
    return UnavailableError(
        "SIGNER_UNKNOWN",
        f"intact, signer unknown: no trusted key speaks for {origin}",
        "Get the ledger's first verifier key from its owner, not from the evidence. "
        "Pass it with --key, or keep it with `evalledger trust KEY`.",
        result=result,
    )
