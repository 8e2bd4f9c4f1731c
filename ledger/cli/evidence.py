"""Commands that verify evidence and hand it over."""

from pathlib import Path
from typing import Any

import click

from evalledger.cli import options, views
from evalledger.cli.app import SHARE, Reply, Session, command
from evalledger.cli.terminal import aside, say, table
from evalledger.domain.errors import EvidenceError
from evalledger.wording import counted

_tsa_roots = click.option(
    "--tsa-roots",
    multiple=True,
    type=click.Path(dir_okay=False),
    help="PEM roots of the timestamp authorities that you trust. Repeatable.",
)


@command(SHARE, "verify", "verify", "verify evidence.zip --key team.vkey", deciding=True)
@click.argument("bundle", required=False, type=click.Path())
@click.option(
    "--require",
    type=click.Choice(["rederived", "recomputed", "reported"]),
    help="Fail unless every run replays at this level or a stronger one.",
)
@_tsa_roots
@click.option(
    "--witness-key",
    "witness_keys",
    metavar="KEY",
    multiple=True,
    help="Fail unless the witness with this key has cosigned every run. Repeatable.",
)
def verify(session: Session, bundle: str | None, **arguments: Any) -> Reply:
    """Check that the ledger or a bundle is unaltered, and recompute a bundle's verdicts."""
    session.show_failure = views.show_verification
    if bundle:
        from evalledger.sharing.bundles import verify_bundle

        result = verify_bundle(
            bundle, keys=session.keys, checkpoint=session.checkpoint, **arguments
        )
    else:
        result = session.ledger.verify(**arguments)
    return Reply(result, lambda: views.show_verification(result))


@command(SHARE, "verify-fork", "verify-fork fork.json --key team.vkey")
@click.argument("proof", type=click.Path())
@click.option(
    "--key",
    "keys",
    metavar="KEY",
    multiple=True,
    help="Trust only this verifier key, given as text or in a file. Repeatable.",
)
def verify_fork(session: Session, proof: str, keys: tuple[str, ...]) -> Reply:
    """Check a proof that a ledger's keys signed two histories. It exits 3 if they did."""
    from evalledger.sharing import memory

    fork = memory.verify_fork(proof, keys=keys)
    signers = " and ".join(dict.fromkeys(key.split("+")[1] for key in fork.signers))
    raise EvidenceError(
        "FORKED",
        f"proven: {fork.origin} has histories of {fork.sizes[0]:,} and {fork.sizes[1]:,} events, "
        f"signed by {signers}, that disagree about {fork.about}",
        "One of them records a loss of events, which can explain this."
        if fork.loss_recorded
        else "Ask the ledger's owner to explain. An honest `recover` shows in a complete bundle.",
        result=fork,
    )


def _by_kind(counts: dict[str, int]) -> str:
    return ", ".join(f"{kind} ({count:,})" for kind, count in counts.items()) or "nothing"


@command(
    SHARE,
    "export",
    "export latest --out evidence.zip",
    "export --all --with-content --out everything.zip",
    deciding=True,
)
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every event, so that no run can be left out.")
@options.out("The file to write.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["bundle", "depverdict-record"]),
    default="bundle",
    help="A bundle, or the record that DepVerdict's release guard reads.",
)
@click.option("--generated-at", metavar="TIME", help="The record's time. [default: the run's]")
@options.disclosure
def export(
    session: Session,
    runs: tuple[str, ...],
    every: bool,
    out: str,
    kind: str,
    generated_at: str | None,
    **disclosure: Any,
) -> Reply:
    """Write a signed bundle that verifies with no ledger.

    By default it holds no input, output or prompt. It always discloses case IDs, slice values,
    class names and the constants in checks.

    With --checkpoint, the bundle also proves that it extends that checkpoint.
    """
    if every == bool(runs):
        raise click.UsageError("Name the runs to export, or give --all.")
    if kind == "depverdict-record":
        if len(runs) != 1 or any(disclosure.values()):
            raise click.UsageError("A record describes one run, and discloses no text.")
        digest = session.ledger.export_record(out, runs[0], generated_at=generated_at)
        aside("The record discloses case IDs.")
        data = {"digest": digest, "discloses": {}, "always_discloses": ["case IDs"]}
        return Reply(data, lambda: say(f"{out}  {digest}"))
    if generated_at:
        raise click.UsageError("--generated-at goes with --format depverdict-record.")
    result = session.ledger.export(out, runs or None, **disclosure)

    def show() -> None:
        facts = [
            (
                "bundle",
                f"{out}: {counted(len(result.runs), 'run')}, {counted(result.events, 'event')}",
            ),
            ("discloses", _by_kind(result.discloses)),
            ("and always", ", ".join(result.always_discloses)),
            ("withholds", _by_kind(result.withholds)),
        ]
        table([], facts)
        aside(f"Its reader runs: evalledger verify {Path(out).name} --key '{result.verifier_key}'")

    return Reply(result, show)


