"""Release files: the terms on which someone relies on the gate."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from evalledger.domain.errors import InputError
from evalledger.domain.model import Count, Model, Number, validated
from evalledger.files.toml import read_toml
from evalledger.projections.gate.baseline import Baseline
from evalledger.projections.replay import Level
from evalledger.workspace.config import IDENTITY_OPTIONS

_HINT = 'A release file has its terms, then a [[suite]] table with a "path" or an "id" for each.'
_MOST_DAYS = 36_500


class SuiteTable(Model):
    """Its other keys are identity options, such as `model`."""

    model_config = ConfigDict(extra="allow")

    path: str | None = None
    id: str | None = None
    datasets: list[str] = []
    baseline: Baseline | None = None

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _names_one_suite(self) -> Self:
        if (self.path is None) == (self.id is None):
            raise ValueError("give either a path or an id")
        if unknown := sorted(self.options.keys() - set(IDENTITY_OPTIONS)):
            raise ValueError(f"{unknown[0]} is not a known key here")
        if self.id and (self.options or self.datasets):
            raise ValueError("an id already fixes the identity, so it takes no other option")
        return self


class ReleaseFile(Model):
    require_level: Level | None = None
    require_source: Literal["live", "target", "responses", "imported"] | None = None
    require_complete: bool = False
    allow_limitations: bool | list[str] = True
    max_age_days: Annotated[Number, Field(ge=0, le=_MOST_DAYS)] | None = None
    max_earlier_failures: Count | None = None
    signers: list[str] = []
    witnesses: list[str] = []
    suite: list[SuiteTable] = Field(min_length=1, max_length=1000)


def read_release(path: Path) -> ReleaseFile:
    document = read_toml(path)
    try:
        return validated(ReleaseFile, document, "BAD_RELEASE", _HINT)
    except InputError as error:
        raise error.at(path) from error
