"""The built-in suites, one for each trust policy, and their metrics."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self

from pydantic.alias_generators import to_camel

from evalledger.domain.errors import InputError
from evalledger.domain.events import ComparatorJudged, Result, RunStarted
from evalledger.domain.metrics import Metric
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.model import Facts
from evalledger.domain.pins import Document
from evalledger.domain.policy import Limitation, Measures, Policy, Threshold
from evalledger.domain.suites import outputs
from evalledger.domain.suites.base import Case, Request, Suite, Tally
from evalledger.domain.suites.structural import prompt
from evalledger.domain.suites.structural.proposals import REJECTIONS, Layout, Rule
from evalledger.domain.trials import Answer, Judgement, Trial

_RULES: dict[str, Rule] = {"structural-action.v1": "exact", "structural-action-guard.v1": "guard"}
_CONSISTENCY, _AGREEMENT = "contractConsistencyRate", "expectedChangeAgreementRate"
_NO_OPS = "intendedNoOpRate"
_CODES = (*REJECTIONS, outputs.JSON_INVALID, outputs.SCHEMA_INVALID)
# A table holds a boolean as text.
_EXPECTATIONS = {"true": True, "false": False, "null": None, "": None}
_LAYOUT = Layout()


class _Prepared(NamedTuple):
    expects_change: bool | None
    shown: dict[str, Any]


class StructuralSuite(Suite):
    has_trust_rules = True

    def __init__(self, rules: str, name: str, documents: Mapping[str, Document]) -> None:
        super().__init__(name, documents)
        self.rules = rules
        self.rule_versions = {
            "trust": f"structural-{_RULES[rules]}@1.0.0",
            "comparator": "expected-change@1.0.0",
        }

    def case(self, name: str, row: dict[str, Any], base_row: dict[str, Any] | None) -> Case:
        spelling = outputs.as_text(row.get("expect_change")).strip().lower()
        if spelling not in _EXPECTATIONS:
            raise InputError("BAD_DATASET", "expect_change is not true or false", "Correct it.")
        shown = {key: value for key, value in row.items() if key not in ("id", "expect_change")}
        return Case(name, _Prepared(_EXPECTATIONS[spelling], shown))

    def for_live_run(self) -> Self:
        return type(self)(self.rules, self.name, {**self.documents, "prompt": prompt.live_prompt()})

    def request(self, case: Case) -> Request:
        return prompt.request(self.documents["prompt"].body, case.data.shown)

    def judge(
        self, case: Case, repeat: int, answer: Answer, gradings: Mapping[str, Answer]
    ) -> Judgement:
        rejection, items, expected = None, [], case.data.expects_change
        facts: Facts = {} if expected is None else {"expect_change": expected}
        if answer.error is not None:
            judged = ComparatorJudged(case=case.id, repeat=repeat, results=[], facts=facts)
            return Judgement(None, judged)
        try:
            proposal = _LAYOUT.read(outputs.as_json(answer.output))
        except outputs.Unreadable as fault:
            rejection = fault.code
        else:
            facts |= proposal._asdict()
            rejection = proposal.rejection(_RULES[self.rules])
            if not rejection and expected is not None:
                wrong = "CHANGE_NOT_EXPECTED" if proposal.has_change else "EXPECTED_CHANGE_MISSING"
                agrees = proposal.has_change == expected
                items = [Result(passed=agrees, reason=None if agrees else wrong)]
        details = None
        if reason := rejection or (items and items[0].reason):
            details = [{"reason": reason, "output": outputs.excerpt(answer.output)}]
        judged = ComparatorJudged(case=case.id, repeat=repeat, results=items, facts=facts)
        return Judgement(outputs.trust_decision(case.id, repeat, rejection), judged, details)

    def tally(self, started: RunStarted) -> Tally:
        return _Tally(self.policy, started)

    def reading(self, metric: str) -> Reading:
        if metric in (_CONSISTENCY, _AGREEMENT):
            return Reading()
        return Reading(None if metric == _NO_OPS else "lower")


class _Tally:
    def __init__(self, policy: Policy | None, started: RunStarted) -> None:
        self._policy = policy
        self._repeats, self._edition = started.plan.repeats, started.edition
        self._counts: Counter[str] = Counter()

    def add(self, trial: Trial) -> None:
        call, judged = trial.reply, trial.judged
        accepted, expects = trial.is_usable, "expect_change" in judged.facts
        unanswered = trial.is_unanswered
        found = {
            "trials": True,
            "accepted": accepted,
            "no-ops": accepted and not judged.facts["has_change"],
            "expecting": expects,
            "agreeing": any(item.passed for item in judged.results),
            "failed": call.error is not None,
            "unanswered": unanswered,
            "unanswered expecting": unanswered and expects,
            trial.code or "": True,
        }
        self._counts.update(name for name, is_so in found.items() if is_so)

    def _rate(self, counted: str, among: str = "trials") -> Metric:
        return Metric.rate(self._counts[counted], self._counts[among], repeats=self._repeats)

    def _at_best(self, name: str, passed: str, unanswered: str, among: str) -> Metric:
        counts = self._counts
        rate = partial(Metric.rate, denominator=counts[among], repeats=self._repeats)
        passes = range(counts[passed], counts[passed] + counts[unanswered] + 1)
        return outputs.at_best(self._policy, name, rate, passes, self._edition)

    def measures(self) -> Measures:
        counts, policy = self._counts, self._policy
        metrics = {
            _CONSISTENCY: self._rate("accepted"),
            _NO_OPS: self._rate("no-ops"),
            _AGREEMENT: self._rate("agreeing", among="expecting"),
            **{_rate_name(code): self._rate(code) for code in _CODES},
        }
        limitations = outputs.incompleteness(counts["failed"], counts["trials"])
        if not (policy and any(each.metric == _AGREEMENT for each in policy.thresholds)):
            message = "A pass shows consistency with the declaration, not that it is right."
            limitations.append(Limitation(code="CONSISTENCY_ONLY", message=message))
        measures = Measures(metrics, limitations=limitations)
        measures.coverage["cases"] = counts["trials"] // self._repeats
        if counts["unanswered"]:
            best = {
                _CONSISTENCY: self._at_best(_CONSISTENCY, "accepted", "unanswered", "trials"),
                _AGREEMENT: self._at_best(
                    _AGREEMENT, "agreeing", "unanswered expecting", "expecting"
                ),
            }
            measures.if_answered = Measures(metrics | best)
        return measures


def _rate_name(code: str) -> str:
    return to_camel(f"{code.lower()}_rate")


def built_in(name: str) -> StructuralSuite:
    threshold = Threshold(metric=_CONSISTENCY, operator="min", value=0.95, critical=True)
    body = {"thresholds": [threshold.model_dump()]}
    policy = Document.of("policy", "structural-action", "1.0.0", body)
    return StructuralSuite(f"{name}.v1", name, {"policy": policy})


restore = StructuralSuite
