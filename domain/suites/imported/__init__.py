"""Runs that another tool scored: its figures from its scores, and its scores from the outputs."""

from collections.abc import Mapping
from importlib import import_module

from evalledger.domain.pins import Document
from evalledger.domain.suites.base import Suite
from evalledger.domain.suites.imported.scorers import Scorer
from evalledger.domain.suites.imported.suite import ImportedSuite

# The module that lists each tool's `SCORERS`.
_TOOLS = {"inspect.v1": "inspect", "promptfoo.v1": "promptfoo", "lm-eval.v1": "lm_eval"}


def restore(rules: str, name: str, documents: Mapping[str, Document]) -> Suite:
    def kinds() -> tuple[type[Scorer], ...]:
        return import_module(f"{__name__}.{_TOOLS[rules]}").SCORERS if rules in _TOOLS else ()

    return ImportedSuite(rules, name, documents, kinds)
