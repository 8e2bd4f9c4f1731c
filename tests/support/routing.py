"""Made-up Skillmux reports. The skill that query N wants is at the fused rank 3N + 1."""

QUERIES = 5
_CANDIDATES = 20


def cases():
    """Five queries that want a skill each, and one that wants none."""
    wanted = [[f"skill-{3 * number + 1}"] for number in range(QUERIES)] + [[]]
    return [
        {"query": f"Private query {number}", "relevant_skill_ids": skills}
        for number, skills in enumerate(wanted)
    ]


def _case(labels, k, *, fails):
    """The reranker puts the wanted skill first, if it is among the `k` that it is given."""
    names = [f"skill-{rank}" for rank in range(1, _CANDIDATES + 1)]
    pool = sorted(names[:k], key=lambda name: name not in labels["relevant_skill_ids"])
    candidates = [
        {
            "skill_id": name,
            "lexical_rank": rank,
            "fused_rank": rank,
            "reranked_rank": pool.index(name) + 1 if name in pool and not fails else None,
        }
        for rank, name in enumerate(names, 1)
    ]
    return labels | {
        "retrieval": "hybrid" if fails else "reranked",
        "degraded_from": "reranked" if fails else None,
        "degradation_reason": "reranker_unavailable" if fails else None,
        "latency_ms": 1000 if fails else 2 * k,
        "recall_settings": {"k_lexical": 20, "k_vector": 20, "k_rerank": k},
        "candidates": candidates,
    }


def report(k=5, *, fails=False):
    data = {
        "queries": QUERIES + 1,
        "judged_queries": QUERIES,
        "unjudged_queries": 1,
        "lexical": {},
        "hybrid": {},
        "cases": [_case(labels, k, fails=fails) for labels in cases()],
    }
    return {"schema_version": 1, "ok": True, "target": "local", "data": data}


def old_report():
    """From before Skillmux kept the queries that want no skill."""
    document = report()
    data = document["data"]
    del data["judged_queries"], data["unjudged_queries"], data["cases"][-1]
    data["queries"] = QUERIES
    for case in data["cases"]:
        case |= {"expected": case.pop("relevant_skill_ids"), "outcome": "matched"}
    return document
