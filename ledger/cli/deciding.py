"""Commands that decide on a release, and that withdraw evidence from it."""

import sys
from typing import TYPE_CHECKING, Any

import click

from evalledger.cli import options, views
from evalledger.cli.app import DECIDE, Reply, Session, command
from evalledger.cli.terminal import aside, mark, say, table, verdict
from evalledger.domain.errors import some_of

if TYPE_CHECKING:
    from evalledger.deciding.annotations import Affected
    from evalledger.projections.gate.answer import Attempt, Check

_MOST_ATTEMPTS_SHOWN = 15


def _show_status(result: "Check") -> None:
    for reason in result.reasons:
        say("  - ", reason)
    if result.run_id:
        say(f"  Decided by run {result.run_id}: source {result.source}, evidence {result.level}.")
    if result.limitations:
        say("  Limitations: ", ", ".join(dict.fromkeys(each.code for each in result.limitations)))
    for line in result.history_lines():
        say("  ", line)


def _show_history(history: list["Attempt"]) -> None:
    rows = [
        [
            *(each.name, each.started_at[:16].replace("T", " "), each.source),
            verdict(each.verdict) if each.verdict else f"{each.status}, {each.ending}",
            each.changed,
            each.voided and f"voided: {each.voided.reason or '(reason withheld)'}",
        ]
        for each in history[-_MOST_ATTEMPTS_SHOWN:]
    ]
    table(["attempt", "started (UTC)", "source", "verdict", "differs in", ""], rows)
    if len(history) > len(rows):
        say(f"... and {len(history) - len(rows):,} older attempts, which --json lists.")


def _show_check(result: "Check") -> None:
    from evalledger.projections.gate.release import ReleaseCheck

    if isinstance(result, ReleaseCheck):
        say(verdict(result.status))
        for suite in result.suites:
            say()
            say(f"{suite.suite}: ", verdict(suite.status))
            _show_status(suite)
        if result.terms:
            say()
            rows = [[each.term, each.suite, mark(each.met), each.message] for each in result.terms]
            table(["term", "suite", "", ""], rows)
    else:
        say(verdict(result.status), result.qualification_id and f"  {result.qualification_id}")
        _show_status(result)
        if result.identity_changes:
            say()
            views.show_field_changes(result.identity_changes)
        if result.earlier_attempts:
            say()
            _show_history(result.history)
    if result.advice:
        say()
    for hint in result.advice:
        say("Next: ", hint)


@command(
    DECIDE,
    "check",
    "check suite.toml --model my-model --subject commit=@git",
    "check --release release.toml --bundle evidence.zip --key team.vkey",
    deciding=True,
)
@click.argument("suite", required=False, type=click.Path())
@click.option(
    "--id", "qualification_id", metavar="ID", help="A qualification ID, in place of a suite."
)
@click.option(
    "--release", type=click.Path(), help="A file of suites and terms, in place of a suite."
)
@options.identity
@click.option("--bundle", type=click.Path(), help="Decide from this bundle, with no ledger.")
@click.option(
    "--require-source",
    type=click.Choice(["live", "target", "responses", "imported"]),
    help="Let only runs from this source, or a stronger one, grant.",
)
@click.option(
    "--require",
    type=click.Choice(["rederived", "recomputed"]),
    help="Let only runs that replay to this level grant.",
)
def check(session: Session, bundle: str | None, **arguments: Any) -> Reply:
    """The release gate: exit 0 only if this exact identity has qualified.

    SUITE is a suite, or the name of a task that was imported or recorded from a harness.
    """
    session.show_failure = lambda failed: say(verdict(failed.status))
    if bundle:
        from evalledger.sharing.bundles import check_bundle

        result = check_bundle(bundle, keys=session.keys, checkpoint=session.checkpoint, **arguments)
    else:
        result = session.ledger.check(**arguments)
    return Reply(result, lambda: _show_check(result), result.passed)


def _withdrawn(result: "Affected", verb: str) -> Reply:
    runs = ", ".join(result.affected_runs) or "none"
    return Reply(result, lambda: say(f"{verb} {result.target}. Runs that no longer count: {runs}."))


@command(DECIDE, "void", 'void latest --reason "Ran against the staging proxy"')
@options.run
@options.reason
def void(session: Session, run: str, reason: str) -> Reply:
    """Stop an attempt from counting at the gate. It stays on show, with the reason."""
    return _withdrawn(session.ledger.void(run, reason), "Voided run")


@command(DECIDE, "revoke", 'revoke triage@2 --reason "Its labels leaked into training"')
@click.argument("pin")
@options.reason
@click.option("--yes", is_flag=True, help="Do not ask first.")
def revoke(session: Session, pin: str, reason: str, yes: bool) -> Reply:
    """Withdraw a pin or a rule version, and with it every run that depends on it."""

    def confirm(reach: "Affected") -> bool:
        aside(f"This revokes the {reach.target}, for good.")
        aside("It reaches these suites: ", ", ".join(reach.affected_suites) or "none yet")
        aside("And these runs: ", some_of(reach.affected_runs, 20) or "none yet")
        aside("Revoke? [y/N]")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    asks = confirm if sys.stdin.isatty() and not yes else None
    return _withdrawn(session.ledger.revoke(pin, reason, confirm=asks), "Revoked the")
