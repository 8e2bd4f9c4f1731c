"""evalledger: an append-only, signed audit ledger for AI evaluations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalledger.api import Ledger
    from evalledger.domain.errors import EvidenceError, InputError, LedgerError, UnavailableError
    from evalledger.domain.suites.checks.findings import Finding
    from evalledger.projections.summary import Summary
    from evalledger.recording.recorder import Recorder
    from evalledger.recording.steps import Steps, current_steps, gather_steps
    from evalledger.recording.tasks import Task
    from evalledger.reports.writing import report_bundle
    from evalledger.sharing.bundles import check_bundle, verify_bundle
    from evalledger.sharing.memory import verify_fork
    from evalledger.viewer.bundles import view_bundle

__all__ = [
    "EvidenceError",
    "Finding",
    "InputError",
    "Ledger",
    "LedgerError",
    "Recorder",
    "Steps",
    "Summary",
    "Task",
    "UnavailableError",
    "check_bundle",
    "current_steps",
    "gather_steps",
    "report_bundle",
    "verify_bundle",
    "verify_fork",
    "view_bundle",
]

# Imported on first use, so that `--help` and shell completion start at once.
_MODULES = {
    "EvidenceError": "domain.errors",
    "Finding": "domain.suites.checks.findings",
    "InputError": "domain.errors",
    "Ledger": "api",
    "LedgerError": "domain.errors",
    "Recorder": "recording.recorder",
    "Steps": "recording.steps",
    "Summary": "projections.summary",
    "Task": "recording.tasks",
    "UnavailableError": "domain.errors",
    "check_bundle": "sharing.bundles",
    "current_steps": "recording.steps",
    "gather_steps": "recording.steps",
    "report_bundle": "reports.writing",
    "verify_bundle": "sharing.bundles",
    "verify_fork": "sharing.memory",
    "view_bundle": "viewer.bundles",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'evalledger' has no attribute {name!r}")
    return getattr(import_module(f"evalledger.{_MODULES[name]}"), name)
