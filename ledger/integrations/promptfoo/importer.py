"""promptfoo's results, as JSON or JSON Lines. Each column, a provider with a prompt, is a run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.importing.base import (
    Context,
    ImportedRun,
    SourceFile,
    as_object,
    moment,
    parse,
    reading,
)
from evalledger.importing.logs import (
    Log,
    Sample,
    contradiction,
    insufficient,
    run_of,
)
from evalledger.importing.privacy import Screen
from evalledger.importing.spool import ARRAYS, Spool, Spooled
from evalledger.integrations.promptfoo.columns import Rows
from evalledger.integrations.promptfoo.figures import add_figures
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
            file = _File(Results(), Config(), source.values(), context.spool)
        elif isinstance(results.get("results"), ARRAYS) and results.keys() >= {"version", "stats"}:
            config = _config(source.document())
            file = _File(parse(Results, results), config, results["results"], context.spool)
        else:
            return None
        return [run_of(log, context) for log in file.logs(context)]


def _config(document: dict[str, Any]) -> Config:
    config = parse(Config, document.get("config") or {})
    options = (config.evaluate_options or {}) | as_object(document.get("runtimeOptions"))
    version = as_object(document.get("metadata")).get("promptfooVersion")
    return config.model_copy(update={"evaluate_options": options, "version": version})


class _File:
    def __init__(self, results: Results, config: Config, rows: Iterable[Any], spool: Spool) -> None:
        self._results, self._config, self._spool = results, config, spool
        self._columns = list(results.prompts or results.table.head.prompts)
        self._providers: set[str] = set()
        # Old rows have no column number, and are known by their provider and prompt.
        self._groups: dict[Any, Rows] = defaultdict(lambda: Rows(spool))
        for position, value in enumerate(rows, 1):
            with reading(f"row {position}"):
                row = parse(Row, value)
            name = (row.provider.label or row.provider.id, str(row.prompt.name))
            self._groups[name if row.prompt_idx is None else row.prompt_idx].add(row, value)
            self._providers.add(f"{row.provider.id} {row.provider.label}")

    def _by_column(self) -> Iterator[tuple[Column, Rows]]:
        groups = dict(self._groups)
        names = [(column.provider or "unknown", str(column.name)) for column in self._columns]
        is_numbered = not any(isinstance(key, tuple) for key in groups)
        for place, (column, name) in enumerate(zip(self._columns, names, strict=True)):
            if is_numbered:
                yield column, groups.pop(place, Rows(self._spool))
            elif name in groups and names.count(name) == 1:
                yield column, groups.pop(name)
        for key in sorted(groups, key=lambda key: key if isinstance(key, int) else 0):
            yield Column(raw=groups[key].prompt.name), groups[key]

    def logs(self, context: Context) -> list[Log]:
        columns = [(c, rows) for c, rows in self._by_column() if rows or _totals(c).tests]
        if not columns:
            raise InputError("BAD_IMPORT", "it holds no results", "Run the evaluation first.")
        stats = self._results.stats
        screen = Screen(
            context.redactor,
            connection=[provider_configs(self._config.providers), self._config.env],
            other=(each for _, rows in columns for each in rows.variables()),
            public=" ".join(self._providers),
        )
        if stats and len(columns) == 1 and columns[0][0].metrics is None:
            counts = {"testPassCount": stats.successes, "testFailCount": stats.failures}
            totals = Totals.model_validate({**counts, "testErrorCount": stats.errors})
            columns = [(columns[0][0].model_copy(update={"metrics": totals}), columns[0][1])]
        plan = Plan(self._results, self._config, [own for _, own in columns], self._spool)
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

    def _log(self, place: int, column: Column, rows: Rows, plan: Plan, screen: Screen) -> Log:
        provider = rows.provider or Provider(id=column.provider or "unknown")
        model, slots = screen.model(provider.id), plan.slots(place)
        settings = settings_of(self._config, provider, map(plan.test_of, slots), screen)
        repeats = plan.most_repeats > 1
        scorers, samples = Scorers(self._config), Spooled[Sample](self._spool)
        for row, slot in zip(rows, slots, strict=True):
            samples.append(sample_of(row, slot, plan.test_of(slot), repeats, screen, scorers))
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
        add_figures(log, column.metrics, rows, self._config, TEST if repeats else None)
        return log


def _is_aborted(stats: Stats | None, columns: list[tuple[Column, Rows]]) -> bool:
    """Whether the only rows that no total counts are such as promptfoo gives up at."""
    if stats is None or not all(column.metrics for column, _ in columns):
        return any(rows.has_fatal_error for _, rows in columns)
    if stats.tests != sum(_totals(column).tests for column, _ in columns):
        return False
    return any(rows.uncounted(_totals(column)) for column, rows in columns)


def _hold_to_stats(
    stats: Stats, columns: list[tuple[Column, Rows]], logs: list[Log], *, is_aborted: bool
) -> None:
    """The file's overall counts. A difference cannot be traced to one column, so all bear it."""
    rows, stated = sum(len(own) for _, own in columns), stats.tests
    totals = [column.metrics for column, _ in columns if column.metrics]
    uncounted = sum(own.uncounted(_totals(c)) for c, own in columns) if is_aborted else 0
    if len(totals) < len(columns) and rows < stated:
        for log, (column, _) in zip(logs, columns, strict=True):
            log.lacks_samples |= column.metrics is None
        return
    counts = {
        "passes": (
            stats.successes,
            sum(c.metrics.test_pass_count if c.metrics else own.passes for c, own in columns),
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
