"""The seam between the core and a suite.

A suite has two halves. `judge` reads content and turns one answer into events. A `Tally` reads
only those events, so metrics, gates and the verdict recompute where no content is at hand. Both
must be deterministic, since replay runs them again and compares.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, Self

from evalledger.domain.errors import InputError
from evalledger.domain.events import (
    ComparatorJudged,
    Result,
    RunStarted,
)
from evalledger.domain.identity import Identity, Runtime
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.model import validated
from evalledger.domain.pins import Dataset, Document, Pin
from evalledger.domain.policy import Measures, Policy
from evalledger.domain.trials import Answer, Judgement, Trial

_passed = attrgetter("passed")


class Case(NamedTuple):
    """A case made ready for its suite, which alone reads `data`.

    A case with a `fixture` never reaches a provider. `fake` answers the others in a fake run.
    """

    id: str
    data: Any
    fixture: Answer | None = None
    fake: Answer | None = None


@dataclass(frozen=True)
class Request:
    """A chat completion to ask for. `settings` are sent as they are, in their own key order."""

    messages: list[dict[str, Any]]
    settings: dict[str, Any] = field(default_factory=dict)


# Gives a trial's results with each that can be worked out again, and whether that was all of them.
Rescorer = Callable[[Case, Answer, ComparatorJudged], tuple[ComparatorJudged, bool]]


class Tally(Protocol):
    def add(self, trial: Trial) -> None: ...

    def measures(self) -> Measures:
        """Must not depend on the order in which the trials were added."""


class Suite(ABC):
    """The versioned rules of a task, made from the documents that a run pins.

    `documents` maps roles to all that the suite pins apart from the dataset. The core knows the
    roles `policy`, `prompt` and `judge`, which holds all that shapes a judge's reply. A suite
    restored from a bundle may lack the bodies of its prompts, and must still judge and tally.
    """

    #: The key in `registry`. Its meaning is frozen once a run has been recorded under it.
    rules: str
    #: The versions of the `trust` policy and the `comparator`, and of any other revocable rule.
    rule_versions: Mapping[str, str]
    #: False where `judge` cannot run here, as for another tool's scorer or an absent plug-in.
    can_judge: bool = True
    #: What to do, where it cannot.
    instead_of_judging: str = "Name its plug-ins in the `plugins` setting."
    #: Whether judging runs nobody else's code, and so may be left to another process.
    is_self_contained: bool = False
    #: False if `case` never gives a case a `fixture`.
    may_have_fixtures: bool = True
    #: Whether it has a trust rule, which decides on every output that it is given.
    has_trust_rules: bool = False
    #: The checks whose results come with each answer, from the harness that made it.
    external_checks: Sequence[str] = ()
    #: Whether a model's reasoning is taken out of an output before that is judged and stored.
    strips_reasoning: bool = True
    #: Whether a run that expects no name takes the one under which all its answers come back.
    learns_model_name: bool = False
    #: Answers a fake run, if the suite's datasets carry answers.
    fake_runtime: Runtime | None = None
    #: Whether it takes only the datasets that `accepts` claims, rather than any.
    has_own_datasets: bool = False
    #: The classes that each check sorts outputs into, once it knows its dataset or its run.
    classes: Mapping[str, Sequence[str]] = {}
    #: Whether it reads outputs as an earlier format did, and so as no new run would.
    is_outdated: bool = False

    def __init__(self, name: str, documents: Mapping[str, Document]) -> None:
        self.name = name
        self.documents = documents

    @property
    def judges(self) -> Mapping[str, str]:
        """For each check that a model grades, a digest of public facts that tells that judge."""
        return {}

    @property
    def deciding_judges(self) -> Sequence[str]:
        """The critical ones, whatever else is: nothing tells a real second check from a dummy."""
        return ()

    @cached_property
    def policy(self) -> Policy | None:
        """None for a run that nothing gates, which has metrics and no verdict."""
        document = self.documents.get("policy")
        return None if document is None else validated(Policy, document.body, "BAD_POLICY")

    def identity(self, dataset: Pin, runtime: Runtime) -> Identity:
        """The declared identity. It must name the digest of the dataset and of each document."""
        pins = {"dataset": dataset} | {role: each.pin for role, each in self.documents.items()}
        return {
            "suite": self.name,
            "rules": self.rules,
            "ruleVersions": dict(self.rule_versions),
            **{
                role: {"name": pin.name, "version": pin.version, "digest": pin.digest}
                for role, pin in pins.items()
            },
            "runtime": runtime.declared(),
        }

    def accepts(self, header: Mapping[str, Any]) -> bool:
        """Whether a dataset with this header is made for the suite, and so can go unnamed."""
        return False

    def for_dataset(self, dataset: Dataset) -> Self:
        """The suite with what it must know of the cases as a whole."""
        return self

    def with_classes(self, classes: Mapping[str, Sequence[str]]) -> Self:
        return self

    def for_run(self, started: RunStarted) -> Self:
        """The suite as it stood when that run began."""
        return self

    def fits_dataset(self, measures: Measures) -> bool:
        """Whether a run of every case bears out what it declared of its dataset."""
        return True

    def check_repeats(self, repeats: int) -> None:  # noqa: B027
        """Raise `InputError` if the policy cannot be met with so few repeats of each case."""

    def check_dataset(self, dataset: Dataset) -> None:  # noqa: B027
        """Raise `InputError` for a fault of the dataset as a whole. `case` checks each case."""

    def case(self, name: str, row: dict[str, Any], base_row: dict[str, Any] | None) -> Case:
        """Make a row ready, raising `InputError` if the suite cannot use it."""
        return Case(name, row)

    def slices_of(self, row: dict[str, Any]) -> dict[str, str]:
        """The values of a row that enter events, by field."""
        return {}

    def for_live_run(self) -> Self:
        """The suite with all that it needs to ask a provider, its prompt included."""
        raise InputError(
            "NOT_LIVE", f"{self.name} has no prompt to send", "Record answers with --responses."
        )

    def request(self, case: Case) -> Request:
        """What to ask the provider. Only called on a suite that `for_live_run` returned."""
        raise NotImplementedError

    def without_history(self, case: Case, answer: Answer) -> Answer:
        """The answer less any of its steps that only repeat the case's own messages."""
        return answer

    def judge_brief(self, check: str) -> Any:
        """All that the suite puts into a judge's request. Replies to an equal one are reused."""
        return None

    def judge_reasons(self, answer: Answer, gradings: Mapping[str, Answer]) -> dict[str, str]:
        """Why each judge graded as it did, by check."""
        return {}

    def judge_requests(self, case: Case, answer: Answer) -> Mapping[str, Request]:
        """What to ask a judge about this answer, by check. The replies go to `judge`."""
        return {}

    def judge(
        self, case: Case, repeat: int, answer: Answer, gradings: Mapping[str, Answer]
    ) -> Judgement:
        """Apply the contract, the trust policy and the comparator. Only called if `can_judge`."""
        raise NotImplementedError

    def rescorer(self, started: RunStarted) -> Rescorer | None:
        """For a suite that cannot judge, if it can check some results that another tool gave."""
        return None

    @abstractmethod
    def tally(self, started: RunStarted) -> Tally: ...

    def passed(self, trial: Trial) -> bool:
        """Whether the trial went as it should. Diffs and reports use this; verdicts do not."""
        return trial.is_usable and False not in map(_passed, trial.judged.results)

    def reading(self, metric: str) -> Reading:
        """How to judge a change in one of the tally's metrics."""
        return Reading()

    def open_checks(self, trial: Trial) -> set[str]:
        """The checks whose grader gave no result, so that they say nothing about the model."""
        return set()

    def is_open(self, trial: Trial) -> bool:
        """Whether the trial says nothing about the model yet, so that asking again is fair."""
        if trial.is_unanswered:
            return not trial.reply.fixture
        has_miss = any(each.passed is False and not each.undecided for each in trial.judged.results)
        return bool(self.open_checks(trial)) and not has_miss

    def rates_count_trials(self, repeats: int) -> bool:
        """Whether one more trial can add at most one to the numerator of any rate."""
        return True

    def grading(self, runtime: Runtime) -> Any:
        """All that decides how an answer is judged, as public JSON that names no suite."""
        judging = {
            r: d.pin.digest for r, d in self.documents.items() if r not in ("policy", "prompt")
        }
        return [self.rules, dict(self.rule_versions), judging]

    def check_marks(self) -> list[Any]:
        """JSON values, of which two suites have one in common if they share a check."""
        return [self.rule_versions["comparator"]]

    def substance(self, row: dict[str, Any]) -> dict[str, Any]:
        """The part of a dataset's row that makes it the case that it is."""
        return row

    def expected(self, row: dict[str, Any]) -> Any:
        """What a case's answer is held to, for people to read. None if that is no one value."""
        return row.get("expected")

    def word_for(self, result: Result) -> str:
        if result.undecided:
            return "undecided"
        return {True: "passed", False: "failed", None: "not graded"}[result.passed]

    def notes_on(self, result: Result) -> list[str]:
        """What is worth saying of a result, beside whether it passed."""
        notes = [
            None if result.passed else result.reason,
            result.predicted_class and f"class {result.predicted_class}",
            None if result.score is None else f"score {result.score:.6g}",
        ]
        return list(filter(None, notes))
