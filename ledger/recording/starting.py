"""Choosing a run's source of answers, and declaring the run."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice, product

from evalledger.domain.errors import InputError
from evalledger.domain.events import Source
from evalledger.domain.identity import Runtime
from evalledger.domain.suites.base import Case
from evalledger.domain.trials import Answer
from evalledger.files.records import Records
from evalledger.inputs.answers import Attempts
from evalledger.inputs.responses import gather_answers, parsing, require_answers
from evalledger.inputs.suites import SuiteReference, load_suite
from evalledger.projections.summary import Summary
from evalledger.recording.datasets import DatasetReference
from evalledger.recording.declaration import Declaration, plan_for
from evalledger.recording.parties import Parties
from evalledger.recording.pipeline import record
from evalledger.recording.resume_state import resume_state_of
from evalledger.recording.setup import Setup, declared_runtime, prepare, require_rules
from evalledger.workspace.config import ASKED, ONLY_LIVE
from evalledger.workspace.opened import Progress, Workspace


def _usage(problem: str, hint: str) -> InputError:
    return InputError("BAD_USAGE", problem, hint)


def _source(workspace: Workspace, fake: bool, responses: Records | None) -> Source:
    """An endpoint or target in the settings serves only where no flag names another source."""
    flags = [name for name, layer in workspace.config.layers.items() if layer == "flag"]
    named = fake + (responses is not None) + ("endpoint" in flags) + ("target" in flags)
    if named > 1 or not (named or workspace.settings.asked):
        hint = "Give --endpoint, --target, --responses or --fake."
        raise _usage("a run needs one source of answers", hint)
    source = workspace.settings.asked if not fake and responses is None else None
    if "api" in flags and source != "live":
        raise _usage("--api is for an endpoint", "Leave it out. A judge's is `api` under [judge].")
    if source:
        return source
    if stray := [name for name in (*ONLY_LIVE, *["repeat"] * fake) if name in flags]:
        raise _usage(f"--{stray[0].replace('_', '-')} is for live runs", "Leave it out.")
    return "fake" if fake else "responses"


def declare(
    setup: Setup,
    runtime: Runtime,
    source: Source,
    chosen: Collection[str],
    *,
    label: str | None,
    diagnostic: bool,
    repeats: int = 1,
) -> tuple[Declaration, set[str]]:
    """The run of the `chosen` live cases, with all that it plans. A subset has no fixtures."""
    policy = setup.suite.policy
    if not chosen:
        raise InputError("BAD_DATASET", "the dataset has no live case", "Add one.")
    limits_flips = policy and any(each.metric == "flipRate" for each in policy.thresholds)
    if limits_flips and repeats == 1 and not diagnostic:
        raise _usage("the policy limits flipRate, which needs repeats", "Give --repeat.")
    partial = len(chosen) < len(setup.live_cases)
    planned = set(chosen) if partial else {row.id for row in setup.dataset.rows}
    declared = Declaration(
        suite=setup.suite,
        dataset=setup.dataset,
        base=setup.base,
        runtime=runtime,
        plan=plan_for(planned, partial=partial, repeats=repeats),
        source=source,
        purpose="diagnostic" if diagnostic else "qualification",
        label=label,
        test_data=setup.suite_source.test_data,
    )
    return declared, planned


def start_run(
    workspace: Workspace,
    reference: SuiteReference,
    datasets: Sequence[DatasetReference],
    *,
    fake: bool,
    responses: Records | None,
    label: str | None,
    diagnostic: bool,
    limit: int | None,
    cases: bool,
    progress: Progress | None,
) -> Summary:
    source, settings = _source(workspace, fake, responses), workspace.settings
    asks = source in ASKED
    if limit is not None and not (diagnostic and asks):
        raise _usage("--limit is for a live run with --diagnostic", "Add it, or leave --limit out.")
    loaded = load_suite(reference)
    require_rules(loaded.suite)
    ready = loaded.for_live_run(needs_prompt=source == "live") if asks else loaded
    repeats = settings.repeat if asks else workspace.config.stated_repeats

    def set_up() -> Setup:
        with workspace.app.snapshot() as snapshot:
            is_one_commit = responses is not None and "judge" not in ready.suite.documents
            setup = prepare(snapshot, ready, datasets, is_one_commit=is_one_commit)
        if setup.suite.external_checks and responses is None:
            raise InputError(
                "CANNOT_JUDGE",
                f"{setup.suite.name} has external checks, whose results come with each answer",
                "Give them as `checks` in a responses file, or use `Ledger.record`.",
            )
        return setup

    answers: Mapping[tuple[str, int], Attempts] = {}
    if responses is not None:
        runtime = declared_runtime(settings, repeats=repeats)
        with parsing(responses, runtime, ready.suite) as parsed:
            setup = set_up()
            answers = gather_answers(parsed, setup.live_cases, repeats)
    elif fake:
        runtime, answers = _fake_answers(setup := set_up())
    else:
        setup, runtime = set_up(), declared_runtime(settings, live=True, repeats=repeats)
    chosen = {case for case, _ in answers} or set(islice(setup.live_cases, limit))
    if responses is not None:
        wanted = [case for case in setup.live_cases if case in chosen or not diagnostic]
        require_answers(responses, answers, product(wanted, range(repeats)))
    declared, planned = declare(
        setup, runtime, source, chosen, label=label, diagnostic=diagnostic, repeats=repeats
    )
    return record(
        Parties(workspace, ready, asks_model=asks, dataset=setup.dataset),
        declared,
        setup.jobs(planned, repeats, answers),
        resume_state_of(reference, loaded, responses, with_dataset=not datasets),
        cases=cases,
        progress=progress,
    )


def _fake_answers(setup: Setup) -> tuple[Runtime, Mapping[tuple[str, int], Attempts]]:
    runtime = setup.suite.fake_runtime

    def fake(case: Case) -> Answer:
        if runtime is None or case.fake is None:
            raise InputError(
                "NO_FAKE_ANSWERS",
                f"the dataset of {setup.suite.name} carries no answer for {case.id}",
                "Give answers with --responses, or ask a model with --endpoint.",
            )
        return case.fake._replace(provider=runtime.provider, model=runtime.model)

    answers = {(case.id, 0): [fake(case)] for case in setup.cases() if case.fixture is None}
    assert runtime is not None
    return runtime, answers
