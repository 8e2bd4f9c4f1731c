"""promptfoo's results, as JSON or JSON Lines. Each column, a provider with a prompt, is a run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.suites.imported.suite import BEFORE
from evalledger.importing.base import Context, ImportedRun, SourceFile, moment, parse, reading
from evalledger.importing.logs import Log, contradiction, insufficient, run_of, scores_edited
from evalledger.importing.privacy import Screen
from evalledger.integrations.promptfoo.figures import add_figures, uncounted_rows
from evalledger.integrations.promptfoo.plan import Plan
from evalledger.integrations.promptfoo.rows import TEST, sample_of
from evalledger.integrations.promptfoo.scorers import Scorers
from evalledger.integrations.promptfoo.settings import provider_configs, settings_of
from evalledger.integrations.promptfoo.shapes import (
    Column,
    Config,
    Provider,
    Results,
    Row,
    Stats,
    Totals,
)


def read_promptfoo(source: SourceFile, context: Context) -> list[ImportedRun] | None:
    first = source.first
    results = first["results"] if isinstance(first.get("results"), dict) else first
    with reading(source.path):
        if first.keys() >= {"success", "prompt"} and first.keys() & {"promptIdx", "vars"}:
            file = _File(Results(results=list(_rows(source))), Config())
        elif isinstance(results.get("results"), list) and results.keys() >= {"version", "stats"}:
            file = _File(parse(Results, results), _config(source.document()))
        else:
            return None
        return [run_of(log, context) for log in file.logs(context)]


def _config(document: dict[str, Any]) -> Config:
    config, given = parse(Config, document.get("config") or {}), document.get("runtimeOptions")
    options = (config.evaluate_options or {}) | (given if isinstance(given, dict) else {})
    about = document.get("metadata")
    version = about.get("promptfooVersion") if isinstance(about, dict) else None
    return config.model_copy(update={"evaluate_options": options, "version": version})


def _rows(source: SourceFile) -> Iterator[Row]:
    for position, value in enumerate(source.values(), 1):
        with reading(f"row {position}"):
            yield parse(Row, value)


class _File:
    def __init__(self, results: Results, config: Config) -> None:
        self._results, self._config = results, config
        self._columns = list(results.prompts or results.table.head.prompts)

    def _by_column(self) -> Iterator[tuple[Column, list[Row]]]:
        """Old rows have no column number, and are known by their provider and prompt."""
        groups: dict[Any, list[Row]] = defaultdict(list)
        for row in self._results.results:
            name = (row.provider.label or row.provider.id, str(row.prompt.name))
            groups[name if row.prompt_idx is None else row.prompt_idx].append(row)
        names = [(column.provider or "unknown", str(column.name)) for column in self._columns]
        is_numbered = not any(isinstance(key, tuple) for key in groups)
        for place, (column, name) in enumerate(zip(self._columns, names, strict=True)):
            if is_numbered:
                yield column, groups.pop(place, [])
            elif name in groups and names.count(name) == 1:
                yield column, groups.pop(name)
        for key in sorted(groups, key=lambda key: key if isinstance(key, int) else 0):
            yield Column(raw=groups[key][0].prompt.name), groups[key]

    def logs(self, context: Context) -> list[Log]:
        columns = [(c, rows) for c, rows in self._by_column() if rows or _totals(c).tests]
        if not columns:
            raise InputError("BAD_IMPORT", "it holds no results", "Run the evaluation first.")
        stats, rows = self._results.stats, self._results.results
        screen = Screen(
            context.redactor,
            connection=[provider_configs(self._config.providers), self._config.env],
            other=[row.vars for row in rows],
            public=" ".join({f"{row.provider.id} {row.provider.label}" for row in rows}),
        )
        if stats and len(columns) == 1 and columns[0][0].metrics is None:
            counts = {"testPassCount": stats.successes, "testFailCount": stats.failures}
            totals = Totals.model_validate({**counts, "testErrorCount": stats.errors})
            columns = [(columns[0][0].model_copy(update={"metrics": totals}), columns[0][1])]
        plan = Plan(self._results, self._config, [own for _, own in columns])
        logs = [self._log(place, *each, plan, screen) for place, each in enumerate(columns)]
        least, is_aborted = plan.least_rows(), _is_aborted(stats, columns)
        for log, (column, own) in zip(logs, columns, strict=True):
            if is_aborted:
                message = "promptfoo gave up after a provider's error."
                log.limitations.append(insufficient("RUN_INCOMPLETE", message))
            elif (ran := max(len(own), _totals(column).tests)) < least:
                message = f"It ran {ran:,} of its {least:,} tests: it was stopped, or filtered."
                log.limitations.append(insufficient("RUN_INCOMPLETE", message))
        if stats:
            _hold_to_stats(stats, columns, logs, is_aborted=is_aborted)
        return logs

    def _log(self, place: int, column: Column, rows: list[Row], plan: Plan, screen: Screen) -> Log:
        provider = rows[0].provider if rows else Provider(id=column.provider or "unknown")
        model, slots = screen.model(provider.id), plan.slots(place)
        settings = settings_of(self._config, provider, (slot.test for slot in slots), screen)
        repeats = plan.most_repeats > 1
        scorers, pairs = Scorers(self._config), zip(rows, slots, strict=True)
        samples = [sample_of(*each, repeats, screen, scorers) for each in pairs]
        log = Log(
            rules="promptfoo.v1",
            task="promptfoo",
            provider=model.partition(":")[0],
            model=model,
            settings=settings | ({"repeat": plan.most_repeats} if repeats else {}),
            screen=screen,
            samples=samples,
            lacks_samples=len(rows) < _totals(column).tests,
            cases_run=_totals(column).tests // (1 + max((s.repeat for s in slots), default=0)),
            prompt=column.raw or column.name,
            part=str(place),
            scorers=scorers.known,
            started_at=moment(self._results.timestamp) if self._results.version == 3 else None,
        )
        if count := sum(any(BEFORE in i.facts for i in each.items) for each in log.samples):
            log.limitations.append(scores_edited(count))
        add_figures(log, column.metrics, rows, self._config, TEST if repeats else None)
        return log


def _is_aborted(stats: Stats | None, columns: list[tuple[Column, list[Row]]]) -> bool:
    """Whether the only rows that no total counts are such as promptfoo gives up at."""
    if stats is None or not all(column.metrics for column, _ in columns):
        return any(row.is_fatal and row.is_error for _, rows in columns for row in rows)
    if stats.tests != sum(_totals(column).tests for column, _ in columns):
        return False
    return any(uncounted_rows(rows, _totals(column)) for column, rows in columns)


def _hold_to_stats(
    stats: Stats, columns: list[tuple[Column, list[Row]]], logs: list[Log], *, is_aborted: bool
) -> None:
    """The file's overall counts. A difference cannot be traced to one column, so all bear it."""
    rows, stated = sum(len(own) for _, own in columns), stats.tests
    totals = [column.metrics for column, _ in columns if column.metrics]
    uncounted = sum(uncounted_rows(own, _totals(c)) for c, own in columns) if is_aborted else 0
    if len(totals) < len(columns) and rows < stated:
        for log, (column, _) in zip(logs, columns, strict=True):
            log.lacks_samples |= column.metrics is None
        return
    counts = {
        "passes": (
            stats.successes,
            sum(
                c.metrics.test_pass_count if c.metrics else sum(r.success for r in own)
                for c, own in columns
            ),
        ),
        "tests": (
            stated + uncounted,
            sum(max(_totals(column).tests, len(own)) for column, own in columns),
        ),
    }
    if "errors" in stats.model_fields_set and any(each.test_error_count for each in totals):
        counts["errors"] = (stats.errors, sum(each.test_error_count for each in totals))
    for name, (reported, found) in counts.items():
        if reported != found:
            for log in logs:
                message = f"The file reports {reported} {name}; its columns give {found}."
                log.limitations.append(contradiction(message))
            return


def _totals(column: Column) -> Totals:
    return column.metrics or Totals()
