"""Commands that show the settings in force, and check that they work."""

from typing import TYPE_CHECKING

import click

from evalledger.cli.app import MAINTAIN, Reply, Session, command, group
from evalledger.cli.terminal import Styled, say, table

if TYPE_CHECKING:
    from evalledger.admin.diagnosis import Diagnosis, Shown

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}

config = group(MAINTAIN, "config", "Show the settings in force.")


def _show_settings(shown: "Shown", *, sources: bool) -> None:
    rows = [
        [name, ", ".join(value) if isinstance(value, list) else value, shown.sources[name]]
        for name, value in shown.settings.items()
    ]
    columns = 3 if sources else 2
    table(["setting", "value", "source"][:columns], [row[:columns] for row in rows])


@command(config, "show", "config show --sources")
@click.option("--sources", is_flag=True, help="Say where each value came from.")
def show(session: Session, sources: bool) -> Reply:
    """List every setting's value. Secrets are left out, and an endpoint shows only its host."""
    from evalledger.admin.diagnosis import show_config
    from evalledger.workspace.config import load_config

    shown = show_config(load_config(ledger=session.location))
    return Reply(shown, lambda: _show_settings(shown, sources=sources))


def _show_diagnosis(result: "Diagnosis") -> None:
    _show_settings(result, sources=True)
    say()
    rows = [[Styled(c.status, _COLOURS[c.status]), c.name, c.detail, c.hint] for c in result.checks]
    table([], rows)


@command(MAINTAIN, "doctor", "doctor", deciding=True)
def doctor(session: Session) -> Reply:
    """Check the settings, the ledger and the keys. It contacts no provider."""
    from evalledger.admin.diagnosis import diagnose
    from evalledger.workspace.config import load_config

    session.show_failure = _show_diagnosis
    result = diagnose(load_config(ledger=session.location), session.keys, session.checkpoint)
    return Reply(result, lambda: _show_diagnosis(result))
