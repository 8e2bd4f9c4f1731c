"""What was said about a run after it began: reviews, voids, sign-offs and revocations."""

from dataclasses import dataclass, field

from evalledger.domain import streams
from evalledger.domain.authority import check_attestation
from evalledger.domain.entries import Entry
from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import Reviewed, Revoked, RunStarted, RunVoided, SignedOff
from evalledger.domain.evidence import Evidence
from evalledger.domain.model import Model
from evalledger.domain.proofs.merkle import leaf_hash


class Void(Model):
    """`reason` is None where it was withheld."""

    time: str
    by: str
    reason: str | None


class SignOff(Model):
    """`name` is the name in the signer's own key. Compare `key` with the one that they gave you."""

    name: str
    key: str
    date: str


class Revocation(Model):
    target: str
    name: str
    pinned_as: str | None
    time: str
    reason: str | None

    @property
    def dependency(self) -> str:
        return dependency(self.target, self.pinned_as)


def dependency(target: str, pinned_as: str | None) -> str:
    return target if pinned_as is None else f"{target} as {pinned_as}"


def void_claim(run_id: str) -> tuple[str, ...]:
    return RunVoided.topic, run_id


def sign_off_claim(origin: str, run_id: str, run_head: str, date: str) -> tuple[str, ...]:
    return SignedOff.topic, origin, run_id, run_head, date


def _reason(entry: Entry) -> str | None:
    return None if entry.salted is None else str(entry.content())


@dataclass
class Notes:
    """`reviews` holds every label in order, so the last one for an item is the one that counts."""

    void: Void | None = None
    sign_offs: list[SignOff] = field(default_factory=list)
    reviews: list[Reviewed] = field(default_factory=list)


def read_notes(evidence: Evidence, run_id: str) -> Notes:
    notes = Notes()
    for entry in evidence.read(streams.notes_stream(run_id)):
        event = entry.event()
        if isinstance(event, Reviewed):
            notes.reviews.append(event)
        elif isinstance(event, RunVoided):
            key = evidence.authority.check_member(event.by, *void_claim(run_id))
            notes.void = Void(time=str(entry.member("time")), by=str(key), reason=_reason(entry))
        else:
            notes.sign_offs.append(_sign_off(evidence, run_id, entry.event_of(SignedOff)))
    return notes


def _sign_off(evidence: Evidence, run_id: str, event: SignedOff) -> SignOff:
    claim = sign_off_claim(evidence.checkpoint.origin, run_id, event.run_head, event.date)
    key = check_attestation(event.by, *claim)
    last = evidence.last(streams.run_stream(run_id))
    if last is None or leaf_hash(last.state).hex() != event.run_head:
        raise EvidenceError("BAD_SIGNATURE", f"{key.name} signed another version of run {run_id}")
    return SignOff(name=key.name, key=str(key), date=event.date)


def read_revocations(evidence: Evidence) -> list[Revocation]:
    return [
        Revocation(
            **vars(entry.event_of(Revoked)), time=str(entry.member("time")), reason=_reason(entry)
        )
        for entry in evidence.read(streams.REVOCATIONS)
    ]


def dependencies(started: RunStarted) -> set[str]:
    """All that a revocation can name and the run depends on."""
    digests = {dependency(p.digest, as_) for p in started.pins.values() for as_ in (None, p.name)}
    return {*digests, *started.rule_versions.values(), started.rules}


def revoking(revocations: list[Revocation], targets: set[str]) -> list[Revocation]:
    return [revocation for revocation in revocations if revocation.dependency in targets]
