"""Commands that copy, back up and recover a ledger."""

from typing import TYPE_CHECKING

import click

from evalledger.cli import options
from evalledger.cli.app import MAINTAIN, Reply, Session, command
from evalledger.cli.terminal import aside, say
from evalledger.wording import counted

if TYPE_CHECKING:
    from evalledger.admin.recovery import Recovery

_LOSSES = {
    "ROLLED_BACK": "a newer state",
    "FORKED": "another history",
    "SWAPPED": "the ledger that was here before",
}


@command(
    MAINTAIN,
    "copy",
    "copy --to postgresql://keeper@db.example.com/evals --move",
    "copy --ledger nightly.backup --to .evalledger",
    deciding=True,
)
@click.option("--to", required=True, metavar="LEDGER", help="A new folder or postgresql:// URL.")
@click.option("--move", is_flag=True, help="Also close the source to writes, so it cannot fork.")
def copy(session: Session, to: str, move: bool) -> Reply:
    """Copy a ledger, or restore a backup, with the same root and proofs."""
    made = session.ledger.copy(to, move=move)

    def show() -> None:
        say(f"Copied and verified {counted(made.events, 'event')} to {made.location}.")
        if made.behind:
            aside("A newer state is known. If that is lost, run `evalledger recover` on the copy.")
        else:
            aside("The source is closed to writes." if move else "Write to only one of the two.")

    return Reply(made, show)


@command(MAINTAIN, "backup", "backup --out nightly.backup", deciding=True)
@options.out("The file to write. It holds all content, and no key.")
def backup(session: Session, out: str) -> Reply:
    """Write a verified copy of the ledger to one file, while writers carry on."""
    made = session.ledger.backup(out)

    def show() -> None:
        say(f"Backed up and verified {counted(made.events, 'event')} to {out}.")
        aside(f"To restore it: evalledger copy --ledger {out} --to LEDGER")

    return Reply(made, show)


@command(MAINTAIN, "rebuild", "rebuild", deciding=True)
def rebuild(session: Session) -> Reply:
    """Drop this machine's catalog of the ledger, and build it again from the verified events."""
    done = session.ledger.rebuild()
    return Reply(
        done, lambda: say(f"Refolded {counted(done.runs, 'run')}; {done.changed:,} changed.")
    )


def _show_lost_checkpoint(recovery: "Recovery") -> None:
    for line in recovery.losses[-1].checkpoint.split("\n")[:-1]:
        say(line)


@command(MAINTAIN, "recover", 'recover --reason "Restored after a disk failure"', deciding=True)
@options.reason
def recover(session: Session, reason: str) -> Reply:
    """Accept a rollback, fork or swap on the record, and go on from the present state.

    It gives up the checkpoint that this machine remembers, or the one given with --checkpoint.
    """
    session.show_failure = _show_lost_checkpoint
    done = session.ledger.recover(reason)

    def show() -> None:
        for loss in done.losses:
            say(f"Gave up {_LOSSES[loss.cause]}, of {loss.size:,} events.")
        say("Recorded in the ledger." if done.recorded else "The ledger was not changed.")
        aside("Each machine that saw the lost state runs this too. Replace any kept checkpoint.")

    return Reply(done, show)
