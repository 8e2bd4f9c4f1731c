"""Commands for keys: whom to believe, and who may sign."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalledger.cli import options
from evalledger.cli.app import MAINTAIN, SHARE, Reply, Session, command, group
from evalledger.cli.terminal import aside, say, table

if TYPE_CHECKING:
    from evalledger.admin.keys import Keys


@command(SHARE, "trust", "trust team.vkey")
@click.argument("key")
def trust(session: Session, key: str) -> Reply:
    """Remember a verifier key, given as text or in a file, as one to believe."""
    from evalledger.admin.keys import trust_key

    trusted = trust_key(key)
    data = {"origin": trusted.name, "verifier_key": str(trusted)}
    return Reply(data, lambda: say(f"Trusting key {trusted.id.hex()} for {trusted.name}."))


key = group(MAINTAIN, "key", "Show, add, rotate and retire the keys that may sign.")


def _listing(keys: "Keys") -> Reply:
    def show() -> None:
        rows = [
            [
                *(each.id, each.holder, each.added_at[:10], (each.retired_at or "")[:10]),
                *("yes" if each.held_here else "", each.verifier_key),
            ]
            for each in keys.keys
        ]
        table(["id", "holder", "added", "retired", "held here", "verifier key"], rows)
        aside("Hand out the first key: all history verifies from it.")

    return Reply(keys, show)


@command(key, "show", "key show", "key show --out team.vkey")
@options.out("Write the first verifier key, the one to hand out, to this file.", required=False)
def show_keys(session: Session, out: str | None) -> Reply:
    """List the ledger's keys."""
    from evalledger.store.files import write_file

    keys = session.ledger.keys.show()
    if not out:
        return _listing(keys)
    write_file(Path(out), f"{keys.verifier_key}\n".encode())
    return Reply(keys, lambda: say(f"Wrote the verifier key to {out}."))


@command(key, "new", "key new", "key new --secret --out ci.vkey")
@click.option("--secret", is_flag=True, help="Print the signing key, for CI, and do not keep it.")
@options.out("Also write its verifier key to this file, for `key add`.", required=False)
def new_key(session: Session, secret: bool, out: str | None) -> Reply:
    """Make a key for this ledger. It signs nothing until a key holder adds it."""
    from evalledger.store.files import staged

    # The file is opened first, so that a bad name leaves no key behind.
    with staged(Path(out)) if out else nullcontext() as draft:
        made = session.ledger.keys.new(keep=not secret)
        if draft:
            draft.write_bytes(f"{made.verifier}\n".encode())
    data = {"verifier_key": str(made.verifier)} | ({"signing_key": made.reveal()} if secret else {})

    def show() -> None:
        table([], [(name.replace("_", " "), value) for name, value in data.items()])
        aside(f"A key holder now runs: evalledger key add '{made.verifier}' --holder NAME")

    return Reply(data, show)


@command(key, "add", "key add ci.vkey --holder ci")
@click.argument("verifier", metavar="KEY")
@click.option("--holder", metavar="NAME", help="Whose key it is. Runs show this, and it is public.")
def add_key(session: Session, verifier: str, holder: str | None) -> Reply:
    """Let another key sign."""
    return _listing(session.ledger.keys.add(verifier, holder))


@command(key, "rotate", "key rotate")
def rotate_key(session: Session) -> Reply:
    """Replace this machine's key with a new one."""
    return _listing(session.ledger.keys.rotate())


@command(key, "retire", "key retire 1a2b3c4d")
@click.argument("reference", metavar="KEY")
def retire_key(session: Session, reference: str) -> Reply:
    """Stop a key, given whole or by its ID, from signing anything new."""
    return _listing(session.ledger.keys.retire(reference))


@command(key, "export", "key export > signing.key")
def export_key(session: Session) -> Reply:
    """Print this machine's secret signing key, as EVALLEDGER_SIGNING_KEY takes it."""
    secret = session.ledger.keys.reveal()
    return Reply({"signing_key": secret}, lambda: say(secret))
