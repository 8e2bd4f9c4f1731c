"""promptfoo's results, as JSON or JSON Lines. Each column, a provider with a prompt, is a run."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.model import MAX_SAFE_INTEGER
from evalledger.domain.suites.imported.figures import Figure
from evalledger.domain.suites.imported.formulas import evaluate
from evalledger.domain.trials import Answer
from evalledger.importing.base import Context, ImportedRun, SourceFile, parse, reading
from evalledger.importing.logs import Log, Sample, contradiction, run_of, scored, usage_of
from evalledger.importing.privacy import Screen, number
from evalledger.integrations.promptfoo.shapes import (
    Column,
    Config,
    Provider,
    Results,
    Row,
    Stats,
    Test,
    Totals,
)

_PASS_RATE, _SCORE = "pass_rate", "score"
_TOKENS = {kind: f"{kind}_tokens" for kind in ("prompt", "completion", "total")}
_STOPS = {"length": "OUTPUT_TRUNCATED", "content_filter": "CONTENT_REFUSED"}
# The kinds of assertion whose value is the expected answer, the most exact first.
_TARGETS = ("equals", "contains", "icontains", "starts-with", "similar", "factuality")
# These change a row's score after its column's was added up.
_COMPARISONS = ("select-best", "max-score")


def read_promptfoo(source: SourceFile, context: Context) -> list[ImportedRun] | None:
    first = source.first
    results = first["results"] if isinstance(first.get("results"), dict) else first
    with reading(source.path):
        if first.keys() >= {"success", "prompt"} and first.keys() & {"promptIdx", "vars"}:
            file = _File(Results(results=list(_rows(source))), Config())
        elif isinstance(results.get("results"), list) and results.keys() >= {"version", "stats"}:
            file = _File(
                parse(Results, results), parse(Config, source.document().get("config") or {})
            )
        else:
            return None
        return [run_of(log, context) for log in file.logs(context)]


def _rows(source: SourceFile) -> Iterator[Row]:
    for position, value in enumerate(source.values(), 1):
        with reading(f"row {position}"):
            yield parse(Row, value)


class _File:
    def __init__(self, results: Results, config: Config) -> None:
        self._results, self._config = results, config
        self._columns = list(results.prompts or results.table.head.prompts)
        self._tests = [line.test or Test() for line in results.table.body]
        self._places: dict[tuple[str, int], int] = {}
        seen: Counter[str] = Counter()
        for place, test in enumerate(self._tests):
            if test.vars is not None:
                self._places[self._key(test.vars, seen)] = place

    @staticmethod
    def _key(variables: dict[str, Any], seen: Counter[str]) -> tuple[str, int]:
        text = repr(sorted(variables.items()))
        seen[text] += 1
        return text, seen[text]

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
            connection=[_provider_configs(self._config.providers), self._config.env],
            other=[row.vars for row in rows],
            public=" ".join({f"{row.provider.id} {row.provider.label}" for row in rows}),
        )
        if stats and len(columns) == 1 and columns[0][0].metrics is None:
            counts = {"testPassCount": stats.successes, "testFailCount": stats.failures}
            totals = Totals.model_validate({**counts, "testErrorCount": stats.errors})
            columns = [(columns[0][0].model_copy(update={"metrics": totals}), columns[0][1])]
        logs = [self._log(place, *each, screen) for place, each in enumerate(columns)]
        if stats:
            _hold_to_stats(stats, columns, logs)
        return logs

    def _log(self, place: int, column: Column, rows: list[Row], screen: Screen) -> Log:
        provider = rows[0].provider if rows else Provider(id=column.provider or "unknown")
        model, seen = screen.model(provider.id), Counter[str]()
        settings = screen.settings(*_provider_configs(self._config.providers, provider))
        if provider.label and provider.label != provider.id:
            settings["label"] = screen.model(provider.label)
        log = Log(
            rules="promptfoo.v1",
            task="promptfoo",
            provider=model.partition(":")[0],
            model=model,
            settings=settings,
            screen=screen,
            samples=[self._sample(row, seen, screen) for row in rows],
            lacks_samples=len(rows) < _totals(column).tests,
            cases_run=_totals(column).tests,
            prompt=column.raw or column.name,
            part=str(place),
        )
        _add_figures(log, column.metrics, rows, self._config)
        return log

    def _sample(self, row: Row, seen: Counter[str], screen: Screen) -> Sample:
        test, place = row.test_case, row.test_idx
        if place is None:
            key = self._key(row.vars or {}, seen)
            place = self._places.setdefault(key, len(self._places))
            test = test or next(iter(self._tests[place : place + 1]), None)
        case = str(place + 1)
        seen[case] += 1
        case += f".{seen[case]}" if seen[case] > 1 else ""
        variables = (test and test.vars) or row.vars or {}
        assertions = list(_assertions((test and test.assertions) or []))
        targets = (a["value"] for kind in _TARGETS for a in assertions if a["type"] == kind)
        stored = {
            **variables,
            "input": variables,
            "target": next(targets, ""),
            "assert": assertions,
        }
        code = _STOPS.get(str(row.response.finish_reason)) if row.response else None
        return Sample(case, 0, stored, _answer(row), list(_items(row, screen)), code)


def _hold_to_stats(stats: Stats, columns: list[tuple[Column, list[Row]]], logs: list[Log]) -> None:
    """The file's overall counts. A difference cannot be traced to one column, so all bear it."""
    rows, stated = (
        sum(len(own) for _, own in columns),
        stats.successes + stats.failures + stats.errors,
    )
    totals = [column.metrics for column, _ in columns if column.metrics]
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
        "tests": (stated, sum(max(_totals(column).tests, len(own)) for column, own in columns)),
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


