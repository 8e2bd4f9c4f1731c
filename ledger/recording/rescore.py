"""Judging a run's outputs under other rules, without asking the model. It qualifies nothing."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from evalledger.domain import streams
from evalledger.domain.documents import format_content
from evalledger.domain.entries import Head
from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.events import Event, TotalsReported
from evalledger.domain.pins import Dataset, Pin, pin_of
from evalledger.domain.suites.base import Case, Suite
from evalledger.domain.suites.registry import restore_suite
from evalledger.domain.trials import Answer, Judgement, Trial
from evalledger.inputs.policies import read_policy, require_metrics
from evalledger.inputs.source import SuiteSource
from evalledger.projections.cases import in_case_order
from evalledger.projections.changes import Change, Observed, changes_between, fingerprint, observe
from evalledger.projections.fold import RunFold
from evalledger.projections.judges import citing_reviews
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
from evalledger.recording.parties import Parties
from evalledger.recording.pipeline import OpenRun
from evalledger.recording.resume_state import ResumeState
from evalledger.recording.setup import Setup, prepare
from evalledger.recording.writer import RunWriter
from evalledger.store.snapshot import Snapshot
from evalledger.wording import counted
from evalledger.workspace.opened import Workspace

# Neither has a say in how an answer is judged.
_NOT_JUDGING = ("policy", "prompt")
# Faults of an imported file, which no other rules can mend.
_LASTING = (CONTRADICTION, "RUN_INCOMPLETE")

logger = logging.getLogger("evalledger")


class Rescore(Summary):
    """Without `recorded`, `run_id` is the source run's. `why_not_carried` is keyed by case.

    `judge_calls` counts the grades that a judge was asked for.
    """

    recorded: bool
    judge_calls: int
    before: Summary
    changes: list[Change]
    not_carried_over: list[str]
    why_not_carried: dict[str, str]


@dataclass
class _Rescoring:
    """`setup` is None where only the policy changes, and the recorded judgements stand."""

    run: RecordedRun
    source: SuiteSource
    setup: Setup | None
    carried: dict[str, list[RecordedTrial]] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    before: dict[tuple[str, int], Observed] = field(default_factory=dict)
    after: dict[tuple[str, int], Observed] = field(default_factory=dict)
    _fixtures: dict[str, Answer] = field(default_factory=dict)

    @property
    def suite(self) -> Suite:
        return self.source.suite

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
            test_data=self.source.test_data,
            source_run=started.source_run or self.run.id,
            scorers={} if setup else started.scorers,
        )

    def doubts(self) -> list[Event]:
        lasting = [each for each in self.run.outcome.limitations if each.code in _LASTING]
        return [TotalsReported(limitations=lasting)] if lasting else []

    def jobs(self) -> Iterator[Job]:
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
        kept = (check for check in recorded.gradings if check in self._reused)
        gradings = {check: answer_of(recorded.gradings[check]) for check in kept}
        earlier = [
            Answer(error=each.error, usage=each.usage) for each in recorded.trial.failed_attempts
        ]
        return Job(case, recorded.trial.reply.repeat, answer_of(recorded.call), earlier, gradings)

    @cached_property
    def _reused(self) -> set[str]:
        """The checks whose recorded replies answer just what their judge would be asked now."""
        old, new = self.run.suite, self.suite
        if self.setup and self.setup.dataset.pin.digest != self.run.started.pins["dataset"].digest:
            return set()
        return {check for check in new.judges if old.judge_brief(check) == new.judge_brief(check)}

    def judge_calls(self, suite: Suite) -> int:
        """`suite` is the new one, as the rescore will use it."""
        jobs = self.jobs() if self.setup and suite.judges else ()
        return sum(
            len(suite.judge_requests(job.case, job.answer).keys() - job.gradings.keys())
            for job in jobs
            if job.answer
        )

    def note(self, trial: Trial) -> None:
        """Keep a trial's new result for the comparison."""
        key = trial.reply.case, trial.reply.repeat
        if fixture := self._fixtures.get(key[0]):
            answer = fingerprint(trial.reply, format_content(fixture.output))
        else:
            answer = self.before[key].answer
        self.after[key] = Observed(self.suite, trial, answer)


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
        rescoring = _Rescoring(
            run, replace(source, suite=suite.with_classes(run.started.classes)), None
        )
    elif run.started.retain != "all":
        raise _refusal(run, "its outputs were not retained")
    elif not suite.can_judge or suite.external_checks:
        raise _refusal(run, f"the rules of {suite.name} cannot run here")
    else:
        setup = prepare(evidence, source, datasets, allow_erased=True)
        rescoring = _Rescoring(run, setup.suite_source, setup)
    rescoring.gather()
    return rescoring


