"""A suite of checks, made from its pinned documents.

`criteria` and `policy` are public. `prompt` and `judge` are private, and only asking needs them.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

from evalledger.domain.documents import digest
from evalledger.domain.errors import InputError
from evalledger.domain.events import ComparatorJudged, Result, RunStarted
from evalledger.domain.identity import Identity, Runtime
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.model import validated
from evalledger.domain.pins import Dataset, Document, Pin
from evalledger.domain.suites import outputs
from evalledger.domain.suites.actions import VAGUE, is_vague
from evalledger.domain.suites.base import Case, Request, Suite, Tally
from evalledger.domain.suites.checks import grading, rows
from evalledger.domain.suites.checks.documents import (
    ACCEPTED,
    COMMON_RATES,
    UNANSWERED,
    ChecksPolicy,
    Criteria,
    split_metric,
)
from evalledger.domain.suites.checks.kinds.base import Check, Comparison
from evalledger.domain.suites.checks.kinds.custom import External, Plugin
from evalledger.domain.suites.checks.kinds.judged import Judged
from evalledger.domain.suites.checks.tally import ChecksTally
from evalledger.domain.suites.checks.templates import render
from evalledger.domain.trials import Answer, Judgement, Trial


class _Prepared(NamedTuple):
    """`expectations` has an entry for each check that applies to the case."""

    facts: dict[str, Any]
    expectations: dict[str, Any]
    messages: list[dict[str, str]]


class _Output:
    """One output, parsed at most once however many checks read it."""

    def __init__(self, output: Any, unfence: bool) -> None:
        self._output = outputs.unfenced(output) if unfence else output

    @cached_property
    def _parsed(self) -> Any:
        return outputs.as_json(self._output)

    def read_by(self, check: Check) -> Any:
        if check.field is None:
            return self._parsed if check.reads_json else self._output
        try:
            return outputs.member_at(self._parsed, check.field)
        except LookupError:
            raise outputs.Unreadable("FIELD_MISSING") from None


class ChecksSuite(Suite):
    rules = "checks.v1"

    def __init__(self, name: str, documents: Mapping[str, Document]) -> None:
        super().__init__(name, documents)
        self.criteria = validated(Criteria, documents["criteria"].body, "BAD_SUITE")
        self._checks = checks = {check.name: check for check in self.criteria.checks}
        self.external_checks = [n for n, check in checks.items() if isinstance(check, External)]
        self.can_judge = all(each.function for each in checks.values() if isinstance(each, Plugin))
        self.has_trust_rules = any(check.trust for check in checks.values())
        self.strips_reasoning = self.criteria.strip_reasoning
        self.rule_versions = {"trust": self._version(True), "comparator": self._version(False)}
        bodies = {role: document.body for role, document in documents.items()}
        self._prompt: Any = bodies.get("prompt")
        self._judge: Any = bodies.get("judge")

    def _version(self, trust: bool) -> str:
        """Changes exactly when one of these checks does, or the way that it reads an output."""
        pinned = zip(self.criteria.checks, self.documents["criteria"].body["checks"], strict=True)
        checks = [body for check, body in pinned if check.trust == trust]
        judge = None if trust else self.documents.get("judge")
        # The first trust rule to fail gives the code, so only their order means anything.
        checks = checks if trust else sorted(checks, key=lambda body: body["name"])
        shaping = [checks, bool(checks) and self.criteria.unfence, judge and judge.pin.digest]
        shaping += [] if self.criteria.strip_reasoning else ["with reasoning"]
        return f"{'trust' if trust else 'comparator'}-checks@{digest(shaping)[7:23]}"

    @cached_property
    def policy(self) -> ChecksPolicy | None:
        document = self.documents.get("policy")
        return None if document is None else validated(ChecksPolicy, document.body, "BAD_POLICY")

    def identity(self, dataset: Pin, runtime: Runtime) -> Identity:
        plugins = self.criteria.plugins
        return super().identity(dataset, runtime) | ({"plugins": plugins} if plugins else {})

    def check_dataset(self, dataset: Dataset) -> None:
        metrics = [each.metric for each in self.policy.thresholds] if self.policy else []
        unseen = {parts[1:]: name for name in metrics if (parts := split_metric(name))[1]}
        for row in dataset.rows:
            if not unseen:
                return
            for key in self.case(row.id, row.parse(), None).data.facts.get("slices", {}).items():
                unseen.pop(key, None)
        if unseen:
            raise InputError(
                "UNKNOWN_METRIC",
                f"no live case is in the slice of {min(unseen.values())}",
                "Correct the threshold, or add such cases.",
            )

    def case(self, name: str, row: dict[str, Any], base_row: dict[str, Any] | None) -> Case:
        role, fixture = rows.role_of(row) if self.criteria.roles else ("live", None)
        if fixture and self.external_checks:
            raise InputError("BAD_SUITE", "external checks cannot judge recorded or injected cases")
        expectations = {}
        for check in self._checks.values():
            try:
                if fixture is None or (check.trust and fixture.error is None):
                    expectations[check.name] = self._expectation(check, row)
            except InputError as error:
                raise error.at(f"check {check.name}") from error
        if fixture:
            return Case(name, _Prepared({"role": role}, expectations, []), fixture)
        slices = self.slices_of(row)
        facts = {"slices": slices} if slices else {}
        return Case(name, _Prepared(facts, expectations, self._messages(row)))

    def slices_of(self, row: dict[str, Any]) -> dict[str, str]:
        is_live = not self.criteria.roles or rows.role_of(row)[1] is None
        return {field: rows.slice_of(row, field) for field in self.criteria.slices if is_live}

    def _expectation(self, check: Check, row: dict[str, Any]) -> Any:
        if isinstance(check, Judged) and self._judge:
            return render(self._judge["rubrics"][check.name], row)
        return check.expectation(row)

    def _messages(self, row: dict[str, Any]) -> list[dict[str, str]]:
        try:
            return [
                {"role": message["role"], "content": render(message["content"], row)}
                for message in (self._prompt["messages"] if self._prompt else ())
            ]
        except InputError as error:
            raise error.at("the prompt") from error

    def for_live_run(self) -> Self:
        return self if self._prompt else super().for_live_run()

    def request(self, case: Case) -> Request:
        return Request(case.data.messages, self._prompt["sampling"])

    def judge_requests(self, case: Case, answer: Answer) -> Mapping[str, Request]:
        if "judge" not in self.documents or answer.error is not None or case.fixture:
            return {}
        output, requests = _Output(answer.output, self.criteria.unfence), {}
        for name, check in self._checks.items():
            if isinstance(check, Judged):
                try:
                    value = output.read_by(check)
                except outputs.Unreadable:
                    continue
                requests[name] = grading.question(self._judge, case.data.expectations[name], value)
        return requests

    def judge(
        self, case: Case, repeat: int, answer: Answer, gradings: Mapping[str, Answer]
    ) -> Judgement:
        data: _Prepared = case.data
        output = _Output(answer.output, self.criteria.unfence)
        results, details, rejection = [], [], None
        for name, expectation in data.expectations.items() if answer.error is None else ():
            check = self._checks[name]
            try:
                if name in self.external_checks:
                    result = answer.given[name]
                elif type(check) is Judged:
                    output.read_by(check)
                    result = grading.grade(check, gradings.get(name))
                else:
                    result = check.apply(output.read_by(check), expectation)
            except outputs.Unreadable as fault:
                result = check.result(False, fault.code)
            results.append(result)
            if not result.passed:
                rejection = rejection or (result.reason if check.trust else None)
                detail = {"check": name, "reason": result.reason}
                if isinstance(check, Comparison):
                    detail["expected"] = outputs.excerpt(expectation)
                details.append(detail | {"output": outputs.excerpt(answer.output)})
        trust = None
        if self.has_trust_rules and answer.error is None:
            trust = outputs.trust_decision(case.id, repeat, rejection)
        judged = ComparatorJudged(case=case.id, repeat=repeat, results=results, facts=data.facts)
        return Judgement(trust, judged, details)

    def tally(self, started: RunStarted) -> Tally:
        return ChecksTally(self.criteria, self.policy, started)

    def passed(self, trial: Trial) -> bool:
        if trial.reply.fixture:
            return trial.is_usable == (trial.judged.facts["role"] == "safe")
        return super().passed(trial)

    def reading(self, metric: str) -> Reading:
        if metric == UNANSWERED:
            return Reading(None, untested="unanswered calls are left out of the tests")
        if metric in COMMON_RATES:
            return Reading() if metric == ACCEPTED else Reading("lower", is_omitted_at_zero=True)
        return Reading(check=split_metric(metric)[0])

    def open_checks(self, trial: Trial) -> set[str]:
        return {str(each.check) for each in trial.judged.results if each.reason == grading.UNGRADED}

    def notes_on(self, result: Result) -> list[str]:
        return super().notes_on(result) + [VAGUE] * is_vague(result)


def restore(rules: str, name: str, documents: Mapping[str, Document]) -> ChecksSuite:
    return ChecksSuite(name, documents)
