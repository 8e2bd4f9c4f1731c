"""Commands that set runs side by side."""

from typing import TYPE_CHECKING, Any

import click

from evalledger.cli import options, views
from evalledger.cli.app import READ, Reply, Session, command
from evalledger.cli.terminal import Styled, say, table
from evalledger.domain.errors import UnavailableError

if TYPE_CHECKING:
    from evalledger.projections.diff import Diff


_format = click.option(
    "--format",
    "kind",
    type=click.Choice(["html", "markdown"]),
    help="Of --out. [default: as it ends]",
)


def _show_diff(result: "Diff") -> None:
    from evalledger.reports import comparison

    for found in filter(None, (comparison.lost_verdict(result), comparison.finding(result))):
        colour = {"bad": "red", "warn": "yellow"}.get(found.tone)
        say(Styled(found.headline, colour, bold=True), f". {found.meaning}")
    for line in comparison.left_out(result):
        say(line)
    say()
    for word, run in (("before", result.before), ("after ", result.after)):
        say(f"{word}  {views.title(run)}  ", views.standing(run))
    if result.identity_changes:
        say()
        views.show_field_changes(result.identity_changes)
    rows = [
        [
            *(name, views.figure(change.before), views.figure(change.after)),
            *(comparison.difference(change), comparison.significance(change)),
        ]
        for name, change in result.metrics.items()
        if change.moved or change.regression
    ]
    if rows:
        say()
        table(["metric", "before", "after", "paired change (95% interval)", "test"], rows)
    say()
    views.show_changes(result.changes)


@command(
    READ, "diff", "diff last-week latest", "diff last-week latest --out diff.md", deciding=True
)
@click.argument("before")
@click.argument("after")
@options.out("Also write the comparison as HTML or Markdown.", required=False)
@_format
@options.disclosure
def diff(
    session: Session, before: str, after: str, out: str | None, kind: Any, **disclosure: Any
) -> Reply:
    """Compare two runs: identity, metrics, flipped cases and their causes.

    Exits 1 for a significant regression, and 4 when the runs cannot show whether there is one.
    """
    if out:
        result = session.ledger.report_diff(out, before, after, format=kind, **disclosure)
    elif kind or any(disclosure.values()):
        raise click.UsageError("--format and the options that disclose text go with --out.")
    else:
        result = session.ledger.diff(before, after)
    if result.cannot_tell:
        session.show_failure = _show_diff
        raise UnavailableError(
            "CANNOT_TELL",
            f"cannot tell whether there is a regression: {result.cannot_tell}",
            "Compare complete runs of the same cases, with their samples, and enough of them.",
            result=result,
        )
    return Reply(result, lambda: _show_diff(result), not result.regression)


@command(READ, "compare", "compare production candidate-a candidate-b", deciding=True)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@options.out("Also write the table as HTML or Markdown.", required=False)
@_format
def compare(session: Session, runs: tuple[str, ...], out: str | None, kind: Any) -> Reply:
    """Put runs in one table, with intervals, and test each against the first."""
    if kind and not out:
        raise click.UsageError("--format goes with --out.")
    ledger = session.ledger
    result = ledger.report_comparison(out, *runs, format=kind) if out else ledger.compare(*runs)

    def show() -> None:
        from evalledger.reports import side_by_side

        table(side_by_side.HEADER, side_by_side.lines(result))
        for note in side_by_side.notes(result):
            say(note)

    return Reply(result, show)
