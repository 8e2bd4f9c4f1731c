"""The one table of a comparison, in the same words for the terminal, Markdown and HTML."""

from collections.abc import Iterator
from typing import NamedTuple

from evalledger import wording
from evalledger.projections.comparison import Comparison
from evalledger.projections.summary import Summary
from evalledger.reports import comparison

HEADER = ("metric", "run", "result", "95% interval", "against the first (95% interval)", "test")


class Line(NamedTuple):
    """`metric` is blank where it is that of the line above."""

    metric: str
    run: str
    result: str
    interval: str
    change: str
    test: str


def name_of(run: Summary) -> str:
    return f"{run.identity['runtime']['model']} ({run.label or run.run_id})"


def _verdict(run: Summary) -> str:
    said = run.status if run.status != "concluded" else wording.words(run.verdict or "no verdict")
    caveats = {"rescore": run.source_run, "voided": run.voided, "revoked": run.revocations}
    return ", ".join([said, *(word for word, applies in caveats.items() if applies)])


def lines(result: Comparison) -> Iterator[Line]:
    """The verdicts, then each metric. Those with a threshold come first."""
    runs, pairs = result.runs, [None, *result.pairs]
    for run, pair in zip(runs, pairs, strict=True):
        found = comparison.finding(pair).headline.lower() if pair else ""
        yield Line("" if pair else "verdict", name_of(run), _verdict(run), "", "", found)
    gated = [each.metric for run in runs for each in run.thresholds]
    for name in dict.fromkeys([*gated, *(name for run in runs for name in run.metrics)]):
        for run, pair in zip(runs, pairs, strict=True):
            metric, change = run.metrics.get(name), pair.metrics.get(name) if pair else None
            test = comparison.significance(change) if change else ""
            if change and change.paired:
                test += f", on {wording.counted(change.paired.cases, 'case')}"
            yield Line(
                "" if pair else name,
                name_of(run),
                wording.result(metric) if metric else "absent",
                wording.interval(metric),
                comparison.difference(change) if change else "",
                test,
            )


def notes(result: Comparison) -> Iterator[str]:
    """What the tests could not count, or could not tell."""
    for pair in result.pairs:
        untold = [f"Cannot tell: {pair.cannot_tell}."] if pair.cannot_tell else []
        for note in (*untold, *comparison.left_out(pair)):
            yield f"{name_of(pair.after)}: {note}"
