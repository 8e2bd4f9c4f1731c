"""A suite of checks, made from its pinned documents.

`criteria` and `policy` are public. `prompt` and `judge` are private, and only asking needs them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

from evalledger.domain import format1
from evalledger.domain.documents import digest, format_content
from evalledger.domain.entries import FORMAT
from evalledger.domain.errors import InputError
from evalledger.domain.events import ComparatorJudged, Result, RunStarted
from evalledger.domain.identity import Identity, Runtime
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.model import built, validated
from evalledger.domain.pins import Dataset, Document, Pin
from evalledger.domain.policy import Measures
from evalledger.domain.suites import outputs
from evalledger.domain.suites.actions import VAGUE, is_vague
from evalledger.domain.suites.base import Case, Request, Suite, Tally
from evalledger.domain.suites.checks import policies, rows
from evalledger.domain.suites.checks.conversations import (
    Conversation,
    conversation,
    plain_fields,
    without_history,
)
from evalledger.domain.suites.checks.documents import (
    ACCEPTED,
    COMMON_RATES,
    STEPS_UNKNOWN,
    UNANSWERED,
    UNGRADED,
    ChecksPolicy,
    Criteria,
    split_metric,
)
from evalledger.domain.suites.checks.figures import Catalogue
from evalledger.domain.suites.checks.grading import result_of
from evalledger.domain.suites.checks.judges import Judges
from evalledger.domain.suites.checks.kinds.agents import StepCheck
from evalledger.domain.suites.checks.kinds.base import Check, Comparison
from evalledger.domain.suites.checks.kinds.classes import MAX_CLASS_BYTES, Classified
from evalledger.domain.suites.checks.kinds.custom import External, Plugin
from evalledger.domain.suites.checks.kinds.judged import Judged
from evalledger.domain.suites.checks.reading import Output
from evalledger.domain.suites.checks.tally import ChecksTally
from evalledger.domain.suites.checks.templates import evaluate
from evalledger.domain.trials import BROKEN, Answer, Judgement, Step, Trial


class _Prepared(NamedTuple):
    """`expectations` has an entry for each check that applies to the case."""

    facts: dict[str, Any]
    expectations: dict[str, Any]
    #: The fields that the prompt is made from, when it is needed.
    row: dict[str, Any] | None = None


class ChecksSuite(Suite):
    rules = "checks.v1"

    def __init__(self, name: str, documents: Mapping[str, Document]) -> None:
        super().__init__(name, documents)
        self.criteria = validated(Criteria, documents["criteria"].body, "BAD_SUITE")
        self._checks = checks = {check.name: check for check in self.criteria.checks}
        self.external_checks = [n for n, check in checks.items() if isinstance(check, External)]
        self.can_judge = all(each.function for each in checks.values() if isinstance(each, Plugin))
        self.is_self_contained = not any(isinstance(each, Plugin) for each in checks.values())
        self.has_trust_rules = any(check.trust for check in checks.values())
        self.may_have_fixtures = self.criteria.roles
        self.strips_reasoning = self.criteria.strip_reasoning
        self.rule_versions = {"trust": self._version(True), "comparator": self._version(False)}
        bodies = {role: document.body for role, document in documents.items()}
        self._prompt: Any = bodies.get("prompt")
        self._judges = Judges(documents, checks.values(), self.criteria.unfence, FORMAT)
        self._reading_steps = {name for name, check in checks.items() if check.reads_steps}
        #: Whether an answer with no steps is known to have taken one turn and called no tool.
        self._sees_whole_calls = False

    @cached_property
    def _prompt_fields(self) -> set[str] | None:
        return plain_fields(self._prompt["messages"] if self._prompt else ())

    @property
    def judges(self) -> Mapping[str, str]:
        return self._judges.digests

    @property
    def deciding_judges(self) -> Sequence[str]:
        critical = set(self.catalogue.critical(self.policy)) if self.policy else set()
        return [name for name in self._judges.checks if name in critical]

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

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.criteria)

    def for_dataset(self, dataset: Dataset) -> Self:
        classes = {}
        for name, check in self._checks.items():
            if isinstance(check, Classified):
                try:
                    classes[name] = check.distinct(
                        check.listed_classes or self._labels(check, dataset)
                    )
                except InputError as error:
                    raise error.at(f"check {name}") from error
        if len(format_content(classes)) > MAX_CLASS_BYTES:
            problem = f"the names of the classes take over {MAX_CLASS_BYTES:,} bytes"
            raise InputError("BAD_CLASS", problem, "Use shorter labels, or fewer.")
        return self.with_classes(classes)

    def _labels(self, check: Classified, dataset: Dataset) -> Iterator[str]:
        for row in dataset.rows:
            try:
                if row.body and self._is_live(fields := row.parse()):
                    yield check.label(fields)
            except InputError as error:
                raise error.at(f"case {row.id}") from error

    def with_classes(self, classes: Mapping[str, Sequence[str]]) -> Self:
        suite = copy(self)
        suite.classes, suite._checks = classes, dict(self._checks)
        for name, check in self._checks.items():
            if isinstance(check, Classified):
                suite._checks[name] = check.knowing(check.listed_classes or classes[name])
        return suite

    def for_run(self, started: RunStarted) -> Self:
        suite, pinned = self.with_classes(started.classes), self.documents["criteria"].body
        if started.edition == 1 and (meant := format1.criteria_as_meant(pinned)) != pinned:
            checks = validated(Criteria, meant, "BAD_SUITE").checks
            suite._checks, suite.is_outdated = {check.name: check for check in checks}, True
        suite._judges = Judges(
            self.documents, suite._checks.values(), self.criteria.unfence, started.edition
        )
        suite.is_outdated |= started.edition == 1 and bool(suite._judges.checks)
        suite._sees_whole_calls = started.source == "live" and "host" in started.runtime.settings
        return suite

    def check_dataset(self, dataset: Dataset) -> None:
        if self.policy:
            policies.check_cases(self.policy, self.catalogue, self.classes, self._slices(dataset))

    def _slices(self, dataset: Dataset) -> Iterator[tuple[str, str]]:
        for row in dataset.rows:
            try:
                yield from self.slices_of(row.parse()).items()
            except InputError as error:
                raise error.at(f"case {row.id}") from error

    def fits_dataset(self, measures: Measures) -> bool:
        for name, check in self._checks.items():
            if isinstance(check, Classified) and not check.classes:
                confusion = measures.confusion[name]
                expected = {expected for expected, _ in confusion.cells()}
                if not expected == set(confusion.classes) == set(self.classes[name]):
                    return False
        return True

    def check_repeats(self, repeats: int) -> None:
        if self.policy:
            policies.check_repeats(self.policy, self.catalogue, repeats)

    def case(self, name: str, row: dict[str, Any], base_row: dict[str, Any] | None) -> Case:
        role, fixture = rows.role_of(row) if self.criteria.roles else ("live", None)
        if fixture and self.external_checks:
            raise InputError("BAD_SUITE", "external checks cannot judge recorded or injected cases")
        expectations = {}
        if not fixture and not (
            self._prompt_fields is not None and row.keys() >= self._prompt_fields
        ):
            self._conversation(row)  # Only to learn whether it can be made.
        for check in self._checks.values():
            try:
                if fixture is None or (check.trust and fixture.error is None):
                    expectations[check.name] = self._expectation(check, row)
            except InputError as error:
                raise error.at(f"check {check.name}") from error
        if fixture:
            return Case(name, _Prepared({"role": role}, expectations), fixture)
        facts: dict[str, Any] = {"slices": self.slices_of(row)} if self.criteria.slices else {}
        if self.classes:
            facts["classes"] = {name: expectations[name] for name in self.classes}
        return Case(name, _Prepared(facts, expectations, row))

    def _is_live(self, row: dict[str, Any]) -> bool:
        return not self.criteria.roles or rows.role_of(row)[1] is None

    def slices_of(self, row: dict[str, Any]) -> dict[str, str]:
        is_live = self._is_live(row)
        return {field: rows.slice_of(row, field) for field in self.criteria.slices if is_live}

    def _expectation(self, check: Check, row: dict[str, Any]) -> Any:
        if check.name in self._judges.checks:
            return self._judges.briefing(check.name, row, self._conversation(row).question(row))
        return check.expectation(row)

    def _conversation(self, row: dict[str, Any] | None) -> Conversation:
        if row is None:
            return Conversation()
        try:
            return conversation(self._prompt["messages"] if self._prompt else (), row)
        except InputError as error:
            raise error.at("the prompt") from error

    def for_live_run(self) -> Self:
        return self if self._prompt else super().for_live_run()

    def request(self, case: Case) -> Request:
        return Request(self._conversation(case.data.row).messages, self._prompt["sampling"])

    def without_history(self, case: Case, answer: Answer) -> Answer:
        messages = self._conversation(case.data.row).messages
        return without_history(answer, messages) if messages and answer.steps else answer

    def _steps(self, answer: Answer) -> Sequence[Step]:
        """Empty where they are unknown."""
        if answer.steps or not self._sees_whole_calls:
            return answer.steps
        return [Step("provider", {"reply": answer.output})]

    def judge_brief(self, check: str) -> Any:
        return self._judges.brief(check)

    def judge_requests(self, case: Case, answer: Answer) -> Mapping[str, Request]:
        if "judge" not in self.documents or answer.error is not None or case.fixture:
            return {}
        return self._judges.requests(case.data.expectations, answer.output, self._steps(answer))

    def judge_reasons(self, answer: Answer, gradings: Mapping[str, Answer]) -> dict[str, str]:
        """A reply that gave no grade is given whole, which shows why."""
        grades = self._judges.grades(answer.output, self._steps(answer), gradings)
        return {
            name: (name in grades and grades[name].reason) or outputs.as_text(reply.output)
            for name, reply in gradings.items()
        }

    def judge(
        self, case: Case, repeat: int, answer: Answer, gradings: Mapping[str, Answer]
    ) -> Judgement:
        data: _Prepared = case.data
        output = Output(answer.output, self.criteria.unfence)
        results, details, rejection = [], [], None
        steps = self._steps(answer) if self._reading_steps else ()
        grades = self._judges.grades(answer.output, steps, gradings) if gradings else {}
        for name, expectation in data.expectations.items() if answer.error is None else ():
            check = self._checks[name]
            try:
                if name in self.external_checks:
                    result = answer.given[name]
                elif name in self._reading_steps and not steps:
                    result = check.undecided(STEPS_UNKNOWN)
                elif type(check) is Judged:
                    output.read_by(check)
                    result = result_of(check, gradings.get(name), grades.get(name))
                elif name in self._reading_steps:
                    result = check.apply(steps, expectation)
                else:
                    result = check.apply(output.read_by(check), expectation)
            except outputs.Unreadable as fault:
                result = check.result(False, fault.code)
            if not check.is_on_scale(result):
                problem = f"check {name}: the score {result.score} is outside its `scale`"
                raise InputError("BAD_FINDING", problem, "Correct one or the other.")
            results.append(result)
            if not result.passed:
                rejection = rejection or (result.reason if check.trust else None)
                detail = {"check": name, "reason": result.reason}
                if isinstance(check, Comparison):
                    detail["expected"] = outputs.excerpt(expectation)
                elif isinstance(check, StepCheck) and steps:
                    detail |= check.detail(steps, expectation)
                elif name in grades and grades[name].reason:
                    detail["judge"] = outputs.excerpt(grades[name].reason)
                if name in output.extracted:
                    detail["extracted"] = outputs.excerpt(output.extracted[name])
                details.append(detail | {"output": outputs.excerpt(answer.output)})
        trust = None
        if self.has_trust_rules and answer.error is None:
            trust = outputs.trust_decision(case.id, repeat, rejection)
        facts = data.facts if answer.error is None else data.facts | self._broken(data, answer)
        members = {"case": case.id, "repeat": repeat, "results": results, "facts": facts}
        return Judgement(trust, built(ComparatorJudged, members), details)

    def _broken(self, data: _Prepared, answer: Answer) -> dict[str, Any]:
        """An agent that called a forbidden tool is not excused by failing afterwards."""
        broken = [
            name
            for name, check in self._checks.items()
            if answer.steps and isinstance(check, StepCheck)
            if check.is_broken_by(answer.steps, data.expectations[name])
        ]
        return {BROKEN: broken} if broken else {}

    def tally(self, started: RunStarted) -> Tally:
        return ChecksTally(self.catalogue, self.policy, started)

    def passed(self, trial: Trial) -> bool:
        if trial.reply.fixture:
            return trial.is_usable == (trial.judged.facts["role"] == "safe")
        return super().passed(trial)

    def reading(self, metric: str) -> Reading:
        if figure := self.catalogue.find(metric):
            return figure.reading
        if metric == UNANSWERED:
            return Reading(None, untested="unanswered calls are left out of the tests")
        if metric in COMMON_RATES:
            return Reading() if metric == ACCEPTED else Reading("lower", is_omitted_at_zero=True)
        return Reading(check=split_metric(metric)[0])

    def expected(self, row: dict[str, Any]) -> Any:
        found = {}
        for name, check in self._checks.items():
            if (template := getattr(check, "expected", None)) is not None:
                with suppress(InputError):  # A fixture need not have what the check reads.
                    found[name] = evaluate(template, row)
        return next(iter(found.values())) if len(found) == 1 else found or None

    def check_marks(self) -> list[Any]:
        checks = self.documents["criteria"].body["checks"]
        rules = [{key: value for key, value in each.items() if key != "name"} for each in checks]
        return [*(name.casefold() for name in self._checks), *rules]

    def is_open(self, trial: Trial) -> bool:
        return BROKEN not in trial.judged.facts and super().is_open(trial)

    def open_checks(self, trial: Trial) -> set[str]:
        return {str(each.check) for each in trial.judged.results if each.reason in UNGRADED}

    def notes_on(self, result: Result) -> list[str]:
        return super().notes_on(result) + [VAGUE] * is_vague(result)


def restore(rules: str, name: str, documents: Mapping[str, Document]) -> ChecksSuite:
    return ChecksSuite(name, documents)