def _check_thresholds(fold: RunFold, policy: Path | None) -> None:
    if policy and not fold.started.plan.partial:
        require_metrics(fold.suite.documents["policy"], fold.outcome().metrics)


def _record(
    workspace: Workspace,
    rescoring: _Rescoring,
    declared: Declaration,
    policy: Path | None,
    erasures: Head,
) -> Summary:
    with workspace.app.commit() as commit:
        _check_erasures(commit, erasures)
        writer = RunWriter.start(workspace, commit, declared)
        writer.watch = rescoring.note
        writer.add(commit, chain(rescoring.doubts(), rescoring.jobs()))
        _check_thresholds(writer.fold, policy)
        return writer.conclude(commit)


def _ask_judge(
    workspace: Workspace, rescoring: _Rescoring, declared: Declaration, calls: int, erasures: Head
) -> Summary:
    parties = Parties(workspace, rescoring.source, asks_model=False)
    judge = rescoring.suite.documents["judge"].body
    logger.warning(
        "This rescore will make %s to the judge %s at %s, and so will be recorded.",
        *(counted(calls, "call"), judge["model"], judge["host"]),
    )
    with workspace.app.snapshot() as snapshot:
        _check_erasures(snapshot, erasures)
    run = OpenRun.start(parties, declared, ResumeState())
    run.writer.watch = rescoring.note
    run.add(rescoring.doubts())
    return run.finish(rescoring.jobs(), cases=False, progress=None)


def _check_erasures(snapshot: Snapshot, before: Head) -> None:
    if snapshot.head(streams.ERASURES) != before:
        raise UnavailableError("CONTENT_ERASED", "content was erased meanwhile", "Retry.")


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
        started = declared.event(workspace.config, workspace.redactor, old.by, [])
        fold = RunFold(citing_reviews(snapshot, rescoring.suite, started), rescoring.suite)
    calls = rescoring.judge_calls(fold.suite)
    if calls or not record:
        # Before any call, this finds whatever would stop the run after it had been paid for.
        writer = RunWriter(before.run_id, fold, workspace.redactor, 0)
        writer.watch = rescoring.note
        for _ in writer.folded(writer.drafts(chain(rescoring.doubts(), rescoring.jobs()))):
            pass
        _check_thresholds(fold, policy)
    if calls:
        summary = vars(_ask_judge(workspace, rescoring, declared, calls, erasures))
    elif record:
        summary = vars(_record(workspace, rescoring, declared, policy, erasures))
    else:
        summary = vars(before) | vars(fold.outcome(final=True)) | declared_fields(fold.started)
        summary |= {"status": "concluded", "voided": None, "revocations": [], "sign_offs": []}
    results = in_case_order(each.result for each in rescoring.after.values()) if cases else None
    return Rescore(
        **{**summary, "cases": results},
        recorded=record or calls > 0,
        judge_calls=calls,
        before=before,
        changes=changes_between(
            rescoring.before, rescoring.after, old, fold.started, same_answers=True
        ),
        not_carried_over=sorted(rescoring.dropped),
        why_not_carried=dict(sorted(rescoring.dropped.items())),
    )
