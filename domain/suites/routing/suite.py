"""The routing suite's documents, identity and judgement."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalledger.domain.documents import parse_output
from evalledger.domain.events import ComparatorJudged, Result, RunStarted
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.model import Model, validated
from evalledger.domain.pins import Document
from evalledger.domain.suites.base import Case, Suite, Tally
from evalledger.domain.suites.routing.ranks import Labels, Routed, classify, facts_of
from evalledger.domain.suites.routing.scoring import RoutingTally, Shape
from evalledger.domain.trials import Answer, Judgement

NAME = "routing"
LABELS_HINT = 'A case looks like {"query": "...", "relevant_skill_ids": ["..."]}.'
_DEFAULT_THRESHOLDS = [
    {"metric": "poolRecall", "operator": "min", "value": 1, "critical": True},
    {"metric": "undegradedRate", "operator": "min", "value": 0.99, "critical": True},
    {"metric": "falseMatchRate", "operator": "max", "value": 0, "critical": True},
]
_ROUTED_HINT = "An output has `retrieval`, `latency_ms`, `recall_settings` and `candidates`."
_MOST_SKILLS_SHOWN = 5


class _Criteria(Model):
    """The shape of the report decides what Skillmux's own metrics mean."""

    shape: Shape


def _routed(output: Any) -> Routed:
    with suppress(ValueError):
        output = parse_output(output)
    return validated(Routed, output, "BAD_RESPONSE", _ROUTED_HINT)


class RoutingSuite(Suite):
    rules = "routing.v1"
    rule_versions = {"trust": "routing-ranks@1.0.0", "comparator": "routing-classes@1.0.0"}
    has_own_datasets = True

    def __init__(self, name: str, documents: Mapping[str, Document]) -> None:
        super().__init__(name, documents)
        self.shape = validated(_Criteria, documents["criteria"].body, "BAD_CRITERIA").shape

    def case(self, name: str, row: dict[str, Any], base_row: dict[str, Any] | None) -> Case:
        return Case(name, validated(Labels, row, "BAD_DATASET", LABELS_HINT))

    def judge(
        self, case: Case, repeat: int, answer: Answer, gradings: Mapping[str, Answer]
    ) -> Judgement:
        if answer.error is not None:
            return Judgement(None, ComparatorJudged(case=case.id, repeat=repeat, results=[]))
        labels, routed = case.data, _routed(answer.output)
        facts = facts_of(labels, routed)
        if answer.latency_ms != routed.latency_ms:
            facts["latency"] = routed.latency_ms
        if labels.relevant_skill_ids:
            found = classify(labels, routed)
            item = Result(passed=found == "correct", reason=found, check="route")
        elif routed.outcome == "matched":
            item = Result(passed=False, reason="false_match", check="route")
        else:
            item = Result(passed=None, reason="non_match", check="route")
        detail = {
            "case": case.id,
            "class": item.reason,
            "expected": ", ".join(labels.relevant_skill_ids[:_MOST_SKILLS_SHOWN]),
            "delivered": ", ".join(routed.delivered[:_MOST_SKILLS_SHOWN]),
        }
        judged = ComparatorJudged(
            case=case.id,
            repeat=repeat,
            results=[item],
            abstained=routed.outcome == "no_match" or not routed.candidates,
            facts=facts,
        )
        return Judgement(None, judged, [detail] if item.passed is False else None)

    def expected(self, row: dict[str, Any]) -> Any:
        return row.get("relevant_skill_ids")

    def tally(self, started: RunStarted) -> Tally:
        return RoutingTally(self.shape, started.runtime.settings, started.plan.repeats)

    def reading(self, metric: str) -> Reading:
        if metric == "latencyP95Ms":
            # It varies with the machine and is traded for quality, so only a policy's cap counts.
            return Reading(None, "percentile")
        if metric.startswith("class/") and metric != "class/correct":
            # A case that moves from one kind of failure to another got no worse.
            return Reading(None)
        return Reading("lower" if metric == "falseMatchRate" else "higher")


def routing_suite(shape: Shape, policy: Document | None) -> RoutingSuite:
    default = Document.of("policy", NAME, "1.0.0", {"thresholds": _DEFAULT_THRESHOLDS})
    criteria = Document.of("criteria", NAME, None, {"shape": shape})
    return RoutingSuite(NAME, {"criteria": criteria, "policy": policy or default})


def built_in(name: str) -> Suite:
    return routing_suite("new", None)


def restore(rules: str, name: str, documents: Mapping[str, Document]) -> Suite:
    return RoutingSuite(name, documents)
