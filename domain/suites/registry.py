"""The fixed table of rules. A name read from a ledger selects from it, and imports nothing else."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.pins import Document
from evalledger.domain.suites.base import Suite


class Family(NamedTuple):
    """A package here with `restore(rules, name, documents)` and, for built-ins, `built_in(name)`.

    `built_in` describes each suite that users can name. It is imported on first use.
    """

    package: str
    rules: tuple[str, ...]
    built_in: Mapping[str, str] = {}
    is_of_tools: bool = False

    def load(self) -> Any:
        return import_module(f"evalledger.domain.suites.{self.package}")


_FAMILIES = [
    Family(
        "migration",
        rules=("migration-v1", "migration-v2", "migration-extractive"),
        built_in={
            "migration-v1": "Free-form migration steps, compared by literal tokens",
            "migration-v2": "Free-form migration steps, compared as atomic actions",
            "migration-extractive": "Migration steps chosen as exact spans of the evidence",
        },
    ),
    Family(
        "structural",
        rules=("structural-action.v1", "structural-action-guard.v1"),
        built_in={
            "structural-action": "Graph updates, held to their claim that a change is needed",
            "structural-action-guard": "Graph updates, under the earlier rule that wants a change",
        },
    ),
    Family("checks", rules=("checks.v1",)),
    Family(
        "imported",
        rules=(
            "inspect.v1",
            "promptfoo.v1",
            "lm-eval.v1",
            "pydantic-evals.v1",
            "deepeval.v1",
            "table.v1",
        ),
        is_of_tools=True,
    ),
    Family("tested", rules=("pytest.v1",)),
    Family(
        "routing",
        rules=("routing.v1",),
        built_in={"routing": "Skill routing, from Skillmux reports that are imported"},
    ),
]

RULES = {rules for family in _FAMILIES for rules in family.rules}
BUILT_IN = {name: about for family in _FAMILIES for name, about in family.built_in.items()}


def built_in_suite(name: str) -> Suite:
    for family in _FAMILIES:
        if name in family.built_in:
            suite: Suite = family.load().built_in(name)
            return suite
    raise InputError(
        "UNKNOWN_SUITE",
        f"there is no suite named {name!r}",
        f"Give the path of a suite file, or one of: {', '.join(BUILT_IN)}.",
    )


def suite_made_for(header: Mapping[str, Any]) -> Suite | None:
    """The first built-in suite that claims datasets with this header."""
    suites = map(built_in_suite, BUILT_IN)
    return next((suite for suite in suites if suite.accepts(header)), None)


def restore_suite(rules: str, name: str, documents: Mapping[str, Document]) -> Suite:
    """The suite that a run recorded, made again from its pinned documents."""
    for family in _FAMILIES:
        if rules in family.rules:
            suite: Suite = family.load().restore(rules, name, documents)
            return suite
    raise UnavailableError(
        "NEWER_FORMAT", f"the rules {rules!r} are unknown to this evalledger", "Upgrade evalledger."
    )


def is_tool_name(rules: str, name: str) -> bool:
    """Whether a run goes by the name of the tool that made it, for want of one of its own."""
    is_a_tools = any(each.is_of_tools and rules in each.rules for each in _FAMILIES)
    return is_a_tools and name == rules.partition(".")[0]
