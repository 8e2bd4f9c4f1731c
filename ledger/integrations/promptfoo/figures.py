"""The figures of one of promptfoo's columns."""

import math
from collections import defaultdict

from evalledger.domain.suites.imported.figures import Figure
from evalledger.domain.suites.imported.formulas import evaluate
from evalledger.importing.logs import (
    Log,
)
from evalledger.importing.privacy import extended, number
from evalledger.integrations.promptfoo.rows import PASS_RATE, SCORE, metric_name
from evalledger.integrations.promptfoo.shapes import (
    Config,
    Row,
    Totals,
)

# These change a row's score after its column's was added up.
_COMPARISONS = ("select-best", "max-score")


def uncounted_rows(rows: list[Row], totals: Totals) -> int:
    """The rows beyond a column's totals, if errors can account for them all."""
    count = len(rows) - totals.tests
    return count if 0 < count <= sum(row.is_error or row.is_fatal for row in rows) else 0


def add_figures(
    log: Log, totals: Totals | None, rows: list[Row], config: Config, cluster: str | None
) -> None:
    """A column holds sums. Each is reported as its mean, over the weights that went into it."""
    weights: dict[str, list[float]] = defaultdict(list)
    for item in (item for sample in log.samples for item in sample.items if item.score is not None):
        weights[str(item.check)].append(item.facts.get("weight", 1))  # type: ignore[arg-type]
    # JavaScript writes an infinite score as null, and a mean without it would flatter.
    lost = {i.check for s in log.samples if not s.answer.error for i in s.items if i.score is None}
    derived = {each.name: str(each.value) for each in config.derived_metrics or []}
    formulas = {metric_name(name, log.screen): text for name, text in derived.items()}
    log.figures = [
        Figure(name=check, check=check, statistic="mean", cluster=cluster)
        for check in sorted(weights, key=lambda check: (check != PASS_RATE, check != SCORE, check))
        if check not in formulas and check not in lost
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
    tests = totals.tests + uncounted_rows(rows, totals)
    if tests > totals.tests and any(row.is_fatal and not row.is_error for row in rows):
        return  # An uncounted row was graded, so the totals are of other rows.
    log.reported[PASS_RATE] = totals.test_pass_count / tests
    compares = any(each.get("type") in _COMPARISONS for r in rows for each in r.assertions_run)
    if (score := extended(totals.score)) is not None and not compares:
        log.reported[SCORE] = score / tests
    for theirs, value in totals.named_scores.items():
        name, total = metric_name(theirs, log.screen), extended(value)
        weight: float | None = math.fsum(weights.get(name, []))
        if log.lacks_samples or name not in weights:
            stated = totals.named_scores_count | totals.named_score_weights
            weight = number(stated.get(theirs, tests))
        if theirs in derived:
            log.reported[name] = total
            log.secondary.add(name)
        else:
            log.reported[name] = extended(total / weight) if weight and total is not None else None
