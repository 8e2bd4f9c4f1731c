"""From what a user calls a suite to the suite itself."""

from os import PathLike, fspath

from evalledger.domain.suites.base import Suite
from evalledger.domain.suites.registry import built_in_suite

SuiteReference = str | PathLike[str] | Suite


def load_suite(reference: SuiteReference) -> Suite:
    return reference if isinstance(reference, Suite) else built_in_suite(fspath(reference))