def _provider_configs(providers: Any, wanted: Provider | None = None) -> list[dict[str, Any]]:
    """The `config` of each provider, listed as an object or as a map from its ID."""
    found = []
    for each in providers if isinstance(providers, list) else [providers]:
        members = each if isinstance(each, dict) else {}
        listed = {members["id"]: members} if isinstance(members.get("id"), str) else members
        for name, options in listed.items():
            if isinstance(options, dict) and isinstance(options.get("config"), dict):
                known_as = options.get("label") or options.get("id") or name
                if wanted is None or known_as == (wanted.label or wanted.id):
                    found.append(options["config"])
    return found


def _assertions(assertions: list[Any]) -> Iterator[dict[str, Any]]:
    """An assertion's own provider and configuration are left out, as they can hold secrets."""
    for each in assertions:
        if isinstance(each, dict) and isinstance(each.get("assert"), list):
            yield from _assertions(each["assert"])
        elif isinstance(each, dict):
            optional = {key: each[key] for key in ("threshold", "weight", "metric") if key in each}
            yield {"type": each.get("type"), "value": each.get("value"), **optional}


def _answer(row: Row) -> Answer:
    response = row.response
    if row.is_error:
        was_answered = response is not None and response.output is not None
        return Answer(error="SAMPLE_ERROR" if was_answered else "PROVIDER_ERROR")
    if response is None:
        return Answer("")
    latency = None if response.cached else number(row.latency_ms)
    return Answer(
        response.output,
        latency_ms=latency if latency is not None and 0 <= latency <= MAX_SAFE_INTEGER else None,
        usage=usage_of(response.token_usage or {}, _TOKENS),
    )


def _metric_name(name: str, screen: Screen) -> str:
    return screen.name(f"named/{name}" if name in (_PASS_RATE, _SCORE) else name)


def _items(row: Row, screen: Screen) -> Iterator[Result]:
    yield scored(_PASS_RATE, float(row.success))
    if "score" in row.model_fields_set:
        yield scored(_SCORE, number(row.score), graded=False)
    weights = (row.grading_result and row.grading_result.named_score_weights) or {}
    for name, value in (row.named_scores or {}).items():
        score, weight = number(value), number(weights.get(name))
        if weight is None:
            # Without weights, a row holds the sum over the assertions that share the name.
            weight = sum(each.get("metric") == name for each in row.assertions_run) or 1
            score = score and score / weight
        yield scored(_metric_name(name, screen), score, weight, graded=False)


def _add_figures(log: Log, totals: Totals | None, rows: list[Row], config: Config) -> None:
    """A column holds sums. Each is reported as its mean, over the weights that went into it."""
    weights: dict[str, list[float]] = defaultdict(list)
    for item in (item for sample in log.samples for item in sample.items if item.score is not None):
        weights[str(item.check)].append(item.facts.get("weight", 1))  # type: ignore[arg-type]
    derived = {each.name: str(each.value) for each in config.derived_metrics or []}
    formulas = {_metric_name(name, log.screen): text for name, text in derived.items()}
    log.figures = [
        Figure(name=check, check=check, statistic="mean")
        for check in sorted(
            weights, key=lambda check: (check != _PASS_RATE, check != _SCORE, check)
        )
        if check not in formulas
    ]
    # A formula is tried on unequal values, since it may divide by a difference.
    trial_values = {name: math.pi + n for n, name in enumerate([*weights, "__count"])}
    for name, formula in formulas.items():
        if (value := evaluate(formula, trial_values)) is not None:
            log.figures.append(Figure(name=name, statistic="formula", formula=formula))
            trial_values[name] = value
    if totals is None or not totals.tests:
        return
    # Old versions count some errors in no column's totals.
    uncounted = len(rows) - totals.tests
    tests = len(rows) if 0 < uncounted <= sum(row.is_error for row in rows) else totals.tests
    log.reported[_PASS_RATE] = totals.test_pass_count / tests
    compares = any(each.get("type") in _COMPARISONS for r in rows for each in r.assertions_run)
    if (score := number(totals.score)) is not None and not compares:
        log.reported[_SCORE] = score / tests
    for theirs, value in totals.named_scores.items():
        name, total = _metric_name(theirs, log.screen), number(value)
        weight: float | None = math.fsum(weights.get(name, []))
        if log.lacks_samples or name not in weights:
            stated = totals.named_scores_count | totals.named_score_weights
            weight = number(stated.get(theirs, tests))
        if theirs in derived:
            log.reported[name] = total
            log.secondary.add(name)
        else:
            log.reported[name] = number(total / weight) if weight and total is not None else None
