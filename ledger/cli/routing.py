"""The command that reads a sweep of Skillmux routing runs."""

from typing import TYPE_CHECKING

import click

from evalledger.cli.app import ROUTING, Reply, Session, command
from evalledger.cli.terminal import Styled, aside, say, table, verdict

if TYPE_CHECKING:
    from evalledger.integrations.skillmux.rerank import RerankChoice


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


@command(ROUTING, "rerank", "rerank", "rerank sweep-1 sweep-2 sweep-3", deciding=True)
@click.argument("runs", metavar="[RUN]...", nargs=-1)
def rerank(session: Session, runs: tuple[str, ...]) -> Reply:
    """Tabulate routing runs, and name the smallest k_rerank that meets the policy.

    By default it takes every run that differs from the newest routing run in k_rerank alone.
    """
    choice = session.ledger.choose_k_rerank(*runs)
    return Reply(choice, lambda: _show_choice(choice), yes=choice.k_rerank is not None)
