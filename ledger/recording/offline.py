"""Runs whose answers are already at hand: the dataset's own, or a responses file.

No provider is called, so the whole run is one commit, and bad input found late writes nothing.
"""

from collections.abc import Collection, Iterator, Mapping

from evalledger.domain.entries import Draft
from evalledger.domain.suites.base import Answer
from evalledger.projections.summary import Summary
from evalledger.recording.setup import Setup
from evalledger.recording.writer import Declaration, RunWriter
from evalledger.workspace.opened import Progress, Workspace


def run_offline(
    workspace: Workspace,
    setup: Setup,
    declared: Declaration,
    planned: Collection[str],
    answers: Mapping[str, Answer],
    cases: bool,
    progress: Progress | None,
) -> Summary:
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
