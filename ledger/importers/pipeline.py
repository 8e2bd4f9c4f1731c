"""Importing: recognise each file, and record its runs. One command is one commit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from evalledger.depverdict.importer import read_depverdict
from evalledger.domain import streams
from evalledger.domain.documents import digest
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.model import Model
from evalledger.importers.base import Context, ImportedRun, Importer, SourceFile
from evalledger.inputs.policies import read_policy
from evalledger.projections.fold import CONTRADICTION
from evalledger.projections.run import RecordedRun
from evalledger.projections.summary import Summary, summarize
from evalledger.runs.writer import RunWriter
from evalledger.store.commit import Commit
from evalledger.workspace import Workspace

_IMPORTERS: list[Importer] = [read_depverdict]


class Imported(Model):
    """`runs` includes those that an earlier import recorded; `added` names the new ones."""

    runs: list[Summary]
    added: list[str]


def import_files(
    workspace: Workspace,
    paths: Sequence[Path],
    *,
    label: str | None,
    datasets: Sequence[Path],
    policy: Path | None,
) -> Imported:
    """A run whose totals contradict its samples is recorded as such, and then raises."""
    result = Imported(runs=[], added=[])
    with workspace.app.commit() as commit:
        redactor = workspace.redactor.with_any_home()
        context = Context(commit, redactor, datasets, read_policy(policy) if policy else None)
        for path in paths:
            source = SourceFile(path)
            for run in _recognise(source, context):
                _record(workspace, commit, source, run, label, result)
    for summary in result.runs:
        for limitation in summary.limitations:
            if limitation.code == CONTRADICTION:
                raise EvidenceError(
                    CONTRADICTION,
                    f"run {summary.run_id}: {limitation.message}",
                    "It is recorded with that limitation, and can never qualify.",
                    result=result,
                )
    return result


def _recognise(source: SourceFile, context: Context) -> Iterable[ImportedRun]:
    for importer in _IMPORTERS:
        if (runs := importer(source, context)) is not None:
            return runs
    raise InputError(
        "UNKNOWN_FORMAT",
        f"{source.path} is in no format that can be imported",
        "See docs/importing.md.",
    )


def _record(
    workspace: Workspace,
    commit: Commit,
    source: SourceFile,
    run: ImportedRun,
    label: str | None,
    result: Imported,
) -> None:
    declared = replace(
        run.declaration, source_file=source.digest, label=label or run.declaration.label
    )
    # The same file under the same identity is the same run, which makes a second import a no-op.
    run_id = digest([source.digest, declared.identity])[-16:]
    if commit.first(streams.run_stream(run_id)):
        result.runs.append(summarize(RecordedRun(commit, run_id)))
        return
    writer = RunWriter.start(workspace.with_flags({"retain": run.retain}), commit, declared, run_id)
    writer.append(commit, run.drafts(writer))
    result.runs.append(writer.conclude(commit))
    result.added.append(run_id)
    if run.confirm:
        run.confirm(result.runs[-1])
