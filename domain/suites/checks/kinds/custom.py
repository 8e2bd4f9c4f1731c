"""Checks whose results come from users' own code."""

from copy import deepcopy
from typing import Any, Literal

from pydantic import JsonValue

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.model import Name
from evalledger.domain.suites.checks import findings
from evalledger.domain.suites.checks.kinds.base import Check
from evalledger.domain.suites.checks.templates import Fields


class Plugin(Check):
    """`version` names the installed distribution. It is filled in when the suite is loaded."""

    kind: Literal["plugin"]
    plugin: Name
    version: Name | None = None
    options: dict[str, JsonValue] = {}

    @property
    def function(self) -> findings.CheckFunction | None:
        return findings.LOADED.get((self.plugin, self.version))

    def expectation(self, case: Fields) -> Any:
        return case

    def apply(self, value: Any, expectation: Any) -> Result:
        assert self.function is not None
        try:
            found = self.function(*deepcopy((value, expectation, self.options)))
        except Exception as error:
            raise InputError(
                "PLUGIN_FAILED",
                f"the plug-in {self.plugin} raised {type(error).__name__}",
                "--verbose shows where.",
            ) from error
        return findings.result_of(self.name, found)


class External(Check):
    """A harness gives the result through the recorder. `version` names the harness's rule."""

    kind: Literal["external"]
    version: Name
