"""A group of tasks is one run. Its own figures keep their names, and a member's are `member/name`.

The harness does not log whether it weighted a group's tasks by size, so the figure must tell.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from evalledger.domain.documents import digest
from evalledger.domain.suites.imported.figures import Figure
from evalledger.importing.logs import Log, Sample
from evalledger.importing.spool import Spool, Spooled
from evalledger.integrations.lm_eval.shapes import Results
from evalledger.integrations.lm_eval.tasks import error_bars, reported_by

_TASK = "task"


def members(results: Results, name: str) -> list[str]:
    """`name`, and all the groups and tasks below it, each parent before its members."""
    found, waiting = dict[str, None](), [name]
    while waiting:
        if (each := waiting.pop()) not in found:
            found[each] = None
            waiting += reversed((results.group_subtasks or {}).get(each, []))
    return list(found)


def _tasks_in(results: Results, name: str) -> list[str]:
    tasks = set(results.tasks)
    return [each for each in members(results, name) if each in tasks]


def headlines(results: Results) -> dict[str, list[str]]:
    """The tasks of each run: an outermost group that has figures, or a task in no such group."""
    groups = [
        g for g in results.group_subtasks or {} if g not in results.tasks and results.figures(g)
    ]
    inner = {each for group in groups for each in members(results, group)[1:]}
    runs = {group: _tasks_in(results, group) for group in groups if group not in inner}
    runs = {group: tasks for group, tasks in runs.items() if tasks}
    grouped = {task for tasks in runs.values() for task in tasks}
    return runs | {task: [task] for task in results.tasks if task not in grouped}


def group_log(results: Results, group: str, logs: dict[str, Log], spool: Spool) -> Log:
    first = next(iter(logs.values()))
    screen = first.screen
    settings = {
        key: value
        for key, value in first.settings.items()
        if all(each.settings.get(key) == value for each in logs.values())
    }
    whole = replace(
        first,
        task=group,
        settings=settings
        | {"setup": digest({screen.name(t): log.settings for t, log in logs.items()})},
        samples=Spooled(spool, chain.from_iterable(map(_samples_in_group, logs.values()))),
        reported={},
        figures=[],
        lacks_samples=any(log.lacks_samples for log in logs.values()),
        cases_run=sum(log.cases_run for log in logs.values()),
        cases_in_all=sum(log.cases_in_all for log in logs.values()),
        limitations=[],
        scorers={key: each for log in logs.values() for key, each in log.scorers.items()},
    )
    for name in members(results, group):
        start = "" if name == group else f"{name}/"
        reported = reported_by(results, name, screen)
        whole.reported |= {screen.name(start + key): value for key, value in reported.items()}
        if name in logs:
            _add_task(whole, logs[name])
        else:
            tasks = [logs[task] for task in _tasks_in(results, name)]
            whole.figures += _combined(start, reported, tasks)
    whole.secondary = error_bars(whole.reported)
    return whole


def _samples_in_group(log: Log) -> Iterator[Sample]:
    name = log.screen.name
    for each in log.samples:
        yield each._replace(case=name(f"{log.task}/{each.case}"), facts={_TASK: name(log.task)})


def _add_task(whole: Log, log: Log) -> None:
    name, task = whole.screen.name, whole.screen.name(log.task)
    whole.figures += (
        each.model_copy(
            update={"name": name(f"{log.task}/{each.name}"), "group_by": _TASK, "group": task}
        )
        for each in log.figures
    )
    whole.limitations += (
        each.model_copy(update={"message": f"{task}: {each.message}"}) for each in log.limitations
    )


def _combined(start: str, reported: dict[str, float | None], tasks: list[Log]) -> Iterator[Figure]:
    """Where neither weighting gives the figure, the usual one shows what it should have been."""
    for key in [key for key in reported if key not in error_bars([key])]:
        having = [log for log in tasks if key in log.reported]
        is_known = all(any(each.name == key for each in log.figures) for log in having)
        if not having or not is_known:
            continue
        values, sizes = [log.reported[key] for log in having], [len(log.samples) for log in having]
        alike = [1] * len(having)
        fitting = (each for each in (sizes, alike) if _gives(values, each, reported[key]))
        name = having[0].screen.name
        names = [name(f"{log.task}/{key}") for log in having]
        weights = dict(zip(names, next(fitting, sizes), strict=True))
        yield Figure(name=name(start + key), statistic="combined", check=key, weights=weights)


def _gives(values: Iterable[float | None], weights: list[int], figure: float | None) -> bool:
    total = sum((value or 0) * weight for value, weight in zip(values, weights, strict=True))
    return figure is not None and math.isclose(total / sum(weights), figure, abs_tol=1e-9)
