"""A proof that a ledger's keys signed two histories, which anyone with its first key can check.

It is the two histories, cut down to the hashes that show where they disagree. Either they give
different hashes to one span of events, or they conclude one run differently or in different places.
"""

from typing import Literal, NamedTuple

from evalledger.domain import streams
from evalledger.domain.histories import History, HistoryRecord
from evalledger.domain.model import Model


class ForkProof(Model):
    proof: Literal["evalledger fork v1"]
    histories: tuple[HistoryRecord, HistoryRecord]


class Contradiction(NamedTuple):
    """`about` says, for people, what the two disagree about."""

    about: str
    proof: ForkProof


def find_contradiction(one: History, other: History) -> Contradiction | None:
    """None does not mean that they agree: too little of them may be known."""
    if span := one.tree.disagreement(other.tree):
        about = f"their first {span[1]:,} events"
        return _contradiction(about, one.record(span), other.record(span))
    for stream, end in one.conclusions.items():
        if other.conclusions.get(stream, end) != end:
            about = f"the end of run {streams.run_of(stream)}"
            return _contradiction(about, _concluding(one, stream), _concluding(other, stream))
    return None


def _concluding(history: History, stream: str) -> HistoryRecord:
    index = history.conclusions[stream].at
    return history.record((index, index + 1), [stream])


def _contradiction(about: str, one: HistoryRecord, other: HistoryRecord) -> Contradiction:
    return Contradiction(about, ForkProof(proof="evalledger fork v1", histories=(one, other)))
