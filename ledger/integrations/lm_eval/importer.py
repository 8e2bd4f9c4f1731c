"""lm-evaluation-harness: a results file, and beside it a file of samples for each task."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.importing.base import Context, ImportedRun, SourceFile, parse, reading
from evalledger.importing.logs import insufficient, run_of
from evalledger.importing.spool import Spool
from evalledger.integrations.lm_eval.groups import group_log, headlines
from evalledger.integrations.lm_eval.shapes import Results, Rows
from evalledger.integrations.lm_eval.tasks import task_log
from evalledger.projections.run import runs_with

_TIME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_SAMPLES_NAME = re.compile(rf"samples_(.+)_({_TIME})\.jsonl")


def read_lm_eval(source: SourceFile, context: Context) -> Iterable[ImportedRun] | None:
    if _is_results(source.first):
        return _runs(source, context)
    if source.first.keys() >= {"doc_id", "resps"}:
        return _runs_of_samples(source, context)
    return None


def _is_results(members: dict[str, Any]) -> bool:
    return isinstance(members.get("results"), dict) and members.keys() >= {"config", "versions"}


def _runs(source: SourceFile, context: Context) -> Iterator[ImportedRun]:
    results = _results(source)
    for name, tasks in headlines(results).items():
        yield _run(source, results, name, tasks, context)


def _results(source: SourceFile) -> Results:
    with reading(source.path):
        results = parse(Results, source.document())
        if not results.tasks:
            raise InputError("BAD_IMPORT", "it holds no results", "Run the evaluation first.")
    return results


def _run(
    source: SourceFile, results: Results, name: str, tasks: list[str], context: Context
) -> ImportedRun:
    logs, parts = {}, []
    for task in tasks:
        samples = _samples_of(source.path, task, results)
        with reading((samples or source).path):
            values = samples.values() if samples else (results.samples or {}).get(task)
            rows = None if values is None else Rows(values, context.spool)
            logs[task] = task_log(results, task, rows, source.digest, context)
        if samples:
            context.taken.add(samples.path)
        if rows is not None:
            parts.append((samples or source).digest)
    with reading(source.path):
        log = logs[name] if name in logs else group_log(results, name, logs, context.spool)
        run = run_of(replace(log, part=" ".join(parts)), context)
    return run if parts else replace(run, run_id=_earlier_run(run, context, by_name=True))


def _runs_of_samples(source: SourceFile, context: Context) -> list[ImportedRun]:
    """Its task's run, or without its results file one that cannot qualify.

    A file that was only found in a folder gives its group's run, as the results file does.
    """
    named = _SAMPLES_NAME.fullmatch(source.path.name)
    task = named[1] if named else "lm-eval"
    for sibling in _results_beside(source.path, named[2]) if named else ():
        results = _results(sibling)
        samples = _samples_of(sibling.path, task, results) if task in results.tasks else None
        if samples and samples.path == source.path:
            runs = {task: [task]} if source.is_named else headlines(results)
            own = (name for name, tasks in runs.items() if task in tasks)
            return [_run(sibling, results, name, runs[name], context) for name in own]
    with reading(source.path):
        rows = Rows(source.values(), context.spool)
        log = task_log(Results(results={task: {}}), task, rows, source.digest, context)
        message = "Its results file is missing, so the model and the number of samples are unknown."
        log.limitations.append(insufficient("RUN_INCOMPLETE", message))
        run = run_of(replace(log, part=source.digest), context)
    return [replace(run, run_id=_earlier_run(run, context, by_name=False))]


def _results_beside(path: Path, time: str) -> Iterator[SourceFile]:
    """The one with `time` in its name first. No other file's damage is any matter here."""
    files = filter(Path.is_file, path.parent.glob("*.json"))
    for sibling in map(SourceFile, sorted(files, key=lambda each: (time not in each.name, each))):
        with suppress(*([] if time in sibling.path.name else [InputError])):
            if b'"results"' in sibling.start and _is_results(sibling.first) and _results(sibling):
                yield sibling


def _samples_of(path: Path, task: str, results: Results) -> SourceFile | None:
    """By the time in both names; for a renamed results file, the one file that has its hash."""
    found = {
        named[2]: SourceFile(each)
        for each in sorted(path.parent.glob(f"samples_{glob.escape(task)}_*.jsonl"))
        if (named := _SAMPLES_NAME.fullmatch(each.name)) and named[1] == task and each.is_file()
    }
    if time := re.search(_TIME, path.name):
        return found.get(time[0])
    fitting = []
    for each in found.values():
        with reading(each.path):
            fitting += [each] * results.covers(task, Rows(each.values(), Spool()).marks)
    return fitting[0] if len(fitting) == 1 else None


def _earlier_run(run: ImportedRun, context: Context, *, by_name: bool) -> str | None:
    """An earlier import of the same file, under another name or with its samples beside it."""
    declared = run.declaration
    wanted = (declared.source_file, declared.pins.get("policy"))
    for earlier in runs_with(context.evidence, ("import of", str(declared.source_file))):
        started = earlier.started
        is_same_task = not by_name or started.suite == declared.suite.name
        if is_same_task and (started.source_file, started.pins.get("policy")) == wanted:
            return earlier.id
    return None
