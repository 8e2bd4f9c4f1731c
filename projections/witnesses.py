"""How much of the evidence a witness has vouched for."""

from typing import NamedTuple

from evalledger.domain import streams
from evalledger.domain.events import Witnessed
from evalledger.domain.evidence import Evidence, ProvingEvidence
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.cosignature import WitnessKey


class Cosigned(NamedTuple):
    """The first `size` events were the whole log, as the witness knew it at the time `seconds`."""

    size: int
    seconds: int


def cosigned_checkpoints(evidence: Evidence) -> dict[str, Checkpoint]:
    """The largest that is recorded for each witness's key. They are claims, and unchecked."""
    largest: dict[str, Checkpoint] = {}
    for entry in evidence.read(streams.WITNESSES):
        event = entry.event_of(Witnessed)
        checkpoint = Checkpoint.parse(event.checkpoint.encode())
        if checkpoint.size >= largest.get(event.key, checkpoint).size:
            largest[event.key] = checkpoint
    return largest


def check_witness(evidence: ProvingEvidence, key: WitnessKey) -> Cosigned | None:
    """None if it cosigned nothing. Raises for a forged cosignature, or one of another history."""
    if (checkpoint := cosigned_checkpoints(evidence).get(str(key))) is None:
        return None
    seconds = key.cosigned_at(checkpoint)
    evidence.check_extends(checkpoint)
    return Cosigned(checkpoint.size, seconds)


def is_covered(evidence: ProvingEvidence, run_id: str, size: int) -> bool:
    """Whether the whole run is among the first `size` events."""
    return evidence.prove_last(streams.run_stream(run_id)).index < size


def runs_under(evidence: ProvingEvidence, size: int) -> list[str]:
    run_ids = map(streams.run_of, evidence.streams(streams.RUNS))
    return [run_id for run_id in run_ids if is_covered(evidence, run_id, size)]
