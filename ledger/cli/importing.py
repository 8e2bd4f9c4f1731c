"""Commands for the evidence that other tools made."""

from typing import TYPE_CHECKING, Any

import click

from evalledger.cli import options, views
from evalledger.cli.app import RECORD, Reply, Session, command
from evalledger.cli.terminal import aside, table

if TYPE_CHECKING:
    from evalledger.importers.pipeline import Imported


def _show_imported(result: "Imported") -> None:
    rows = [
        [
            *(views.title(run), run.suite, run.identity["runtime"]["model"]),
            *("totals only" if run.totals_only else run.counts.judged, views.standing(run)),
        ]
        for run in result.runs
    ]
    table(["run", "suite", "model", "cases", ""], rows)
    aside(
        f"New runs: {len(result.added)}. Recorded before: {len(result.runs) - len(result.added)}."
    )


@command(RECORD, "import", "import logs/", "import report.json --policy release.toml")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@options.label
@options.datasets
@click.option("--policy", type=click.Path(), help="A policy to gate the runs by.")
def import_files(session: Session, paths: tuple[str, ...], **arguments: Any) -> Reply:
    """Record the runs in other tools' files, recomputing all that the files allow."""
    session.show_failure = _show_imported
    result = session.ledger.import_files(*paths, **arguments)
    return Reply(result, lambda: _show_imported(result))
