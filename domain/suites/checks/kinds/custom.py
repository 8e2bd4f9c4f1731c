"""Checks whose results come from users' own code."""

from copy import deepcopy
from typing import Any, Literal

from pydantic import Field, JsonValue

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.metrics.intervals import Interval
from evalledger.domain.model import Name, Number
from evalledger.domain.suites.checks import findings
from evalledger.domain.suites.checks.kinds.base import MEAN, PASS_RATE, Check
from evalledger.domain.suites.checks.templates import Fields


class _Custom(Check):
    """`scale` is the least and the most that its scores can be."""

    scale: list[Number] | None = Field(None, min_length=2, max_length=2)

    @property
    def score_scale(self) -> Interval | None:
        return (self.scale[0], self.scale[1]) if self.scale else None

    @property
    def figures(self) -> tuple[str, ...]:
        return (PASS_RATE, MEAN) if self.scale else (PASS_RATE,)

    def check_settings(self) -> None:
        if self.scale and self.scale[0] >= self.scale[1]:
            hint = "Write the least score and then the most, as in scale = [0, 10]."
            raise InputError("BAD_CHECK", "`scale` does not rise", hint)


class Plugin(_Custom):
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


class External(_Custom):
    """A harness gives the result through the recorder. `version` names the harness's rule."""

    kind: Literal["external"]
    version: Name
