"""Commands that start a ledger and record runs in it."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from evalledger.cli import options, views
from evalledger.cli.app import READ, RECORD, Reply, Session, command
from evalledger.cli.terminal import aside, progress_bar, say, table

if TYPE_CHECKING:
    from evalledger.projections.summary import Summary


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
@click.option("--id", metavar="FIELD", help="The field that names a case. [default: id]")
@click.option("--columns", metavar="A,B,...", help="The names, for a table with no header.")
@click.option("--separator", metavar="CHAR", help="What separates a table's cells, or `tab`.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook that has several.")
@click.option("--encoding", metavar="NAME", default="utf-8", help="A table's. [default: utf-8]")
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
    """List the examples to start a suite from, and the suites that can be run by name."""
    from evalledger.inputs.suites import named_suites
    from evalledger.scaffold import EXAMPLES

    lists = {"examples": EXAMPLES, "suites": named_suites()}

    def show() -> None:
        say("Start a suite of your own with `evalledger new NAME --example EXAMPLE`:")
        table([], EXAMPLES.items(), indent="  ")
        say()
        say("Suites for special tasks, which `run` and `check` take by name:")
        table([], lists["suites"].items(), indent="  ")

    data = {
        kind: [{"name": name, "description": about} for name, about in listed.items()]
        for kind, listed in lists.items()
    }
    return Reply(data, show)


@command(RECORD, "new", "new reviews", "new triage --example classifier")
@click.argument("name", required=False)
@click.option(
    "--example",
    metavar="NAME",
    help="The kind of suite: maths, classifier, rag or agent. It also names the folder by default.",
)
def new(session: Session, name: str | None, example: str | None) -> Reply:
    """Write an example suite, with its cases and sample answers, in a new folder."""
    from shlex import quote

    from evalledger.scaffold import new_suite

    if (folder := name or example) is None:
        raise click.UsageError("Name the new folder, or give --example.")
    files = {role: str(path) for role, path in new_suite(folder, example or "starter").items()}

    def show() -> None:
        table([], files.items())
        suite, responses = quote(files["suite"]), quote(files["responses"])
        aside(f"Try it: evalledger run {suite} --responses {responses} --model sample")
        aside(f"Then:   evalledger run {suite} --endpoint http://localhost:11434/v1 --model NAME")

    return Reply({**files, "files": list(files.values())}, show)


@command(
    RECORD,
    "run",
    "run suite.toml --responses responses.jsonl --model my-model --label nightly",
    "run suite.toml --endpoint https://api.openai.com/v1 --api-key-env OPENAI_API_KEY --model M",
    "run suite.toml --target app:answer --model my-app",
)
@click.argument("suite", type=click.Path())
@click.option("--responses", type=click.Path(), help="A file of answers gathered elsewhere.")
@options.identity
@options.calling
@options.label
@options.tags
@click.option("--diagnostic", is_flag=True, help="Allow a subset of the cases; give no verdict.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Diagnose the first N cases.")
@options.retain
@options.test_data
@options.cases
@click.option("--fake", is_flag=True, help="Answer with the dataset's own answers.")
def run(session: Session, **arguments: Any) -> Reply:
    """Record a run of a suite, and give its verdict.

    SUITE is a suite file, a folder that holds suite.toml, or a name that `suites` lists. The
    answers come from a file (--responses), a model (--endpoint) or your own function (--target).
    """
    return _verdict_of(session.ledger.run, arguments)


@command(RECORD, "resume", "resume latest", "resume nightly --endpoint http://localhost:8080/v1")
@options.run
@click.option("--responses", type=click.Path(), help="The run's answers, if they came from a file.")
@click.option("--as-pinned", is_flag=True, help="Go on although the suite file has changed.")
@options.runtime
@options.calling
@options.cases
def resume(session: Session, **arguments: Any) -> Reply:
    """Finish a run that stopped, asking only for the missing answers."""
    return _verdict_of(session.ledger.resume, arguments)


def _verdict_of(record: Callable[..., "Summary"], arguments: dict[str, Any]) -> Reply:
    # What a target prints is not this command's data.
    with progress_bar("trials") as progress, redirect_stdout(sys.stderr):
        summary = record(**arguments, progress=progress)
    return Reply(summary, lambda: views.show_summary(summary), not summary.falls_short)
