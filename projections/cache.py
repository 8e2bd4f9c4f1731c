"""The cached outcome of a concluded run: an attestation on one line, and the outcome on the next.

It is signed because `runs` prints it without folding the run, and no checkpoint covers it.
"""

from pydantic import ValidationError

from evalledger.domain.authority import attest
from evalledger.domain.documents import digest_bytes
from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import Attestation, RunConcluded
from evalledger.domain.proofs.keys import SigningKey
from evalledger.projections.outcome import Outcome
from evalledger.projections.run import RecordedRun


def _claim(run_id: str, body: bytes) -> tuple[str, ...]:
    return "Outcome", run_id, digest_bytes(body)


def seal_cached(run_id: str, outcome: Outcome, key: SigningKey) -> bytes:
    body = outcome.model_dump_json().encode()
    return attest(key, *_claim(run_id, body)).model_dump_json().encode() + b"\n" + body


def open_cached(run: RecordedRun, cached: bytes | None) -> Outcome | None:
    """None unless a key of the ledger signed it, and it agrees with the run's conclusion."""
    attestation, _, body = (cached or b"").partition(b"\n")
    try:
        by = Attestation.model_validate_json(attestation)
        run.evidence.authority.check_member(by, *_claim(run.id, body))
        outcome = Outcome.model_validate_json(body)
    except (ValidationError, EvidenceError):
        return None
    last = run.evidence.last(run.stream)
    is_current = last and last.name == RunConcluded.topic and last.event() == outcome.conclusion()
    return outcome if is_current else None
