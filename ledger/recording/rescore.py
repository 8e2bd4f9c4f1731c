"""Judging a run's outputs under other rules, with no provider call. It never qualifies a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalledger.domain import streams
from evalledger.domain.documents import format_content
from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.events import Event, TotalsReported
from evalledger.domain.pins import Dataset, Pin, pin_of
from evalledger.domain.suites.base import Case, Suite
from evalledger.domain.suites.registry import restore_suite
from evalledger.domain.trials import Answer, Judgement, Trial
from evalledger.inputs.policies import read_policy, require_metrics
from evalledger.inputs.source import SuiteSource
from evalledger.projections.cases import case_result, in_case_order
from evalledger.projections.changes import Change, Observed, changes_between, fingerprint, observe
from evalledger.projections.fold import RunFold
from evalledger.projections.outcome import CONTRADICTION
from evalledger.projections.run import RecordedRun, RecordedTrial, answer_of, find_run
from evalledger.projections.summary import (
    Summary,
    declared_fields,
    summarize,
)
from evalledger.recording.datasets import DatasetReference, choose_dataset
from evalledger.recording.declaration import Declaration, plan_for
from evalledger.recording.drafting import Job
from evalledger.recording.setup import Setup, prepare
from evalledger.recording.writer import RunWriter
from evalledger.store.snapshot import Snapshot
from evalledger.workspace.opened import Workspace

# Neither has a say in how an answer is judged.
_NOT_JUDGING = ("policy", "prompt")
# Faults of an imported file, which no other rules can mend.
_LASTING = (CONTRADICTION, "RUN_INCOMPLETE")


class Rescore(Summary):
    """Without `recorded`, `run_id` is the source run's. `why_not_carried` is keyed by case."""

    recorded: bool
    before: Summary
    changes: list[Change]
    not_carried_over: list[str]
    why_not_carried: dict[str, str]


