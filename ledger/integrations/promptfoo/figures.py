"""The figures of one of promptfoo's columns."""

import math
from collections import defaultdict

from evalledger.domain.suites.imported.figures import Figure
from evalledger.domain.suites.imported.formulas import evaluate
from evalledger.domain.suites.imported.suite import BEFORE
from evalledger.importing.logs import (
    Log,
    scores_edited,
)
from evalledger.importing.privacy import extended, number
from evalledger.integrations.promptfoo.columns import Rows
from evalledger.integrations.promptfoo.rows import PASS_RATE, SCORE, metric_name
from evalledger.integrations.promptfoo.shapes import (
    Config,
    Totals,
)


def add_figures(
    log: Log, totals: Totals | None, rows: Rows, config: Config, cluster: str | None
) -> None:
    """A column holds sums. Each is reported as its mean, over the weights that went into it."""
    weights: dict[str, list[float]] = defaultdict(list)
    # JavaScript writes an infinite score as null, and a mean without it would flatter.
    lost, edits = set(), 0
    for sample in log.samples:
        edits += any(BEFORE in item.facts for item in sample.items)
        for item in sample.items:
            if item.score is not None:
                weights[str(item.check)].append(item.facts.get("weight", 1))  # type: ignore[arg-type]
            elif not sample.answer.error:
                lost.add(item.check)
    if edits:
        log.limitations.append(scores_edited(edits))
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
    tests = totals.tests + rows.uncounted(totals)
    if tests > totals.tests and rows.has_graded_fatal:
        return  # An uncounted row was graded, so the totals are of other rows.
    log.reported[PASS_RATE] = totals.test_pass_count / tests
    if (score := extended(totals.score)) is not None and not rows.has_comparisons:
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
