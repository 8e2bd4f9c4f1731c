"""Commands for the evidence that other tools made."""

from typing import TYPE_CHECKING, Any

import click

from evalledger.cli import views
from evalledger.cli.app import DECIDE, RECORD, Reply, Session, command
from evalledger.cli.terminal import Styled, aside, progress_bar, say, table, verdict

if TYPE_CHECKING:
    from evalledger.importers.pipeline import Imported
    from evalledger.projections.rerank import RerankChoice
    from evalledger.projections.summary import Summary

_MOST_FILES_NAMED = 5


def _headline(run: "Summary") -> str:
    name = run.thresholds[0].metric if run.thresholds else next(iter(run.metrics), None)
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
    table(["run", "suite", "model", "cases", "errors", "result", "", "file"], rows)
    if files := result.passed_over:
        more = len(files) - _MOST_FILES_NAMED
        names = ", ".join(files[:_MOST_FILES_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        aside("Passed over, as no known tool's: ", names)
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
@click.option(
    "--dataset",
    "datasets",
    multiple=True,
    type=click.Path(),
    metavar="FILE",
    help="The cases of a Skillmux or DepVerdict report, or their base. Repeatable.",
)
@click.option("--policy", type=click.Path(), help="A policy to gate the runs by.")
def import_files(session: Session, paths: tuple[str, ...], **arguments: Any) -> Reply:
    """Record the runs in other tools' files, recomputing all that the files allow."""
    session.show_failure = _show_imported
    with progress_bar("Importing") as progress:
        result = session.ledger.import_files(*paths, progress=progress, **arguments)
    return Reply(result, lambda: _show_imported(result))


def _show_choice(choice: "RerankChoice") -> None:
    names = ["poolRecall", "class/correct", "class/ownership", "undegradedRate", "latencyP95Ms"]
    rows = [
        [
            *(row.k_rerank, row.label or row.run_id, *(row.metrics[name] for name in names)),
            verdict(row.verdict) if row.counts else "voided or revoked",
        ]
        for row in choice.rows
    ]
    table(["k_rerank", "run", *names, ""], rows)
    if choice.k_rerank is None:
        say(Styled("No k_rerank meets the policy.", "red", bold=True))
    else:
        answer = f"The smallest k_rerank that meets the policy is {choice.k_rerank}."
        say(Styled(answer, "green", bold=True))
    if choice.left_out:
        aside("Left out, as they differ in more than k_rerank: ", ", ".join(choice.left_out))


@command(DECIDE, "rerank", "rerank", "rerank sweep-1 sweep-2 sweep-3", deciding=True)
@click.argument("runs", metavar="[RUN]...", nargs=-1)
def rerank(session: Session, runs: tuple[str, ...]) -> Reply:
    """Tabulate routing runs, and name the smallest k_rerank that meets the policy.

    By default it takes every run that differs from the newest routing run in k_rerank alone.
    """
    choice = session.ledger.choose_k_rerank(*runs)
    return Reply(choice, lambda: _show_choice(choice), yes=choice.k_rerank is not None)