@dataclass
class _Rescoring:
    """`setup` is None where only the policy changes, and the recorded judgements stand."""

    run: RecordedRun
    suite: Suite
    setup: Setup | None
    carried: dict[str, list[RecordedTrial]] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    before: dict[tuple[str, int], Observed] = field(default_factory=dict)
    after: dict[tuple[str, int], Observed] = field(default_factory=dict)
    _fixtures: dict[str, Answer] = field(default_factory=dict)

    def gather(self) -> None:
        for recorded in self.run.trials():
            call = recorded.trial.reply
            self.before[call.case, call.repeat] = observe(self.run, recorded)
            if self.setup is not None and call.fixture:
                continue
            if reason := self._obstacle(recorded):
                self.dropped[call.case] = reason
            self.carried.setdefault(call.case, []).append(recorded)
        for case, trials in list(self.carried.items()):
            if len(trials) < self.run.started.plan.repeats:
                self.dropped.setdefault(case, "some of its repeats were never answered")
            if case in self.dropped:
                del self.carried[case]
        if not self.carried:
            reasons = " or ".join(sorted(set(self.dropped.values()))) or "none was judged"
            raise _refusal(self.run, f"no case can be carried over: {reasons}")

    def _obstacle(self, recorded: RecordedTrial) -> str | None:
        if self.setup is None:
            return None
        if recorded.trial.reply.case in self.setup.erased:
            return "its input was erased"
        if recorded.trial.reply.case not in self.setup.live_cases:
            return f"it is not a live case of {self.setup.dataset.pin}"
        gaps = map(self.run.gap, (recorded.call, *recorded.gradings.values()))
        return next((f"its output was {gap}" for gap in gaps if gap), None)

    def declaration(self, label: str | None) -> Declaration:
        started, setup = self.run.started, self.setup
        dataset: Dataset | Pin = setup.dataset if setup else started.pins["dataset"]
        whole = len(setup.live_cases) + len(setup.erased) if setup else started.plan.cases
        partial = (
            started.plan.partial or started.purpose == "diagnostic" or len(self.carried) < whole
        )
        if started.totals_only and (setup is None or len(self.carried) < started.plan.cases):
            partial = True
        planned = [row.id for row in setup.dataset.rows] if setup and not partial else self.carried
        return Declaration(
            suite=self.suite,
            dataset=dataset,
            base=setup.base if setup else started.pins.get("base"),
            runtime=started.runtime,
            plan=plan_for(planned, partial=partial, repeats=started.plan.repeats),
            source=started.source,
            purpose="rescore",
            label=label,
            source_run=started.source_run or self.run.id,
            scorers={} if setup else started.scorers,
        )

    def work(self) -> Iterator[Job | Event]:
        if doubts := [each for each in self.run.outcome.limitations if each.code in _LASTING]:
            yield TotalsReported(limitations=doubts)
        if self.setup is None:
            yield from (_as_judged(each) for trials in self.carried.values() for each in trials)
            return
        plan = self.declaration(None).plan
        for case in self.setup.cases():
            if case.fixture and not plan.partial:
                self._fixtures[case.id] = case.fixture
                yield from (Job(case, repeat, case.fixture) for repeat in range(plan.repeats))
            for recorded in self.carried.get(case.id, ()):
                yield self._to_judge_again(case, recorded)

    def _to_judge_again(self, case: Case, recorded: RecordedTrial) -> Job:
        answer = answer_of(recorded.call)
        wanted = self.suite.judge_requests(case, answer)
        if wanted and not (wanted.keys() <= recorded.gradings.keys() and self._same_judge()):
            raise _refusal(self.run, "the new rules need a judge's answers that it does not have")
        gradings = {check: answer_of(recorded.gradings[check]) for check in wanted}
        earlier = [
            Answer(error=each.error, usage=each.usage) for each in recorded.trial.failed_attempts
        ]
        return Job(case, recorded.trial.reply.repeat, answer, earlier, gradings)

    def _same_judge(self) -> bool:
        assert self.setup is not None
        pins, judge = self.run.started.pins, self.suite.documents.get("judge")
        same_cases = pins["dataset"].digest == self.setup.dataset.pin.digest
        return same_cases and judge is not None and pins.get("judge") == judge.pin

    def note(self, trial: Trial) -> None:
        """Keep a trial's new result for the comparison."""
        key = trial.reply.case, trial.reply.repeat
        if fixture := self._fixtures.get(key[0]):
            answer = fingerprint(trial.reply, format_content(fixture.output))
        else:
            answer = self.before[key].answer
        self.after[key] = Observed(case_result(self.suite, trial), answer)


def _as_judged(recorded: RecordedTrial) -> Job:
    reply, trust, judged, _, earlier = recorded.trial
    calls = [recorded.call, *recorded.gradings.values()]
    stored = [*recorded.call.steps, *((call.event, call.entry) for call in calls)]
    return Job(
        Case(reply.case, None),
        reply.repeat,
        judgement=Judgement(trust, judged, recorded.judged_entry.content()),
        copied=[*((each, None) for each in earlier), *((e, entry.body) for e, entry in stored)],
    )


def _refusal(run: RecordedRun, reason: str) -> InputError:
    return InputError(
        "CANNOT_RESCORE",
        f"run {run.started.label or run.id} cannot be rescored: {reason}",
        "Without outputs only a new --policy can be applied, and only to recorded judgements. "
        "To judge it again, make a new run.",
    )


def _under_policy(suite: Suite, policy: Path) -> Suite:
    replacement = read_policy(policy, onto=suite.documents.get("policy"))
    return restore_suite(suite.rules, suite.name, {**suite.documents, "policy": replacement})


def _judge_alike(*suites: Suite) -> bool:
    first, second = (
        (
            each.rules,
            each.rule_versions,
            {role: d.pin.digest for role, d in each.documents.items() if role not in _NOT_JUDGING},
        )
        for each in suites
    )
    return first == second


