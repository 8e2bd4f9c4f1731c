"""evalledger: an append-only, signed audit ledger for AI evaluations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalledger.api import Ledger
    from evalledger.bundles.verify import check_bundle, verify_bundle
    from evalledger.domain.errors import EvidenceError, InputError, LedgerError, UnavailableError
    from evalledger.domain.suites.checks.findings import Finding
    from evalledger.projections.summary import Summary
    from evalledger.reports.writing import report_bundle
    from evalledger.runs.recorder import Recorder, Task

__all__ = [
    "EvidenceError",
    "Finding",
    "InputError",
    "Ledger",
    "LedgerError",
    "Recorder",
    "Summary",
    "Task",
    "UnavailableError",
    "check_bundle",
    "report_bundle",
    "verify_bundle",
]

# Imported on first use, so that `--help` and shell completion start at once.
_MODULES = {
    "EvidenceError": "domain.errors",
    "Finding": "domain.suites.checks.findings",
    "InputError": "domain.errors",
    "Ledger": "api",
    "LedgerError": "domain.errors",
    "Recorder": "runs.recorder",
    "Summary": "projections.summary",
    "Task": "runs.recorder",
    "UnavailableError": "domain.errors",
    "check_bundle": "bundles.verify",
    "report_bundle": "reports.writing",
    "verify_bundle": "bundles.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'evalledger' has no attribute {name!r}")
    return getattr(import_module(f"evalledger.{_MODULES[name]}"), name)
