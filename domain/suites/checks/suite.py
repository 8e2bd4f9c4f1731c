"""A suite of checks, made from its pinned documents.

`criteria` and `policy` are public. `prompt` and `judge` are private, and only asking needs them.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

from evalledger.domain.documents import digest
from evalledger.domain.errors import InputError
from evalledger.domain.events import Item, RunStarted
from evalledger.domain.identity import Identity, Runtime
from evalledger.domain.model import validated
from evalledger.domain.pins import Dataset, Document, Pin
from evalledger.domain.suites import outputs
from evalledger.domain.suites.base import Answer, Case, Judgement, Request, Suite, Tally, Trial
from evalledger.domain.suites.checks import grading, rows
from evalledger.domain.suites.checks.documents import ChecksPolicy, Criteria, split_metric
from evalledger.domain.suites.checks.kinds import Check, Comparison, External, Judged, Plugin
from evalledger.domain.suites.checks.tally import ChecksTally
from evalledger.domain.suites.checks.templates import render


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
        self.external = [name for name, check in checks.items() if isinstance(check, External)]
        self.can_judge = not self.external and all(
            check.function for check in checks.values() if isinstance(check, Plugin)
        )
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
        expectations = {}
        for check in self._checks.values():
            try:
                if fixture is None or (check.trust and fixture.error is None):
                    expectations[check.name] = self._expectation(check, row)
            except InputError as error:
                raise error.at(f"check {check.name}") from error
        if fixture:
            return Case(name, _Prepared({"role": role}, expectations, []), fixture)
        slices = {field: rows.slice_of(row, field) for field in self.criteria.slices}
        facts = {"slices": slices} if slices else {}
        return Case(name, _Prepared(facts, expectations, self._messages(row)))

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
        self,
        case: Case,
        repeat: int,
        answer: Answer,
        gradings: Mapping[str, Answer],
        given: Mapping[str, Item] | None = None,
    ) -> Judgement:
        """`given` holds a harness's results, one for each external check that applies."""
        data: _Prepared = case.data
        output = _Output(answer.output, self.criteria.unfence)
        items, details, rejection = [], [], None
        for name, expectation in data.expectations.items() if answer.error is None else ():
            check = self._checks[name]
            try:
                if isinstance(check, External):
                    item = (given or {})[name]
                elif isinstance(check, Judged):
                    output.read_by(check)
                    item = grading.grade(check, gradings.get(name))
                else:
                    item = check.apply(output.read_by(check), expectation)
            except outputs.Unreadable as fault:
                item = check.result(False, fault.code)
            items.append(item)
            if item.support != "SUPPORTED":
                rejection = rejection or (item.reason if check.trust else None)
                detail = {"check": name, "reason": item.reason}
                if isinstance(check, Comparison):
                    detail["expected"] = outputs.excerpt(expectation)
                details.append(detail | {"output": outputs.excerpt(answer.output)})
        return outputs.judgement(case.id, repeat, answer, rejection, items, data.facts, details)

    def tally(self, started: RunStarted) -> Tally:
        return ChecksTally(self.criteria, self.policy, started.plan.repeats)

    def passed(self, trial: Trial) -> bool:
        if trial.call.fixture:
            return (trial.trust.published == "generated") == (trial.trust.facts["role"] == "safe")
        return super().passed(trial)


def restore(rules: str, name: str, documents: Mapping[str, Document]) -> ChecksSuite:
    return ChecksSuite(name, documents)