def _rescoring(
    evidence: Snapshot,
    reference: str,
    source: SuiteSource | None,
    datasets: Sequence[DatasetReference],
    policy: Path | None,
) -> _Rescoring:
    run = find_run(evidence, reference)
    if run.started.totals_only and not run.fold.judged:
        raise _refusal(run, "only its totals were published, with no outputs and no judgements")
    source = source or SuiteSource(
        restore_suite(run.suite.rules, run.suite.name, run.suite.documents)
    )
    if policy:
        source = replace(source, suite=_under_policy(source.suite, policy))
    suite, own_cases = source.suite, run.started.pins["dataset"]
    takes_any_cases = suite.rules == run.started.rules or not suite.has_own_datasets
    if takes_any_cases and not (datasets or source.dataset):
        datasets, chosen = [str(own_cases)], own_cases
    else:
        chosen = pin_of(choose_dataset(evidence, source, datasets)[0])
    # Replay would judge the new run's outputs as they are read today, so this must too.
    is_stale = run.suite.is_outdated and run.started.retain == "all" and not suite.external_checks
    if chosen == own_cases and _judge_alike(suite, run.suite) and not is_stale:
        rescoring = _Rescoring(run, suite.with_classes(run.started.classes), None)
    elif run.started.retain != "all":
        raise _refusal(run, "its outputs were not retained")
    elif not suite.can_judge or suite.external_checks:
        raise _refusal(run, f"the rules of {suite.name} cannot run here")
    else:
        setup = prepare(evidence, source, datasets, allow_erased=True)
        rescoring = _Rescoring(run, setup.suite, setup)
    rescoring.gather()
    return rescoring


def _check_thresholds(fold: RunFold, policy: Path | None) -> None:
    if policy and not fold.started.plan.partial:
        require_metrics(fold.suite.documents["policy"], fold.outcome().metrics)


def rescore(
    workspace: Workspace,
    reference: str,
    source: SuiteSource | None,
    datasets: Sequence[DatasetReference],
    policy: Path | None,
    *,
    record: bool,
    label: str | None,
    cases: bool,
) -> Rescore:
    with workspace.app.snapshot() as snapshot:
        rescoring = _rescoring(snapshot, reference, source, datasets, policy)
        before, erasures = summarize(rescoring.run), snapshot.head(streams.ERASURES)
    old, declared = rescoring.run.started, rescoring.declaration(label)
    workspace = workspace.with_flags({"retain": old.retain})
    if source is not None and source.test_data:
        workspace = workspace.with_flags({"test_data": True})
    if record:
        with workspace.app.commit() as commit:
            if commit.head(streams.ERASURES) != erasures:
                raise UnavailableError("CONTENT_ERASED", "content was erased meanwhile", "Retry.")
            writer = RunWriter.start(workspace, commit, declared)
            writer.watch = rescoring.note
            writer.add(commit, rescoring.work())
            _check_thresholds(writer.fold, policy)
            summary = vars(writer.conclude(commit))
    else:
        fold = RunFold(
            declared.event(workspace.config, workspace.redactor, old.by, []), rescoring.suite
        )
        writer = RunWriter(before.run_id, fold, workspace.redactor, 0)
        writer.watch = rescoring.note
        for _ in writer.folded(writer.drafts(rescoring.work())):
            pass
        _check_thresholds(fold, policy)
        summary = vars(before) | vars(fold.outcome(final=True)) | declared_fields(fold.started)
        summary |= {"status": "concluded", "voided": None, "revocations": [], "sign_offs": []}
    results = in_case_order(each.result for each in rescoring.after.values()) if cases else None
    return Rescore(
        **{**summary, "cases": results},
        recorded=record,
        before=before,
        changes=changes_between(
            rescoring.before, rescoring.after, old, writer.fold.started, same_answers=True
        ),
        not_carried_over=sorted(rescoring.dropped),
        why_not_carried=dict(sorted(rescoring.dropped.items())),
    )
