"""Finishing a run that stopped, under the identity that it declared."""

from itertools import islice
from pathlib import Path
from typing import Any

from evalledger.domain.authority import attest
from evalledger.domain.errors import InputError
from evalledger.domain.events import RunResumed, RunStarted
from evalledger.domain.identity import changed_fields
from evalledger.domain.pins import digest_of_ids
from evalledger.files.records import Records
from evalledger.inputs.responses import read_responses
from evalledger.inputs.source import SuiteSource
from evalledger.inputs.suites import load_suite
from evalledger.projections.notes import read_notes
from evalledger.projections.run import RecordedRun, answer_of, find_run, resume_claim
from evalledger.projections.summary import Summary
from evalledger.recording.asking import Calls
from evalledger.recording.live import LiveRun, definition_digest
from evalledger.recording.resume_state import ResumeFiles, ResumeState
from evalledger.recording.setup import Setup, declared_runtime, prepare, require_rules
from evalledger.recording.writer import RunWriter
from evalledger.workspace.opened import Progress, Workspace

_ANEW = "Start a new run, and void this one."


def resume(
    workspace: Workspace,
    reference: str,
    responses: Records | None,
    *,
    as_pinned: bool,
    cases: bool,
    progress: Progress | None,
) -> Summary:
    with workspace.app.snapshot() as snapshot:
        run = find_run(snapshot, reference)
        _check_standing(run)
    if responses is not None and run.started.source == "live":
        raise _refusal(run.id, "a live run takes no --responses", "Leave them out.")
    files = ResumeFiles(workspace.settings.home, run.id)
    with files.locked():
        state = files.read()
        if not as_pinned:
            _check_suite_file(state)
        # Read again, now that nobody else is adding to it.
        with workspace.app.snapshot() as snapshot:
            run = RecordedRun(snapshot, run.id)
            _check_standing(run)
            require_rules(run.suite)
            workspace = _as_started(workspace, run.started, state)
            pins = run.started.pins
            setup = prepare(snapshot, SuiteSource(run.suite), [str(pins["dataset"])])
            live = _remaining(workspace, run, setup, responses or state.responses)
            position = snapshot.head(run.stream).position
        writer = RunWriter(run.id, run.fold, live.workspace.redactor, position)
        with workspace.app.commit() as commit:
            resumed = RunResumed(by=attest(commit.key, *resume_claim(run.id, position)))
            writer.append(commit, [writer.draft(resumed)])
        files.write(live.with_endpoints(state))
        return live.finish(writer, files, cases=cases, progress=progress)


def _refusal(run_id: str, reason: str, hint: str = _ANEW) -> InputError:
    return InputError("CANNOT_RESUME", f"run {run_id} cannot be resumed: {reason}", hint)


def _check_standing(run: RecordedRun) -> None:
    if run.fold.status == "concluded":
        raise _refusal(run.id, "it has concluded", "See it with `evalledger show`.")
    if read_notes(run.evidence, run.id).void:
        raise _refusal(run.id, "it was voided", "Start a new run.")
    if run.started.source != "live" and run.started.plan.repeats > 1:
        raise _refusal(run.id, "a harness made its repeats")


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
    settings, is_live = workspace.settings, started.source == "live"
    if is_live and settings.endpoint is None:
        host = started.runtime.settings["host"]
        raise InputError("NO_ENDPOINT", f"the run asked {host}", "Give its URL as --endpoint.")
    for name in ("api_key_env", "judge_api_key_env"):
        if name in sources and getattr(settings, name) is None:
            flag = name.replace("_", "-")
            raise InputError(
                "NO_API_KEY", "the run used a key", f"Name its variable with --{flag}."
            )
    before, after = started.runtime, declared_runtime(settings, live=is_live)
    if changes := changed_fields(before.model_dump(), after.model_dump()):
        change = changes[0]
        raise InputError(
            "IDENTITY_CHANGED",
            f"the run has {change.field} = {change.before}, and it would be {change.after}",
            "One run has one identity. Leave the setting as it was, or start a new run.",
        )
    return workspace


def _remaining(
    workspace: Workspace, run: RecordedRun, setup: Setup, responses: Records | None
) -> LiveRun:
    started, answers = run.started, None
    planned = {row.id for row in setup.dataset.rows}
    if started.source == "live":
        if started.plan.partial:
            planned = set(islice(setup.live_cases, started.plan.cases))
    elif responses is None:
        raise _refusal(run.id, "its answers came from elsewhere", "Give them as --responses.")
    else:
        whole = not started.plan.partial
        answers = read_responses(responses, setup.live_cases, started.runtime, whole=whole)
        planned = planned if whole else set(answers)
    if digest_of_ids(planned) != started.plan.digest:
        raise _refusal(run.id, "these are not the cases that it planned")
    recorded: dict[tuple[str, int], Calls] = {}
    for key, calls in run.open_calls.items():
        if any(call.event.error is None and run.gap(call) for call in calls.values()):
            raise _refusal(run.id, f"the answer to {key[0]} was erased before it was judged")
        recorded[key] = {judge: answer_of(call) for judge, call in calls.items()}
    return LiveRun(workspace, setup, planned, answers, recorded)
