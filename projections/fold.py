"""The one fold from a run's events to its metrics, gates and verdict.

The run being recorded, `show`, replay, rescore and the bundle verifier all use it. It reads no
content, and it refuses a sequence of events that no honest run produces.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Literal

from evalledger.domain import format1
from evalledger.domain.agreement import unsupported_judges
from evalledger.domain.documents import digest
from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import (
    MAX_STEPS,
    CallStarted,
    ComparatorJudged,
    Event,
    GateEvaluated,
    OutputRecorded,
    ProviderCalled,
    Reply,
    RunAbandoned,
    RunConcluded,
    RunResumed,
    RunStarted,
    RunSuspended,
    ToolCalled,
    TotalsReported,
    TrustDecided,
)
from evalledger.domain.identity import with_observed
from evalledger.domain.metrics import Metric
from evalledger.domain.pins import digest_of_ids
from evalledger.domain.policy import (
    QUALIFYING,
    Assessment,
    Limitation,
    Measures,
    Policy,
    Verdict,
    assess,
    worst,
)
from evalledger.domain.suites.base import Suite
from evalledger.domain.trials import Trial, new_trial
from evalledger.projections.outcome import CONTRADICTION, Counts, Outcome

FLIP_RATE = "flipRate"
Status = Literal["unfinished", "abandoned", "suspended", "concluded"]
StepEvent = ProviderCalled | ToolCalled
# Tools add floats in their own order, and some keep single precision.
_TOLERANCE = 1e-6
_is_undecided = attrgetter("undecided")


class _Flips:
    """The cases whose repeats disagree."""

    def __init__(self) -> None:
        self.first: dict[str, bool] = {}
        self.flipped: set[str] = set()

    def add(self, case: str, passed: bool) -> None:
        if self.first.setdefault(case, passed) != passed:
            self.flipped.add(case)


class RunFold:
    def __init__(self, started: RunStarted, suite: Suite) -> None:
        self.started = started
        self.suite = suite.for_run(started)
        self.status: Status = "unfinished"
        self.claims: list[Event] = []
        #: For each case, a bit for each repeat that has been judged.
        self.judged: dict[str, int] = {}
        #: How many of the judged trials say nothing about the model, as their calls failed.
        self.open_trials = 0
        self.took_answers_from_file = False
        self._tally, self._repeats = suite.tally(started), started.plan.repeats
        # For each open trial: its last attempt with that attempt's steps, and the steps since.
        self._replies: dict[tuple[str, int], tuple[Reply, Sequence[StepEvent]]] = {}
        self._steps: dict[tuple[str, int], list[StepEvent]] = {}
        self._failed_attempts: dict[tuple[str, int], list[Reply]] = {}
        self._trust: TrustDecided | None = None
        self._totals: list[TotalsReported] = []
        self._providers: set[str] = set()
        self._models: set[str] = set()
        self._errors: Counter[str] = Counter()
        self._usage: Counter[str] = Counter()
        self._judge_usage: Counter[str] = Counter()
        self._trials = self._answered = self._call_count = 0
        self._results, self._decided_results = _Flips(), _Flips()

    def is_judged(self, case: str, repeat: int) -> bool:
        return bool(self.judged.get(case, 0) >> repeat & 1)

    def apply(self, event: Event) -> Trial | None:
        """Take the next event. Returns the trial that it completes, if it does."""
        if self.status != "unfinished" and not isinstance(event, RunResumed):
            raise _impossible(f"{event.topic} comes after the run was {self.status}")
        # Exact types, since `isinstance` is slow on pydantic models and this runs for every event.
        if type(event) is ProviderCalled:
            self._add_call(event)
        elif type(event) is ComparatorJudged:
            return self._add_trial(event)
        elif type(event) is TrustDecided and self._trust is None:
            self._trust = event
        elif type(event) is ToolCalled:
            self._add_step(event)
        elif type(event) is OutputRecorded and event.judge is None:
            self._add_reply(event)
        elif type(event) is TotalsReported and self.started.source == "imported":
            self._totals.append(event)
            self._providers.update(event.observed_providers)
            self._models.update(event.observed_models)
        elif type(event) is GateEvaluated:
            self.claims.append(event)
        elif type(event) is RunConcluded:
            self._check_plan()
            self.claims.append(event)
            self.status = "concluded"
        elif type(event) is RunAbandoned:
            self.status = "abandoned"
        elif type(event) is RunSuspended:
            self.status = "suspended"
        elif type(event) is RunResumed and self.status != "concluded":
            self.status = "unfinished"
            self.took_answers_from_file |= event.from_file
        elif type(event) is not CallStarted:
            raise _impossible(f"{event.topic} does not belong at this point of a run")
        return None

    def _add_call(self, call: ProviderCalled) -> None:
        self._call_count += not call.fixture
        if call.judge is None and not call.step:
            self._add_reply(call)
            return
        if call.usage:
            (self._usage if call.judge is None else self._judge_usage).update(call.usage)
        if call.judge is None:
            self._add_step(call)

    def _open_trial(self, event: Reply | ToolCalled) -> tuple[str, int]:
        key = event.case, event.repeat
        if key[1] >= self._repeats:
            raise _impossible(f"{event.case} has more repeats than were planned")
        earlier = self._replies.get(key)
        if (earlier and earlier[0].error is None) or self.is_judged(*key):
            raise _impossible(f"{event.case} was asked again after it had been answered")
        return key

    def _add_step(self, step: StepEvent) -> None:
        steps = self._steps.setdefault(self._open_trial(step), [])
        steps.append(step)
        if len(steps) > MAX_STEPS:
            raise _impossible(f"{step.case} has over {MAX_STEPS:,} steps")

    def _add_reply(self, reply: Reply) -> None:
        key = self._open_trial(reply)
        if key in self._replies:
            self._failed_attempts.setdefault(key, []).append(_with_steps(*self._replies[key]))
        self._replies[key] = reply, self._steps.pop(key, ())
        if reply.usage:
            self._usage.update(reply.usage)
        if reply.error is None and not reply.fixture:
            if reply.provider:
                self._providers.add(reply.provider)
            if reply.model:
                self._models.add(reply.model)

    def _add_trial(self, judged: ComparatorJudged) -> Trial:
        key = case, repeat = judged.case, judged.repeat
        trust, self._trust = self._trust, None
        if key not in self._replies or key in self._steps:
            raise _impossible(f"{case} was judged without an answer")
        call, steps = self._replies.pop(key)
        is_decided = self.suite.has_trust_rules and call.error is None and not judged.abstained
        if (trust and (trust.case, trust.repeat)) != (key if is_decided else None):
            raise _impossible(f"{case} lacks its trust decision, or has one that no rule made")
        if call.error and self.started.source != "imported" and judged.results:
            raise _impossible(f"{case} was judged as answered, but its call failed")
        self.judged[case] = self.judged.get(case, 0) | 1 << repeat
        self._trials += 1
        if not call.fixture:
            if call.error is None:
                self._answered += 1
            else:
                self._errors[call.error] += 1
        trial = new_trial((call, trust, judged, steps, self._failed_attempts.pop(key, ())))
        try:
            self._tally.add(trial)
            if call.error or any(map(_is_undecided, judged.results)):
                self.open_trials += self.suite.is_open(trial)
            if self._repeats > 1 and not call.fixture:
                passed = self.suite.passed(trial)
                self._results.add(case, passed)
                is_open = any(map(_is_undecided, judged.results))
                if not (trial.is_unanswered or is_open):
                    self._decided_results.add(case, passed)
        except (KeyError, TypeError, ValueError) as error:
            raise _impossible(f"the facts of {case} do not fit {self.started.rules}") from error
        return trial

    @property
    def has_answers(self) -> bool:
        return self._answered > 0

    @property
    def is_complete(self) -> bool:
        plan = self.started.plan
        return self.started.totals_only or self._trials == plan.trials

    def _check_plan(self) -> None:
        if self.started.totals_only:
            return
        if not self.is_complete or digest_of_ids(self.judged) != self.started.plan.digest:
            raise _impossible("the run concluded on other cases than it planned")

    def assess(self, *, only_measured: bool = False) -> tuple[Measures, Assessment]:
        """The policy applied to the trials so far, whether or not the run may have a verdict.

        With `only_measured`, a threshold on a metric that the run does not have is passed over.
        """
        started, policy = self.started, self.suite.policy or Policy()
        has_only_totals = started.totals_only and not self._trials
        measures = self._reported_measures() if has_only_totals else self._measures()
        measures.limitations += self._limitations(measures.limitations)
        if only_measured:
            known = [each for each in policy.thresholds if each.metric in measures.metrics]
            policy = policy.model_copy(update={"thresholds": known})
        assessment = assess(policy, measures, totals_only=started.totals_only)
        if started.totals_only and not only_measured:
            # What made a published verdict worse may be among the figures that it left out.
            verdict = worst([assessment.verdict, *(t.verdict for t in self._totals if t.verdict)])
            assessment = replace(assessment, verdict=verdict)
        return measures, assessment

    def outcome(self, *, final: bool | None = None) -> Outcome:
        """The figures so far. Only a `final` one has a verdict.

        By default that is a concluded run's, or a suspended run's that does not qualify.
        """
        started, policy = self.started, self.suite.policy
        identity = with_observed(started.identity, self._providers, self._models)
        measures, assessment = self.assess()
        verdict: Verdict | None = assessment.verdict
        falls_short = self.status == "suspended" and self.is_complete and verdict not in QUALIFYING
        is_final = (self.status == "concluded" or falls_short) if final is None else final
        if not is_final or not policy or started.purpose == "diagnostic" or started.plan.partial:
            verdict = None
        usage = self._usage, self._judge_usage
        usage = format1.usage_as_counted(*usage) if started.edition == 1 else usage
        return Outcome(
            verdict=verdict,
            qualification_id=digest(identity),
            identity=identity,
            metrics=measures.metrics,
            confusion=measures.confusion,
            thresholds=assessment.thresholds,
            gates=list(measures.gates),
            failed_gates={gate: cases for gate, cases in measures.gates.items() if cases},
            limitations=assessment.limitations,
            counts=Counts(
                planned=started.plan.trials,
                judged=self._trials,
                answered=self._answered,
                calls=self._call_count,
                errors=dict(sorted(self._errors.items())),
                usage=dict(sorted(usage[0].items())),
                judge_usage=dict(sorted(usage[1].items())),
            ),
        )

    def _reported_measures(self) -> Measures:
        measures = Measures({})
        for totals in self._totals:
            for name, metric in totals.metrics.items():
                measures.metrics[name] = metric.model_copy(update={"reported": metric.value})
            measures.gates |= totals.gates
            measures.limitations += totals.limitations
        return measures

    def _measures(self) -> Measures:
        measures = self._tally.measures()
        is_whole = self.is_complete and not self.started.plan.partial
        if is_whole and not self.suite.fits_dataset(measures):
            raise _impossible("the run declared other classes than its cases expect")
        if self.started.edition == 1:
            format1.restate(measures, self.started.rules)
        if self.started.plan.repeats > 1 and self.started.source != "imported":
            cases = len(self._results.first)
            measures.metrics[FLIP_RATE] = Metric.rate(len(self._results.flipped), cases)
            if best := measures.if_answered:
                best.metrics[FLIP_RATE] = Metric.rate(len(self._decided_results.flipped), cases)
        contradicted = []
        for name, reported in self._reported_measures().metrics.items():
            found = measures.metrics.get(name, reported if self.started.totals_only else Metric())
            measures.metrics[name] = found.model_copy(update={"reported": reported.value})
            if found.value is None or reported.value is None:
                continue
            if not math.isclose(
                found.value, reported.value, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE
            ):
                contradicted.append(
                    Limitation(
                        code=CONTRADICTION,
                        message=f"The file reports {name} as {reported}; its samples give {found}.",
                        metric=name,
                        insufficient=True,
                    )
                )
        noted = [limitation for totals in self._totals for limitation in totals.limitations]
        measures.limitations = [*measures.limitations, *contradicted, *noted]
        return measures

    def _limitations(self, known: list[Limitation]) -> list[Limitation]:
        """The limitations that hold under every suite, less those that a file already reported."""
        runtime, found = self.started.runtime, []
        if runtime.mode == "fake":
            message = "The answers came from the dataset, so no real model was tested."
            found.append(Limitation(code="FAKE_RUNTIME_ONLY", message=message))
        expected = runtime.expected_model or runtime.model
        if (
            self.suite.learns_model_name
            and runtime.expected_model is None
            and len(self._models) == 1
        ):
            (expected,) = self._models
        others = sorted((self._providers - {runtime.provider}) | (self._models - {expected}))
        if others:
            message = (
                f"Expected {expected} from {runtime.provider}, but {', '.join(others)} answered."
            )
            if self.started.source == "live" and len(others) == len(self._models) == 1:
                message += f" If that is the same model, run with --expect-model {others[0]}."
            found.append(
                Limitation(code="RUNTIME_IDENTITY_MISMATCH", message=message, insufficient=True)
            )
        if self.started.policy_chosen_after:
            message = "The policy was chosen after the results were known."
            found.append(Limitation(code="POLICY_CHOSEN_AFTER_RESULTS", message=message))
        found += unsupported_judges(self.suite.deciding_judges, self.started.judge_reviews)
        if self.started.edition == 1:
            found = format1.known_limitations(found)
        codes = {limitation.code for limitation in known}
        return [limitation for limitation in found if limitation.code not in codes]


def _with_steps(reply: Reply, steps: Sequence[StepEvent]) -> Reply:
    usage = Counter(reply.usage)
    for step in steps:
        usage.update(step.usage if isinstance(step, ProviderCalled) else None)
    return reply.model_copy(update={"usage": dict(usage) or None}) if steps else reply


def _impossible(message: str) -> EvidenceError:
    return EvidenceError("IMPOSSIBLE_RUN", message)
