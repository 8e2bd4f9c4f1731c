"""Commands that decide on a release, and that withdraw evidence from it."""

from typing import TYPE_CHECKING, Any

import click

from evalledger.cli import options, views
from evalledger.cli.app import DECIDE, Reply, Session, command
from evalledger.cli.terminal import Styled, aside, say, table, verdict

if TYPE_CHECKING:
    from evalledger.deciding.annotations import Affected
    from evalledger.integrations.skillmux.rerank import RerankChoice
    from evalledger.projections.gate import Check


def _show_check(result: "Check") -> None:
    say(verdict(result.status), result.qualification_id and f"  {result.qualification_id}")
    for reason in result.reasons:
        say("  - ", reason)
    if result.run_id:
        say(f"  Decided by run {result.run_id}: source {result.source}, evidence {result.level}.")
    if result.failures_elsewhere:
        say(f"  Failures of this model under other identities: {result.failures_elsewhere}.")
    if not result.complete:
        say("  The bundle is partial, so it cannot rule out attempts that it leaves out.")
    if result.identity_changes:
        say()
        views.show_field_changes(result.identity_changes)
    if result.attempts:
        say()
        rows = [
            [
                *(each.run_id, each.started_at, each.source, each.level),
                verdict(each.verdict) if each.status == "concluded" else each.status,
                each.voided and f"voided: {each.voided.reason or '(reason withheld)'}",
            ]
            for each in result.attempts
        ]
        table(["attempt", "started", "source", "evidence", "verdict", ""], rows)


@command(
    DECIDE,
    "check",
    "check suite.toml --model my-model",
    "check --id sha256:... --bundle evidence.zip --key team.vkey",
    deciding=True,
)
@click.argument("suite", required=False, type=click.Path())
@click.option(
    "--id", "qualification_id", metavar="ID", help="A qualification ID, in place of a suite."
)
@options.identity
@click.option("--bundle", type=click.Path(), help="Decide from this bundle, with no ledger.")
@click.option(
    "--require-source",
    type=click.Choice(["live", "responses", "imported"]),
    help="Let only runs from this source grant.",
)
def check(session: Session, bundle: str | None, **arguments: Any) -> Reply:
    """The release gate: exit 0 only if this exact identity has qualified."""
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
def revoke(session: Session, pin: str, reason: str) -> Reply:
    """Withdraw a pin or a rule version, and with it every run that depends on it."""
    return _withdrawn(session.ledger.revoke(pin, reason), "Revoked the")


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
