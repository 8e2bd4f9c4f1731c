"""Finishing a run that stopped, under the identity that it declared."""

from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from evalledger.domain.errors import InputError
from evalledger.domain.events import RunStarted
from evalledger.domain.identity import changed_fields
from evalledger.domain.pins import digest_of_ids
from evalledger.files.records import Records
from evalledger.inputs.answers import Attempts
from evalledger.inputs.responses import gather_answers, parsing, require_answers
from evalledger.inputs.source import SuiteSource
from evalledger.inputs.suites import load_suite
from evalledger.projections.notes import read_notes
from evalledger.projections.run import RecordedRun, answer_of, find_run
from evalledger.projections.summary import Summary
from evalledger.recording.drafting import Calls, Job
from evalledger.recording.parties import Parties
from evalledger.recording.pipeline import OpenRun
from evalledger.recording.presence import require_no_writer
from evalledger.recording.resume_state import ResumeFiles, ResumeState, definition_digest
from evalledger.recording.setup import Setup, declared_runtime, prepare, require_rules
from evalledger.workspace.config import ASKED, JUDGE_ACCESS, MODEL_ACCESS
from evalledger.workspace.opened import Progress, Workspace

_ANEW = "Start a new run, and void this one."


class Stopped(NamedTuple):
    """A run that may go on, read up to `position` under its lock."""

    run: RecordedRun
    position: int
    setup: Setup
    parties: Parties
    state: ResumeState
    #: The last attempts of the trials that were never judged.
    recorded: dict[tuple[str, int], Calls]

    def is_open(self, case: str, repeat: int) -> bool:
        """Whether the trial still needs an answer from its source."""
        has_answer = None in self.recorded.get((case, repeat), {})
        return not (has_answer or self.run.fold.is_judged(case, repeat))

    def jobs(
        self, planned: Container[str], answers: Mapping[tuple[str, int], Attempts]
    ) -> Iterator[Job]:
        is_live = self.run.started.source in ASKED
        for job in self.setup.jobs(planned, self.run.started.plan.repeats, answers):
            if recorded := self.recorded.get((job.case.id, job.repeat)):
                if None in recorded and not is_live:
                    job = Job(job.case, job.repeat, recorded[None])
                yield job._replace(recorded=recorded)
            elif not self.run.fold.is_judged(job.case.id, job.repeat):
                yield job


def take_over(workspace: Workspace, reference: str, held: ExitStack, *, as_pinned: bool) -> Stopped:
    """Lock the run in `held`, and check that it can go on as it began. Writes nothing."""
    with workspace.app.snapshot() as snapshot:
        run = find_run(snapshot, reference)
        _check_standing(run)
    files = ResumeFiles(workspace.settings.home, run.id)
    held.enter_context(files.locked())
    state = files.read()
    if run.fold.status == "unfinished" and state.began_at != run.writer_began_at:
        require_no_writer(workspace.app, run.id)
    if not as_pinned:
        _check_suite_file(state)
    # Read again, now that nobody else is adding to it.
    with workspace.app.snapshot() as snapshot:
        run = RecordedRun(snapshot, run.id, resuming=True)
        _check_standing(run)
        require_rules(run.suite)
        workspace, source = _as_started(workspace, run.started, state), SuiteSource(run.suite)
        setup = prepare(snapshot, source, [str(run.started.pins["dataset"])])
        asks = run.started.source in ASKED
        parties = Parties(workspace, source, asks_model=asks, dataset=setup.dataset)
        position = snapshot.head(run.stream).position
        return Stopped(run, position, setup, parties, state, _recorded(run))


def resume(
    workspace: Workspace,
    reference: str,
    responses: Records | None,
    *,
    as_pinned: bool,
    cases: bool,
    progress: Progress | None,
) -> Summary:
    with ExitStack() as held:
        stopped = take_over(workspace, reference, held, as_pinned=as_pinned)
        if responses is not None and stopped.run.started.source in ASKED:
            raise _refusal(stopped.run.id, "a live run takes no --responses", "Leave them out.")
        jobs = _remaining(stopped, responses or stopped.state.responses)
        reopened = OpenRun.reopen(
            stopped.parties,
            stopped.run,
            stopped.position,
            held,
            from_file=stopped.run.started.source == "responses",
        )
    return reopened.finish(jobs, cases=cases, progress=progress)


def _refusal(run_id: str, reason: str, hint: str = _ANEW) -> InputError:
    return InputError("CANNOT_RESUME", f"run {run_id} cannot be resumed: {reason}", hint)


