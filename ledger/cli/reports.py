"""Commands that write reports."""

from typing import Any

import click

from evalledger.cli import options
from evalledger.cli.app import SHARE, Reply, Session, command
from evalledger.cli.terminal import table
from evalledger.wording import counted


@command(
    SHARE,
    "report",
    "report latest --out report.html",
    "report latest --format junit --out junit.xml",
    "report --bundle evidence.zip --key team.vkey --out checked.html",
    deciding=True,
)
@click.argument("run", required=False)
@click.option("--all", "every", is_flag=True, help="Report on every run.")
@options.out("The file to write.")
@click.option(
    "--format",
    type=click.Choice(["html", "markdown", "junit", "csv"]),
    help="[default: by the file's ending, .html, .md, .xml or .csv]",
)
@click.option(
    "--bundle", type=click.Path(), help="Verify this bundle, and report from its own events."
)
@options.disclosure
def report(session: Session, every: bool, bundle: str | None, **arguments: Any) -> Reply:
    """Write a page, a pull-request comment, JUnit or CSV. By default with no input or output."""
    is_named = arguments["run"] is not None
    if (every and is_named) or not (every or is_named or bundle):
        raise click.UsageError("Name one run, or give --all.")
    if bundle:
        from evalledger.reports.writing import report_bundle

        result = report_bundle(
            bundle, keys=session.keys, checkpoint=session.checkpoint, **arguments
        )
    else:
        result = session.ledger.report(**arguments)
    about = f"run {result.runs[0]}" if is_named else counted(len(result.runs), "run")
    facts = [
        ("report", f"{result.out}: {about}, as {result.format}"),
        ("discloses", ", ".join(result.discloses)),
        ("and always", ", ".join(result.always_discloses)),
    ]
    return Reply(result, lambda: table([], facts))
