"""Commands for the evidence that other tools made."""

from typing import TYPE_CHECKING, Any

import click

from evalledger.cli import options, views
from evalledger.cli.app import RECORD, Reply, Session, command
from evalledger.cli.terminal import aside, progress_bar, table
from evalledger.domain.errors import some_of

if TYPE_CHECKING:
    from evalledger.importing.pipeline import Imported
    from evalledger.projections.summary import Summary

_MOST_FILES_NAMED = 5


def _headline(run: "Summary") -> str:
    name = run.headline
    return f"{name} {views.figure(run.metrics.get(name))}" if name else ""


def _show_imported(result: "Imported") -> None:
    rows = [
        [
            *(views.title(run), run.suite, run.identity["runtime"]["model"]),
            "totals only" if run.totals_only else run.counts.judged,
            *(sum(run.counts.errors.values()) or "", _headline(run), views.standing(run)),
            result.files[run.run_id],
        ]
        for run in result.runs
    ]
    table(["run", "suite", "model", "samples", "errors", "result", "", "file"], rows)
    if files := result.passed_over:
        aside("Passed over, as no known tool's: ", some_of(files, _MOST_FILES_NAMED))
    aside(
        f"New runs: {len(result.added)}. Recorded before: {len(result.runs) - len(result.added)}."
    )


@command(RECORD, "import", "import logs/", "import report.json --policy release.toml")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@click.option(
    "--label",
    metavar="NAME",
    help="A public name to find the run by. Several get NAME-1, NAME-2, ...",
)
@options.dataset_files("The cases of a Skillmux or DepVerdict report, or their base. Repeatable.")
@click.option("--policy", type=click.Path(), help="A policy to gate the runs by.")
@options.subject
@options.tags
@click.option(
    "--mapping",
    type=click.Path(),
    help="For any table of results: a TOML file that names its columns.",
)
@options.test_data
def import_files(session: Session, paths: tuple[str, ...], **arguments: Any) -> Reply:
    """Record the runs in other tools' files, recomputing all that the files allow."""
    session.show_failure = _show_imported
    with progress_bar("Importing") as progress:
        result = session.ledger.import_files(*paths, progress=progress, **arguments)
    return Reply(result, lambda: _show_imported(result))
