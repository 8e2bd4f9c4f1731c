"""The `demo` command."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from evalledger.cli import views
from evalledger.cli.app import RECORD, Reply, Session, command
from evalledger.cli.terminal import Styled, aside, mark, say, verdict

if TYPE_CHECKING:
    from evalledger.demo.tour import Tour


def _step(title: str, typed: str) -> None:
    say(Styled(title, bold=True), Styled(f"  evalledger {typed}", "cyan"))


def _show(tour: "Tour") -> None:
    run, rescore = tour.run, tour.rescore
    _step("1. Record a run", "run suite.toml --responses responses.jsonl --model demo-model")
    say("   ", verdict(run.verdict), ": ", " ".join(run.reasons()))
    say(f"   ID {run.qualification_id}")

    _step("2. Replay it from the ledger alone", "replay demo")
    say(
        "   ",
        mark(tour.replay.matches, "Matches", "Differs"),
        f": {views.evidence_line(tour.replay)}.",
    )

    _step("3. Was it the model or the grader?", "rescore demo --suite lenient.toml --record")
    for change in rescore.changes:
        say(f"   {change.case} got {change.direction}; cause: {change.cause}.")
    figures = ", ".join(f"{name} {metric}" for name, metric in rescore.metrics.items())
    say(f"   With the lenient check: {figures}, ", verdict(rescore.verdict), ".")

    _step("4. Retry until green, then ask the gate", "check suite.toml --model demo-model")
    say("   The retry alone is ", verdict(tour.retry.verdict), ".")
    say("   The gate says ", verdict(tour.check.status), ": ", tour.check.reasons[0])

    _step("5. Edit the verdict in a copy", "verify --ledger edited-copy")
    problems = "; ".join(problem.message for problem in tour.tampered.problems)
    say("   ", mark(bool(problems), "Caught", "Missed"), ": ", problems)

    _step("6. Audit with the public key alone", "verify evidence.zip --key verifier.key")
    say("   ", mark(tour.bundle.signer_trusted, "Verified"), f": all {tour.bundle.events} events.")
    for each in tour.bundle.runs or []:
        say(f"   {each.label}: ", views.standing(each), f", {views.evidence_line(each)}.")


@command(RECORD, "demo", "demo", "demo --out tour")
@click.option("--out", type=click.Path(), metavar="DIR", help="Keep its files in this new folder.")
def demo(session: Session, out: str | None) -> Reply:
    """See a run recorded, replayed, rescored, retried, tampered with and audited."""
    from evalledger.demo.tour import take_tour

    tour = take_tour(Path(out or session.cleanup.enter_context(TemporaryDirectory())).absolute())

    def show() -> None:
        _show(tour)
        if out:
            aside(f"Open {out}/report.html, or go on with: cd {out}; export EVALLEDGER_HOME=home")
        else:
            aside(
                "Keep these files with --out DIR. Start your own suite with `evalledger new NAME`."
            )

    return Reply(tour, show, bool(tour.tampered.problems))
