"""Commands that erase content, and let it back."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from evalledger.cli import options
from evalledger.cli.app import MAINTAIN, Reply, Session, command
from evalledger.cli.terminal import aside, say
from evalledger.domain.errors import some_of
from evalledger.wording import counted

if TYPE_CHECKING:
    from evalledger.admin.erasure import Erasure, Texts

_MOST_CASES_NAMED = 10

_cases = click.option(
    "--case", "cases", multiple=True, metavar="ID", help="Only this case. Repeatable."
)


def _line(texts: "Texts") -> str:
    holder = f"run {texts.run_id}" if texts.run_id else f"dataset {texts.dataset}"
    cases = some_of(texts.cases, _MOST_CASES_NAMED)
    noun = "case" if len(texts.cases) == 1 else "cases"
    return f"  {holder}: {texts.kind} ({texts.pieces:,}), {noun} {cases}"


def _describe(erasure: "Erasure", opening: str, write: Callable[..., None]) -> None:
    pieces, cases = counted(erasure.pieces, "text"), counted(erasure.cases, "case")
    write(f"{opening} {pieces} about {cases} of run {erasure.run_id}", ":" if erasure.goes else ".")
    for texts in erasure.goes:
        write(_line(texts))
    if erasure.outputs_only:
        write("The cases themselves stay.")
    elif erasure.affected_runs:
        write("Other runs that can no longer rederive them: ", ", ".join(erasure.affected_runs))
    if erasure.stays:
        write("These are not provably copies, so they stay until you erase them too:")
    for texts in erasure.stays:
        write(_line(texts))


@command(
    MAINTAIN,
    "erase",
    'erase latest --case t08 --reason "Deletion request 41"',
    'erase nightly --outputs-only --reason "Retention period"',
)
@options.run
@_cases
@click.option("--outputs-only", is_flag=True, help="Keep the cases themselves.")
@options.reason
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
def erase(session: Session, yes: bool, **arguments: Any) -> Reply:
    """Destroy the inputs, outputs and failure details of a run or a case. Proofs still hold."""

    def confirm(erasure: "Erasure") -> bool:
        _describe(erasure, "This destroys, for good,", aside)
        aside("Erase? [y/N]")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    result = session.ledger.erase(confirm=None if yes else confirm, **arguments)

    def show() -> None:
        _describe(result, "Erased", say)
        aside("Backups and bundles made earlier still hold what they held.")

    return Reply(result, show)


@command(MAINTAIN, "readmit", 'readmit nightly --case t08 --reason "Request 41 was withdrawn"')
@options.run
@_cases
@options.reason
def readmit(session: Session, **arguments: Any) -> Reply:
    """Record that erased cases may return. The next run or pin takes them from your file.

    RUN is the run that they were erased from, or a pinned dataset as NAME@VERSION.
    """
    result = session.ledger.readmit(**arguments)
    cases = some_of(result.cases, _MOST_CASES_NAMED)
    return Reply(result, lambda: say(f"{counted(len(result.cases), 'case')} may return: {cases}"))
