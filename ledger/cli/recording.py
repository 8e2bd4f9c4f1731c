"""Commands that start a ledger and record runs in it."""

from typing import Any

import click

from evalledger.cli import options, views
from evalledger.cli.app import READ, RECORD, Reply, Session, command
from evalledger.cli.terminal import aside, progress_bar, say, table


@command(RECORD, "init", "init", "init --origin example.com/evals")
@click.option("--origin", metavar="NAME", help="The ledger's public name. [default: a random one]")
def init(session: Session, origin: str | None) -> Reply:
    """Create a ledger and its signing key."""
    from evalledger.api import Ledger

    with Ledger.create(session.location, origin=origin) as ledger:
        keys = ledger.keys.show()

    def show() -> None:
        table([], [("ledger", ledger.location), ("verifier key", keys.verifier_key)])
        aside("Share the verifier key. The signing key stays in your home folder: back it up.")

    data = {"origin": keys.origin, "verifier_key": keys.verifier_key, "ledger": ledger.location}
    return Reply(data, show)


@command(RECORD, "pin", "pin dataset.json", "pin cases.csv --name triage --version 2")
@click.argument("path", metavar="FILE", type=click.Path())
@click.option(
    "--kind",
    type=click.Choice(["dataset", "policy", "schema", "criteria", "prompt"]),
    help="What the file is, where that cannot be told.",
)
@click.option("--name", metavar="NAME", help="Its name, if it states none. [default: the file's]")
@click.option(
    "--version", metavar="V", help="Its version, if it states none. [default: its digest]"
)
@options.test_data
def pin(session: Session, **arguments: Any) -> Reply:
    """Bind a document's name and version to its digest, for ever."""
    pinned = session.ledger.pin(**arguments)
    return Reply(pinned, lambda: say(f"{pinned.kind} {pinned.pin}  {pinned.digest}"))


@command(READ, "pins", "pins")
def pins(session: Session) -> Reply:
    """List the pinned documents."""
    found = session.ledger.pins()
    rows = [[each.kind, each.pin, each.cases, each.digest] for each in found]
    return Reply({"pins": found}, lambda: table(["kind", "pin", "cases", "digest"], rows))


@command(READ, "suites", "suites")
def suites(session: Session) -> Reply:
    """List the suites that can be named."""
    from evalledger.domain.suites.registry import BUILT_IN

    data = [{"name": name, "description": about} for name, about in BUILT_IN.items()]
    return Reply({"suites": data}, lambda: table(["suite", "description"], BUILT_IN.items()))


@command(
    RECORD,
    "run",
    "run migration-v1 --dataset golden.json --fake",
    "run suite.toml --responses responses.jsonl --model my-model --label nightly",
)
@click.argument("suite", type=click.Path())
@click.option("--fake", is_flag=True, help="Answer with the dataset's own answers.")
@click.option("--responses", type=click.Path(), help="A file of answers gathered elsewhere.")
@options.identity
@options.label
@click.option("--diagnostic", is_flag=True, help="Allow a subset of the cases; give no verdict.")
@options.retain
@options.test_data
@options.cases
def run(session: Session, **arguments: Any) -> Reply:
    """Record a run of a suite, and give its verdict."""
    with progress_bar("judging") as progress:
        summary = session.ledger.run(**arguments, progress=progress)
    return Reply(summary, lambda: views.show_summary(summary), not summary.falls_short)