@command(SHARE, "checkpoint", "checkpoint --out evals.checkpoint", deciding=True)
@options.out("The file to write. [default: standard output]", required=False)
def checkpoint(session: Session, out: str | None) -> Reply:
    """Write the ledger's signed size and hash. Whoever keeps it can catch a later rewrite."""
    from evalledger.store.files import write_file

    signed = session.ledger.checkpoint()
    if out:
        write_file(Path(out), signed.note)

    def show() -> None:
        if out:
            say(f"Wrote the checkpoint of {counted(signed.size, 'event')} to {out}.")
        else:
            click.echo(signed.note, nl=False)

    data = {"origin": signed.origin, "size": signed.size, "checkpoint": signed.note.decode()}
    return Reply(data, show)


@command(SHARE, "prove", "prove 7 --out event.tlog-proof --entry-out event.json", deciding=True)
@click.argument("index", type=int)
@options.out("Where to write the C2SP tlog-proof.")
@click.option("--entry-out", type=click.Path(dir_okay=False), help="Where to write the event.")
def prove(session: Session, index: int, out: str, entry_out: str | None) -> Reply:
    """Prove that one event is in the ledger, in a form that other tools can check."""
    from evalledger.store.files import staged, write_file

    proof, entry = session.ledger.prove(index)
    with staged(Path(out)) as draft:
        draft.write_bytes(proof.format())
        if entry_out:
            write_file(Path(entry_out), entry)
    data = {"index": index, "size": proof.checkpoint.size, "hashes": len(proof.hashes)}
    return Reply(data, lambda: say(f"Wrote the proof of event {index} to {out}."))


@command(SHARE, "sign-off", "sign-off latest --signer you@example.com", deciding=True)
@options.run
@click.option("--signer", metavar="NAME", help="Your name. Your key is made on first use.")
def sign_off(session: Session, run: str, signer: str | None) -> Reply:
    """Put your own dated signature on a run. It travels in the run's bundle."""
    signed = session.ledger.sign_off(run, signer=signer)

    def show() -> None:
        say(f"Signed off by {signed.name} at {signed.date}, with the key {signed.key}")
        aside("Give that key to the people who need to know that it was you.")

    return Reply(signed, show)


@command(SHARE, "timestamp", "timestamp --url https://tsa.example.com --tsa-roots tsa.pem")
@click.option("--url", required=True, metavar="URL", help="An RFC 3161 timestamp authority.")
@_tsa_roots
def timestamp(session: Session, **arguments: Any) -> Reply:
    """Have an outside authority attest that the ledger, as it stands, exists now."""
    stamp = session.ledger.timestamp(**arguments)
    checked = "verified" if stamp.verified else "not checked against any root"
    return Reply(
        stamp, lambda: say(f"{counted(stamp.size, 'event')} stamped at {stamp.time} ({checked}).")
    )


@command(
    SHARE,
    "witness",
    "witness --url https://witness.example.com --witness-key witness.vkey",
    deciding=True,
)
@click.option("--url", required=True, metavar="URL", help="A C2SP witness that knows this ledger.")
@click.option("--witness-key", required=True, metavar="KEY", help="Its key, as text or in a file.")
def witness(session: Session, url: str, witness_key: str) -> Reply:
    """Have a witness cosign the checkpoint. From then on it refuses any other history."""
    cosigned = session.ledger.witness(url, witness_key)
    return Reply(cosigned, lambda: say(views.cosignature_text(cosigned), "."))
