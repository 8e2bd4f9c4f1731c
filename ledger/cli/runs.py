"""Commands that read and recompute runs."""

from typing import TYPE_CHECKING, Any

import click

from evalledger import wording
from evalledger.cli import options, views
from evalledger.cli.app import READ, Reply, Session, command
from evalledger.cli.terminal import Styled, aside, say, table

if TYPE_CHECKING:
    from evalledger.projections.listing import RunLine


def _show_runs(found: list["RunLine"], *, is_filtered: bool) -> None:
    columns: dict[str, list[object]] = {
        "run": [run.run_id for run in found],
        "label": [run.label for run in found],
        "started (UTC)": [run.started_at[:16].replace("T", " ") for run in found],
        "suite": [run.suite for run in found],
        "model": [run.model for run in found],
        "subject": [wording.subject(run.runtime) for run in found],
        "tags": [wording.pairs(run.tags) for run in found],
        "purpose": [run.purpose for run in found],
        "source": [run.source for run in found],
        "result": [run.headline and f"{run.headline} {views.figure(run.metric)}" for run in found],
        "": [views.standing(run) for run in found],
    }
    if shown := {title: cells for title, cells in columns.items() if any(cells)}:
        table(list(shown), zip(*shown.values(), strict=True))
    elif is_filtered:
        aside("No run fits.")
    else:
        aside("There are no runs yet. Record one with `evalledger run` or `evalledger import`.")


@command(READ, "runs", "runs", "runs --suite triage --verdict NOT_QUALIFIED --since 7d")
@click.option("--suite", metavar="NAME", help="Only this suite's.")
@click.option("--model", metavar="NAME", help="Only this model's.")
@click.option("--tag", "tags", multiple=True, metavar="NAME=VALUE", help="Only with this tag.")
@click.option("--verdict", metavar="VERDICT", help="Only with this verdict.")
@click.option("--since", metavar="WHEN", help="Only from this date or time, or an age such as 7d.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the N newest.")
def runs(session: Session, limit: int | None, **given: Any) -> Reply:
    """List the runs, oldest first."""
    filters = {name: value for name, value in given.items() if value not in (None, ())}
    if session.as_json:
        summaries = b", ".join(session.ledger._runs_as_json(limit, **filters))
        return Reply(b'{"runs": [%b]}' % summaries, lambda: None)
    found = session.ledger.run_lines(limit, **filters)
    return Reply(None, lambda: _show_runs(found, is_filtered=bool(filters)))


@command(READ, "show", "show latest", "show nightly --details")
@options.run
@options.cases
@click.option("--details", is_flag=True, help="Show what the failing cases were given and said.")
def show(session: Session, run: str, cases: bool, details: bool) -> Reply:
    """Show a run's verdict and why, with its metrics."""
    summary = session.ledger.show(run, cases=cases, details=details)
    return Reply(summary, lambda: views.show_summary(summary, every_case=cases, failures=details))


@command(READ, "log", "log latest", "log --limit 20")
@click.argument("run", required=False)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the N newest.")
def log(session: Session, run: str | None, limit: int | None) -> Reply:
    """List the events of a run, or of the whole ledger."""
    from collections import deque

    events = list(deque(session.ledger.log(run), limit))
    rows = ([each.index, each.time, each.stream, each.name, each.gist()] for each in events)
    return Reply({"events": events}, lambda: table(["index", "time", "stream", "event", ""], rows))


@command(READ, "replay", "replay latest", "replay --all", deciding=True)
@click.argument("run", required=False)
@click.option("--all", "every", is_flag=True, help="Verify the ledger and replay every run.")
def replay(session: Session, run: str | None, every: bool) -> Reply:
    """Recompute a run from what was stored, and compare it with the record. Writes nothing."""
    if every == (run is not None):
        raise click.UsageError("Name one run, or give --all.")
    if run is None:
        session.show_failure = lambda failed: views.show_replays(failed.runs)
        replays = session.ledger.replay_all()
        return Reply(replays, lambda: views.show_replays(replays.runs))
    session.show_failure = lambda failed: views.show_replays([failed])
    result = session.ledger.replay(run)
    return Reply(result, lambda: views.show_replays([result]))


@command(READ, "identity", "identity latest", deciding=True)
@options.run
def identity(session: Session, run: str) -> Reply:
    """Walk from a run's qualification ID to its stored content, recomputing each link."""
    chain = session.ledger.identity(run)

    def show() -> None:
        say("qualification ID ", Styled(chain.qualification_id, bold=True))
        depths = {"qualification ID": 0}
        for link in chain.links:
            depths[link.target] = depths[link.parent] + 1
            indent = "  " * depths[link.target]
            status = Styled(link.status, "green" if link.status == "recomputed" else "yellow")
            say(indent, link.target, ": ", status, link.detail and f", {link.detail}")
            say(indent, "  ", link.digest)
        say()
        runtime = chain.identity["runtime"]
        table([], [*chain.rule_versions.items(), *((k, str(v)) for k, v in runtime.items())])
        if chain.voided:
            say(f"Voided on {chain.voided.time[:10]}: ", chain.voided.reason)

    return Reply(chain, show)
