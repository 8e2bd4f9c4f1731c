"""Importing: recognise each file, and record its runs. One command is one commit."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, islice, product
from pathlib import Path

from evalledger.domain import streams
from evalledger.domain.documents import digest
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.model import Model
from evalledger.domain.policy import WRONG_SCORES
from evalledger.importing.base import Context, ImportedRun, Importer, SourceFile, reading
from evalledger.importing.foresight import is_policy_earlier
from evalledger.importing.spool import Spool
from evalledger.inputs.policies import read_policy
from evalledger.inputs.subjects import what_ships, with_subject
from evalledger.projections.outcome import CONTRADICTION
from evalledger.projections.run import RecordedRun
from evalledger.projections.summary import Summary, summarize
from evalledger.recording.admission import refuse_addresses
from evalledger.recording.writer import RunWriter
from evalledger.store.commit import Commit
from evalledger.workspace.opened import Progress, Workspace

_LOG_SUFFIXES = (".eval", ".json", ".jsonl", ".ndjson")
# By tool, or the one that the user has chosen for every file.
Importers = Mapping[str, Importer] | Importer

logger = logging.getLogger("evalledger")


class Imported(Model):
    """`runs` includes those that an earlier import recorded; `added` names the new ones.

    `files` gives each run's file, which the ledger knows only by its digest.
    `passed_over` are the files in a folder that belong to no known tool.
    """

    runs: list[Summary]
    added: list[str]
    files: dict[str, str]
    passed_over: list[str]


def import_files(
    workspace: Workspace,
    importers: Importers,
    paths: Sequence[Path],
    *,
    label: str | None,
    datasets: Sequence[Path],
    policy: Path | None,
    progress: Progress | None = None,
) -> Imported:
    """A run whose totals or scores contradict its samples is recorded as such, and then raises."""
    result = Imported(runs=[], added=[], files={}, passed_over=[])
    ships = what_ships(workspace.settings)
    with workspace.app.commit() as commit:
        redactor = workspace.redactor.with_any_home()
        context = Context(
            commit, redactor, datasets, read_policy(policy) if policy else None, ships
        )
        found = _distinct(_found(importers, paths, context, result.passed_over, progress))
        first = list(islice(found, 2))
        for number, (path, run) in enumerate(chain(first, found), 1):
            assert run.run_id is not None
            result.files[run.run_id] = str(path)
            if commit.first(streams.run_stream(run.run_id)):
                if label:
                    logger.warning("Run %s was recorded before, and keeps its label.", run.run_id)
                result.runs.append(summarize(RecordedRun(commit, run.run_id)))
                continue
            own_label = f"{label}-{number}" if label and len(first) > 1 else label
            with reading(path):
                result.runs.append(_record(workspace, commit, run, own_label))
            result.added.append(run.run_id)
    for summary, code in product(result.runs, (CONTRADICTION, WRONG_SCORES)):
        for limitation in summary.limitations:
            if limitation.code == code:
                raise EvidenceError(
                    code,
                    f"{result.files[summary.run_id]}: {limitation.message}",
                    "It is recorded with that limitation, and can never qualify.",
                    result=result,
                )
    return result


def _found(
    importers: Importers,
    paths: Sequence[Path],
    context: Context,
    passed_over: list[str],
    progress: Progress | None,
) -> Iterator[tuple[Path, ImportedRun]]:
    listed = {path: _files_in(path) if path.is_dir() else [path] for path in paths}
    done, total = count(1), sum(map(len, listed.values()))
    for path, files in listed.items():
        is_folder, is_known = path.is_dir(), False
        for file in files:
            if progress:
                progress(next(done), total)
            if file in context.taken:
                is_known = True
                continue
            source = SourceFile(file, is_named=not is_folder)
            if (runs := _recognise(importers, source, replace(context, spool=Spool()))) is None:
                passed_over.append(str(file))
                continue
            is_known = True
            yield from ((file, _settled(run, source, context)) for run in runs)
        if not is_known:
            problem = "holds no file that can" if is_folder else "is in no format that can"
            hint = "Name the table itself."
            if isinstance(importers, Mapping):
                hint = f"These tools' logs can: {', '.join(importers)}. A table needs --mapping."
            raise InputError("UNKNOWN_FORMAT", f"{path} {problem} be imported", hint)


def _files_in(folder: Path) -> list[Path]:
    """Hidden files and folders, such as a ledger or a repository's own, are left alone."""
    files = []
    for path in sorted(folder.glob("[!.]*")):
        if path.is_file():
            files.append(path)
        elif path.is_dir() and not path.is_symlink():
            files += _files_in(path)
    return files


def _recognise(
    importers: Importers, source: SourceFile, context: Context
) -> Iterable[ImportedRun] | None:
    if not isinstance(importers, Mapping):
        return importers(source, context)
    suffix, is_named = source.path.suffix.lower(), source.is_named
    if not is_named and suffix not in _LOG_SUFFIXES:
        return None
    if not source.start.strip() and (is_named or suffix == ".eval"):
        raise InputError("TRUNCATED_FILE", f"{source.path} is empty", "Copy the file again.")
    try:
        _ = source.first
    except InputError as error:
        is_foreign = error.code != "TRUNCATED_FILE" and not source.looks_like_a_log
        if is_foreign and not (is_named and suffix in _LOG_SUFFIXES):
            return None
        raise
    found = (importer(source, context) for importer in importers.values())
    return next((runs for runs in found if runs is not None), None)


def _settled(run: ImportedRun, source: SourceFile, context: Context) -> ImportedRun:
    """The same file under the same identity is the same run, so a second import adds nothing.

    Its findings count too, so that a version which finds more in a file records a further attempt.
    """
    declared = replace(run.declaration, source_file=run.declaration.source_file or source.digest)
    declared = replace(declared, runtime=with_subject(declared.runtime, context.ships))
    named = [declared.source_file, declared.identity, *filter(None, [run.part]), *run.findings]
    return replace(
        run,
        declaration=declared,
        redactor=run.redactor or context.redactor,
        run_id=run.run_id or digest(named)[-16:],
    )


def _distinct(found: Iterable[tuple[Path, ImportedRun]]) -> Iterator[tuple[Path, ImportedRun]]:
    seen = set()
    for path, run in found:
        if run.run_id not in seen:
            seen.add(run.run_id)
            yield path, run


def _record(workspace: Workspace, commit: Commit, run: ImportedRun, label: str | None) -> Summary:
    declared = replace(run.declaration, label=label or run.declaration.label)
    if declared.policy_chosen_after and is_policy_earlier(commit, declared, run.started_at):
        declared = replace(declared, policy_chosen_after=False)
    workspace = workspace.with_flags({"retain": run.retain})
    writer = RunWriter.start(workspace, commit, declared, run.run_id, run.redactor)
    writer.add(commit, run.work)
    summary = writer.conclude(commit)
    if not workspace.settings.test_data:
        # A tool names a figure after its group, and may name cases that it brings no text of.
        refuse_addresses(summary.metrics, "the name of a figure")
        if "dataset" in writer.fold.started.unpinned:
            refuse_addresses(writer.fold.judged, "the ID of a case")
    if run.confirm:
        run.confirm(summary)
    return summary
