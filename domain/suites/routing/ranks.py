"""A routed request, and what its ranks say. The facts kept here hold no query and no skill."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from evalledger.domain.model import MAX_SAFE_INTEGER, Count, Facts, Model

Rank = Annotated[int, Field(ge=1, le=MAX_SAFE_INTEGER)]
Stage = Literal["lexical_rank", "fused_rank", "reranked_rank"]
FailureClass = Literal[
    "correct", "degraded", "retrieval_miss", "fusion_order", "ownership", "reranker_error"
]
CLASSES: tuple[FailureClass, ...] = get_args(FailureClass)
Degradation = Literal[
    "embedding_timeout",
    "embedding_unavailable",
    "embedding_protocol_error",
    "reranker_timeout",
    "reranker_unavailable",
    "reranker_protocol_error",
]
_POOLED_KINDS = ("direct", "investigation")


class Labels(Model, extra="ignore"):
    """A case. One with no relevant skill is a non-match, and is not judged."""

    query: str
    relevant_skill_ids: list[str]
    kind: str | None = None
    same_topic: list[str] = []


class RecallSettings(Model, extra="ignore"):
    k_lexical: Count
    k_vector: Count
    k_rerank: Count


class Candidate(Model, extra="ignore"):
    skill_id: str
    lexical_rank: Rank | None
    fused_rank: Rank | None
    reranked_rank: Rank | None


class Routed(Model, extra="ignore"):
    """The router's answer to one query."""

    retrieval: Literal["reranked", "hybrid", "lexical"]
    degraded_from: Literal["reranked", "hybrid"] | None = None
    degradation_reason: Degradation | None = None
    outcome: Literal["matched", "ambiguous", "no_match"] | None = None
    latency_ms: Annotated[float, Field(ge=0, le=MAX_SAFE_INTEGER)]
    recall_settings: RecallSettings
    candidates: list[Candidate]

    @property
    def is_degraded(self) -> bool:
        return bool(self.degraded_from or self.degradation_reason)

    def order(self, *stages: Stage) -> list[str]:
        """The skills as ranked by the first of `stages` that ranked any."""
        for stage in stages:
            ranks = [(getattr(each, stage), each.skill_id) for each in self.candidates]
            if ranked := sorted(pair for pair in ranks if pair[0] is not None):
                return list(dict.fromkeys(skill for _, skill in ranked))
        return []

    @property
    def delivered(self) -> list[str]:
        return self.order("reranked_rank", "fused_rank", "lexical_rank")

    @property
    def pool(self) -> list[str]:
        """What the reranker is given."""
        return self.order("fused_rank", "lexical_rank")[: self.recall_settings.k_rerank]

    @property
    def is_over_budget(self) -> bool:
        budget = self.recall_settings.k_rerank
        reranked = [each.fused_rank for each in self.candidates if each.reranked_rank]
        return len(reranked) > budget or any(not rank or rank > budget for rank in reranked)


def classify(labels: Labels, routed: Routed) -> FailureClass:
    expected, winner = set(labels.relevant_skill_ids), routed.delivered[:1]
    if expected.intersection(winner):
        return "correct"
    if routed.is_degraded:
        return "degraded"
    if expected.isdisjoint(each.skill_id for each in routed.candidates):
        return "retrieval_miss"
    if expected.isdisjoint(routed.pool):
        return "fusion_order"
    return "ownership" if set(labels.same_topic).intersection(winner) else "reranker_error"


def facts_of(labels: Labels, routed: Routed) -> Facts:
    """The ranks of the expected skills in each order, and all else that the tally reads."""
    expected = set(labels.relevant_skill_ids)
    orders = {
        "lexical": routed.order("lexical_rank"),
        "fused": routed.order("fused_rank", "lexical_rank"),
        "delivered": routed.delivered,
    }
    return {
        "expected": len(expected),
        "pooledKind": None if labels.kind is None else labels.kind in _POOLED_KINDS,
        "inPool": not expected.isdisjoint(routed.pool),
        **{
            name: [rank for rank, skill in enumerate(order, 1) if skill in expected]
            for name, order in orders.items()
        },
        "retrieval": routed.retrieval,
        "outcome": routed.outcome,
        "degraded": routed.is_degraded,
        "degradation": routed.degradation_reason,
        "overBudget": routed.is_over_budget,
        "settings": routed.recall_settings.model_dump(),
    }
