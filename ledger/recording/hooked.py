"""Runs that another tool's harness makes and judges, and that are written as they happen."""

from dataclasses import replace
from typing import Any

from evalledger.domain.errors import LedgerError
from evalledger.domain.redaction import Redactor
from evalledger.inputs.source import SuiteSource
from evalledger.inputs.subjects import what_ships, with_subject
from evalledger.projections.summary import Summary
from evalledger.recording.declaration import Declaration
from evalledger.recording.parties import Parties
from evalledger.recording.pipeline import OpenRun
from evalledger.recording.resume_state import ResumeState
from evalledger.wording import result, visible
from evalledger.workspace.config import load_config
from evalledger.workspace.opened import Workspace, load_credentials

_MOST_METRICS_SHOWN = 5


class HookedLedger:
    """The ledger that the settings name. Making one checks that it is there, and what ships."""

    def __init__(self, **flags: Any) -> None:
        config = load_config(**flags)
        self._ships = what_ships(config.settings)
        self.workspace = Workspace.open(config, load_credentials(config.settings))
        with self.workspace.app.snapshot():
            pass

    def start(
        self, declared: Declaration, redactor: Redactor, run_id: str | None = None
    ) -> OpenRun:
        runtime = with_subject(declared.runtime, self._ships)
        declared = replace(declared, runtime=runtime)
        parties = Parties(self.workspace, SuiteSource(declared.suite), asks_model=False)
        return OpenRun.start(parties, declared, ResumeState(), run_id, redactor)

    def close(self) -> None:
        self.workspace.app.close()


def summary_lines(summary: Summary) -> list[str]:
    """For the end of the harness's own output."""
    verdict = summary.verdict or "no policy, so no verdict"
    metrics = list(summary.metrics.items())[:_MOST_METRICS_SHOWN]
    lines = [
        f"evalledger recorded run {summary.run_id} of {summary.suite}: {verdict}",
        *(f"  {name}: {result(metric)}" for name, metric in metrics),
        *(f"  {each.message}" for each in summary.limitations),
    ]
    return list(map(visible, lines))


def abandoned_line(run_id: str) -> str:
    return f"evalledger keeps run {run_id} as an abandoned attempt."


def failure_line(error: Exception) -> str:
    if isinstance(error, LedgerError):
        cause = f"{error.message} ({error.code}). {error.hint or ''}"
    else:
        cause = f"{type(error).__name__}: {error}"
    return visible(f"evalledger could not record: {cause}".strip())