def _check_standing(run: RecordedRun) -> None:
    if run.fold.status == "concluded":
        raise _refusal(run.id, "it has concluded", "See it with `evalledger show`.")
    if run.started.purpose == "rescore":
        raise _refusal(run.id, "it is a rescore", "Rescore its source again.")
    if read_notes(run.evidence, run.id).void:
        raise _refusal(run.id, "it was voided", "Start a new run.")


def _check_suite_file(state: ResumeState) -> None:
    """The run goes on under its pins, which someone who has edited the file would not expect."""
    if state.suite is None or not Path(state.suite).exists():
        return
    hint = "Add --as-pinned to finish the run as it began, or start a new one."
    try:
        found = definition_digest(load_suite(state.suite), state.with_dataset)
    except InputError as error:
        raise InputError(error.code, error.message, hint) from error
    if found != state.suite_digest:
        problem = f"{state.suite} or its dataset has changed since the run began"
        raise InputError("IDENTITY_CHANGED", problem, hint)


def _as_started(workspace: Workspace, started: RunStarted, state: ResumeState) -> Workspace:
    """The run's own settings, under whatever flag or changed setting would have outranked them."""
    layers = workspace.config.layers
    sources: Any = started.settings.get("sources", {})
    own = {name: started.settings.get(name) for name in sources} | state.settings
    kept = {
        name: value
        for name, value in own.items()
        if name in type(workspace.settings).model_fields
        and layers.get(name) != "flag"
        and (name not in layers or sources.get(name, "flag") == "flag")
    }
    workspace = workspace.with_flags(kept)
    settings, is_live = workspace.settings, started.source in ASKED
    if started.source == "target" and settings.target is None:
        # Only the user can name code to import. A ledger never does.
        target = started.runtime.settings["target"]
        raise InputError("NO_TARGET", f"the run asked {target}", "Name it with --target.")
    if started.source == "live" and settings.endpoint is None:
        host = started.runtime.settings["host"]
        raise InputError("NO_ENDPOINT", f"the run asked {host}", "Give its URL as --endpoint.")
    for name in (*MODEL_ACCESS, *JUDGE_ACCESS, "proxy"):
        if name in sources and name not in workspace.config.layers:
            code, flag = "NO_PROXY" if name == "proxy" else "NO_API_KEY", name.replace("_", "-")
            raise InputError(code, f"the run used --{flag}", "Give it again.")
    before = started.runtime
    after = declared_runtime(settings, live=is_live, repeats=started.plan.repeats)
    unstated = [name for name in ("subject", "artifacts") if layers.get(name) != "flag"]
    after = after.model_copy(update={name: getattr(before, name) for name in unstated})
    if changes := changed_fields(before.model_dump(), after.model_dump()):
        change = changes[0]
        raise InputError(
            "IDENTITY_CHANGED",
            f"the run has {change.field} = {change.before}, and it would be {change.after}",
            "One run has one identity. Leave the setting as it was, or start a new run.",
        )
    return workspace


def _recorded(run: RecordedRun) -> dict[tuple[str, int], Calls]:
    recorded: dict[tuple[str, int], Calls] = {}
    for key, calls in run.open_calls.items():
        if any(call.event.error is None and run.gap(call) for call in calls.values()):
            raise _refusal(run.id, f"the answer to {key[0]} was erased before it was judged")
        # A harness's failed attempt may have been followed by one that was never written.
        if run.started.source in ASKED or (None in calls and calls[None].event.error is None):
            recorded[key] = {judge: answer_of(call) for judge, call in calls.items()}
    return recorded


def _remaining(stopped: Stopped, responses: Records | None) -> Iterator[Job]:
    run, setup, started = stopped.run, stopped.setup, stopped.run.started
    planned, repeats = {row.id for row in setup.dataset.rows}, started.plan.repeats
    answers: Mapping[tuple[str, int], Attempts] = {}
    if started.source in ASKED:
        if started.plan.partial:
            planned = set(islice(setup.live_cases, started.plan.cases))
    elif responses is None and any(
        stopped.is_open(*key) for key in product(setup.live_cases, range(repeats))
    ):
        hint = "Give them as --responses, or go on in Python with `Ledger.resume_recording`."
        raise _refusal(run.id, "its answers came from elsewhere", hint)
    elif responses is not None:
        with parsing(responses, started.runtime, setup.suite) as parsed:
            answers = gather_answers(parsed, setup.live_cases, repeats)
        if started.plan.partial:
            planned = {*run.fold.judged, *(case for case, _ in (*answers, *stopped.recorded))}
        trials = product((case for case in setup.live_cases if case in planned), range(repeats))
        require_answers(responses, answers, (key for key in trials if stopped.is_open(*key)))
    if digest_of_ids(planned) != started.plan.digest:
        raise _refusal(run.id, "these are not the cases that it planned")
    return stopped.jobs(planned, answers)
