"""The built-in suites, one for each trust policy, and their metrics."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from evalledger.domain.errors import InputError
from evalledger.domain.events import ComparatorJudged, Result, RunStarted
from evalledger.domain.metrics import Metric
from evalledger.domain.model import Facts
from evalledger.domain.pins import Document
from evalledger.domain.policy import Limitation, Measures, Policy, Threshold
from evalledger.domain.suites import outputs
from evalledger.domain.suites.base import Case, Suite, Tally
from evalledger.domain.suites.structural.proposals import REJECTIONS, Layout, Rule
from evalledger.domain.trials import Answer, Judgement, Trial

_RULES: dict[str, Rule] = {"structural-action.v1": "exact", "structural-action-guard.v1": "guard"}
_CONSISTENCY, _AGREEMENT = "contractConsistencyRate", "expectedChangeAgreementRate"
_CODES = (*REJECTIONS, outputs.JSON_INVALID, outputs.SCHEMA_INVALID)
# A table holds a boolean as text.
_EXPECTATIONS = {"true": True, "false": False, "null": None, "": None}
_LAYOUT = Layout()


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
        return Case(name, _EXPECTATIONS[spelling])

    def judge(
        self, case: Case, repeat: int, answer: Answer, gradings: Mapping[str, Answer]
    ) -> Judgement:
        rejection, items = None, []
        facts: Facts = {} if case.data is None else {"expect_change": case.data}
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
            if not rejection and case.data is not None:
                wrong = "CHANGE_NOT_EXPECTED" if proposal.has_change else "EXPECTED_CHANGE_MISSING"
                agrees = proposal.has_change == case.data
                items = [Result(passed=agrees, reason=None if agrees else wrong)]
        details = None
        if reason := rejection or (items and items[0].reason):
            details = [{"reason": reason, "output": outputs.excerpt(answer.output)}]
        judged = ComparatorJudged(case=case.id, repeat=repeat, results=items, facts=facts)
        return Judgement(outputs.trust_decision(case.id, repeat, rejection), judged, details)

    def tally(self, started: RunStarted) -> Tally:
        return _Tally(self.policy, started.plan.repeats)


class _Tally:
    def __init__(self, policy: Policy | None, repeats: int) -> None:
        self._policy = policy
        self._repeats = repeats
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

    def _rate(self, *counted: str, among: str = "trials") -> Metric:
        numerator = sum(self._counts[name] for name in counted)
        return Metric.rate(numerator, self._counts[among], repeats=self._repeats)

    def measures(self) -> Measures:
        counts, policy = self._counts, self._policy
        metrics = {
            _CONSISTENCY: self._rate("accepted"),
            "intendedNoOpRate": self._rate("no-ops"),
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
            highest = {
                _CONSISTENCY: self._rate("accepted", "unanswered"),
                _AGREEMENT: self._rate("agreeing", "unanswered expecting", among="expecting"),
            }
            best = {n: outputs.at_best(policy, n, metrics[n], m) for n, m in highest.items()}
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
