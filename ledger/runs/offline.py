"""Runs whose answers are already at hand: the dataset's own, or a responses file.

No provider is called, so the whole run is one commit, and bad input found late writes nothing.
"""

from collections.abc import Callable, Iterator, Mapping

from evalledger.domain.entries import Draft
from evalledger.domain.errors import InputError
from evalledger.domain.identity import Runtime
from evalledger.domain.suites.base import Answer, Case
from evalledger.inputs.records import Records
from evalledger.inputs.responses import read_responses
from evalledger.projections.summary import Summary
from evalledger.runs.setup import Setup, declared_runtime, require_rules
from evalledger.runs.writer import Declaration, RunWriter, plan_for
from evalledger.workspace import Workspace

# Called with the number of trials done, and the number planned.
Progress = Callable[[int, int], None]


def run_offline(
    workspace: Workspace,
    setup: Setup,
    responses: Records | None,
    *,
    label: str | None,
    diagnostic: bool,
    cases: bool,
    progress: Progress | None,
) -> Summary:
    """With no `responses` the run is fake."""
    require_rules(setup.suite)
    if responses is None:
        runtime, answers = _fake_answers(setup)
    else:
        runtime = declared_runtime(workspace.settings)
        answers = read_responses(responses, setup.live_cases, runtime, whole=not diagnostic)
    partial = len(answers) < len(setup.live_cases)
    planned = answers.keys() if partial else {row.id for row in setup.dataset.rows}
    declared = Declaration(
        suite=setup.suite,
        dataset=setup.dataset,
        base=setup.base,
        runtime=runtime,
        plan=plan_for(planned, partial=partial),
        source="fake" if responses is None else "responses",
        purpose="diagnostic" if diagnostic else "qualification",
        label=label,
    )

    def drafts(writer: RunWriter) -> Iterator[Draft]:
        chosen = (case for case in setup.cases() if case.id in planned)
        for done, case in enumerate(chosen, 1):
            yield from writer.trial(case, 0, case.fixture or answers[case.id])
            if progress:
                progress(done, len(planned))

    with workspace.app.commit() as commit:
        writer = RunWriter.start(workspace, commit, declared)
        writer.append(commit, drafts(writer))
        return writer.conclude(commit, cases=cases)


def _fake_answers(setup: Setup) -> tuple[Runtime, Mapping[str, Answer]]:
    runtime = setup.suite.fake_runtime

    def fake(case: Case) -> Answer:
        if runtime is None or case.fake is None:
            raise InputError(
                "NO_FAKE_ANSWERS",
                f"the dataset of {setup.suite.name} carries no answer for {case.id}",
                "Give answers with --responses, or ask a model with --endpoint.",
            )
        return case.fake._replace(provider=runtime.provider, model=runtime.model)

    answers = {case.id: fake(case) for case in setup.cases() if case.fixture is None}
    assert runtime is not None
    return runtime, answers
