"""evalledger: an append-only, signed audit ledger for AI evaluations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalledger.api import Ledger
    from evalledger.bundles.verify import check_bundle, verify_bundle
    from evalledger.domain.errors import EvidenceError, InputError, LedgerError, UnavailableError
    from evalledger.projections.summary import Summary

__all__ = [
    "EvidenceError",
    "InputError",
    "Ledger",
    "LedgerError",
    "Summary",
    "UnavailableError",
    "check_bundle",
    "verify_bundle",
]

# Imported on first use, so that `--help` and shell completion start at once.
_MODULES = {
    "EvidenceError": "domain.errors",
    "InputError": "domain.errors",
    "Ledger": "api",
    "LedgerError": "domain.errors",
    "Summary": "projections.summary",
    "UnavailableError": "domain.errors",
    "check_bundle": "bundles.verify",
    "verify_bundle": "bundles.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'evalledger' has no attribute {name!r}")
    return getattr(import_module(f"evalledger.{_MODULES[name]}"), name)
