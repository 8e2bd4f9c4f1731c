"""The metrics and gates of a routing run, and Skillmux's own metrics recomputed."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

from evalledger.domain.documents import utf16_order
from evalledger.domain.metrics import Metric, Sample, mean, percentile
from evalledger.domain.policy import Limitation, Measures
from evalledger.domain.suites.outputs import incompleteness
from evalledger.domain.suites.routing.ranks import CLASSES, RecallSettings
from evalledger.domain.trials import Trial

Shape = Literal["new", "old"]
# A judged case's score, from the ranks of its expected skills and their number.
Scorer = Callable[[list[int], int], float]


def _recall(k: int) -> Scorer:
    return lambda ranks, expected: sum(rank <= k for rank in ranks) / expected


def _hit(k: int) -> Scorer:
    return lambda ranks, _: any(rank <= k for rank in ranks)


def _reciprocal_rank(ranks: list[int], _: int) -> float:
    return 1 / min(ranks) if ranks else 0


def _ndcg_at_10(ranks: list[int], expected: int) -> float:
    found, ideal = (
        sum(1 / math.log2(rank + 1) for rank in each if rank <= 10)
        for each in (ranks, range(1, expected + 1))
    )
    return found / ideal


class _Convention(NamedTuple):
    hybrid_order: str
    scorers: Mapping[str, Scorer]


# The old shape's "recall" is a hit rate, and its reranker never affects a figure.
_CONVENTIONS: dict[Shape, _Convention] = {
    "new": _Convention(
        "delivered",
        {
            "recall_at_5": _recall(5),
            "recall_at_10": _recall(10),
            "mrr": _reciprocal_rank,
            "ndcg_at_10": _ndcg_at_10,
        },
    ),
    "old": _Convention(
        "fused", {"recall_at_3": _hit(3), "recall_at_5": _hit(5), "mrr": _reciprocal_rank}
    ),
}


def _recall_key(settings: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(settings[name] for name in RecallSettings.model_fields if name in settings)


class RoutingTally:
    """`settings` are those that the run declared. Without recall settings, the commonest serve."""

    def __init__(self, shape: Shape, settings: Mapping[str, Any], repeats: int) -> None:
        self._repeats = repeats
        self._convention = _CONVENTIONS[shape]
        self._declared = _recall_key(settings)
        self._cases_by_settings: dict[tuple[Any, ...], set[str]] = defaultdict(set)
        self._counts: Counter[str] = Counter()
        # Judged cases by whether their kind is pooled (None without one), and their pool's result.
        self._pools: Counter[tuple[bool | None, bool]] = Counter()
        self._latencies: list[Sample] = []
        self._scores: dict[str, list[Sample]] = {
            f"{stage}/{name}": []
            for stage in ("lexical", "hybrid")
            for name in self._convention.scorers
        }
        self._over_budget: set[str] = set()

    def add(self, trial: Trial) -> None:
        if trial.reply.error is not None:
            self._counts["unanswered" if trial.is_unanswered else "unusable"] += 1
            return
        facts: Mapping[str, Any] = trial.judged.facts
        latency = facts.get("latency", trial.reply.latency_ms or 0)
        self._latencies.append(Sample(trial.reply.case, latency))
        self._counts["undegraded"] += not facts["degraded"]
        if facts["overBudget"]:
            self._over_budget.add(trial.reply.case)
        self._cases_by_settings[_recall_key(facts["settings"])].add(trial.reply.case)
        if not facts["expected"]:
            self._counts["decided non-matches"] += facts["outcome"] is not None
            self._counts["false matches"] += facts["outcome"] == "matched"
            return
        (item,) = trial.judged.results
        self._counts[f"class/{item.reason}"] += 1
        self._pools[facts["pooledKind"], facts["inPool"]] += 1
        for stage, order in (("lexical", "lexical"), ("hybrid", self._convention.hybrid_order)):
            for name, scorer in self._convention.scorers.items():
                score = scorer(facts[order], facts["expected"])
                self._scores[f"{stage}/{name}"].append(Sample(trial.reply.case, score))

    def _gates(self) -> dict[str, list[str]]:
        cases = self._cases_by_settings
        usual = self._declared or max(cases, key=lambda key: (len(cases[key]), key), default=())
        others = {case for key in cases.keys() - {usual} for case in cases[key]}
        gates = {"RERANK_BUDGET_RESPECTED": self._over_budget, "SETTINGS_CONSTANT": others}
        return {gate: sorted(each, key=utf16_order) for gate, each in gates.items()}

    def measures(self) -> Measures:
        counts, latencies, judged = self._counts, self._latencies, self._pools.total()
        pooled = True if any(kind is not None for kind, _ in self._pools) else None
        hits, misses = self._pools[pooled, True], self._pools[pooled, False]
        rate = partial(Metric.rate, repeats=self._repeats)
        failed, unanswered = counts["unanswered"] + counts["unusable"], counts["unanswered"]
        trials = len(latencies) + failed
        metrics = {
            **{f"class/{name}": rate(counts[f"class/{name}"], judged) for name in CLASSES},
            "poolRecall": rate(hits, hits + misses),
            "undegradedRate": rate(counts["undegraded"], trials),
            "latencyP95Ms": percentile(latencies, 95),
            "falseMatchRate": rate(counts["false matches"], counts["decided non-matches"]),
            **{
                # Skillmux reports 0 where no case was judged.
                name: mean(scores) if judged else Metric(value=0, cases=0)
                for name, scores in self._scores.items()
            },
        }
        measures = Measures(
            metrics, self._gates(), incompleteness(failed, trials) if failed else []
        )
        if unanswered:
            best = {
                "poolRecall": rate(hits + unanswered, hits + misses + unanswered),
                "undegradedRate": rate(counts["undegraded"] + unanswered, trials),
                "class/correct": rate(counts["class/correct"] + unanswered, judged + unanswered),
            }
            measures.if_answered = Measures(
                metrics | best, measures.gates, unmeasured=measures.unmeasured
            )
        if not counts["decided non-matches"]:
            measures.unmeasured.add("falseMatchRate")
            measures.limitations.append(
                Limitation(
                    code="FALSE_MATCHES_NOT_MEASURED",
                    message="No non-match case has an outcome, so false matches are unmeasured.",
                    metric="falseMatchRate",
                )
            )
        return measures
