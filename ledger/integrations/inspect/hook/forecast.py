"""The log that a task is about to write, as far as that is known before its first sample.

The importer reads this forecast as it would the log, so that both declare one identity.
"""

import inspect
from collections.abc import Iterator
from itertools import count, product
from typing import Any, NamedTuple

from inspect_ai import Task
from inspect_ai.dataset import Sample
from pydantic import BaseModel

from evalledger.domain.errors import InputError, UnavailableError
from evalledger.integrations.inspect.scorers import listed_scorers
from evalledger.integrations.inspect.shapes import Entry, Header, Reported, Results

_IMPORT_INSTEAD = "Run it without EVALLEDGER_RECORD, and import its log."
_PATTERN_MARKS = frozenset("*?[")


class Running(NamedTuple):
    """A task that is tried again takes samples from the `earlier` evaluation."""

    task: Task
    is_scored: bool
    is_retry: bool
    earlier: str | None


def running_task() -> Running:
    """Inspect gives a hook only the samples' IDs, which say nothing of what is asked.

    It awaits the hook from the function that runs the task, so the task is on the stack.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        options = frame.f_locals.get("options") if frame.f_code.co_name == "task_run" else None
        if options is not None and isinstance(task := getattr(options, "task", None), Task):
            if getattr(task, "sample_source", None) is not None:
                problem = "it makes up its samples as it goes, so they cannot be declared"
                raise InputError("NO_PLAN", problem, _IMPORT_INSTEAD)
            source = options.sample_source
            earlier = getattr(source, "prior_eval_id", None)
            return Running(task, options.score, source is not None, earlier)
    problem = "this version of Inspect does not show a task's samples before they run"
    raise UnavailableError("UNSUPPORTED_VERSION", problem, _IMPORT_INSTEAD)


def as_logged(model: BaseModel, **options: Any) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude_none=True, fallback=lambda _: None, **options)


def _groups(options: dict[str, Any], samples: list[Sample]) -> list[str]:
    key, template = options["group_key"], options.get("name_template", "{group_name}")
    values = {str(each.metadata[key]) for each in samples if key in (each.metadata or {})}  # type: ignore[index]
    overall = [options.get("all_label", "all")] if options.get("all", "samples") else []
    return [template.format(group_name=value) for value in sorted(values)] + overall


def _metrics(
    declared: list[dict[str, Any]], samples: list[Sample], *, is_of_a_key: bool
) -> dict[str, Reported]:
    """Under the keys that Inspect will give them, which number a name that comes again."""
    found: dict[str, Reported] = {}
    for metric in declared:
        name, options = metric["name"].rpartition("/")[2], metric.get("options") or {}
        group = name if metric["name"] == "inspect_ai/grouped" else None
        for part in _groups(options, samples) if group else [name]:
            start = f"{name}_{part}" if group and is_of_a_key else part
            key = next(k for n in count(1) if (k := f"{start}{n if n > 1 else ''}") not in found)
            found[key] = Reported(name=part, group=group, params=options)
    return found


def _entries(header: Header, samples: list[Sample]) -> Iterator[Entry]:
    reducers: list[Any] = header.eval.config.epochs_reducer or [None]
    for (scorer, listed), reducer in product(listed_scorers(header).items(), reducers):
        metrics = listed.get("metrics") or []
        parts = metrics if isinstance(metrics, list) else [metrics]
        plain = [each for each in parts if isinstance(each.get("name"), str)]
        keyed = [pair for each in parts if each not in plain for pair in each.items()]
        # The keys that a pattern will match are known only from the scores.
        named = [(key, own) for key, own in keyed if _PATTERN_MARKS.isdisjoint(key)]
        for name, own in [(scorer, plain)] * bool(plain) + named:
            yield Entry(
                name=name,
                scorer=scorer,
                reducer=reducer,
                scored_samples=len(samples),
                params=listed.get("options") or {},
                metrics=_metrics(own, samples, is_of_a_key=own is not plain),
            )


def with_figures(header: Header, running: Running) -> Header:
    entries = _entries(header, list(running.task.dataset)) if running.is_scored else ()
    return header.model_copy(update={"results": Results(scores=list(entries))})


def blank_records(header: Header, task: Task) -> Iterator[dict[str, Any]]:
    """A record with scores of 0 for each sample of the dataset, and one for a second epoch."""
    scores: dict[str, Any] = {}
    for entry in header.entries:
        score = scores.setdefault(entry.source, {"value": 0})
        if entry.name != entry.source:
            score["value"] = (score["value"] or {}) | {entry.name: 0}
    for number, sample in enumerate(task.dataset):
        record = as_logged(sample, include={"id", "input", "target", "choices", "metadata"})
        yield record | {"scores": scores}
        if number == 0 and (header.eval.config.epochs or 1) > 1:
            yield record | {"scores": scores, "epoch": 2}
