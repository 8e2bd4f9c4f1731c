"""Settings: flags, then `EVALLEDGER_*`, then the nearest `evalledger.toml`, then defaults."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

import click
from pydantic import Field, ValidationError, field_validator

from evalledger.domain.errors import InputError
from evalledger.domain.events import Retain
from evalledger.domain.model import Model, Name, describe
from evalledger.inputs.text import read_toml

FILE_NAME = "evalledger.toml"
DEFAULT_FOLDER = ".evalledger"
_PREFIX = "EVALLEDGER_"
# They locate files or hold keys, so they apply even where the file is authoritative.
_ALWAYS_FROM_ENVIRONMENT = ("ledger", "home", "signing_key", "trusted_keys")
_NEVER_FROM_FILE = ("home", "signing_key")

Origin = Literal["flag", "environment", "file", "default"]


class Settings(Model, strict=False):
    """Each field is also a variable: `retain` is `EVALLEDGER_RETAIN`."""

    ledger: str | None = None
    home: Path = Field(default_factory=lambda: Path(click.get_app_dir("evalledger")))
    signing_key: str | None = Field(None, repr=False)
    trusted_keys: list[str] = []
    signer: str | None = None
    retain: Retain = "all"
    test_data: bool = False
    provider: Name = "openai-compatible"
    model: Name | None = None
    adapter: Name | None = None
    expect_model: Name | None = None

    @field_validator("trusted_keys", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return re.findall(r"[^\s,]+", value) if isinstance(value, str) else value


class RunOptions(TypedDict, total=False):
    """The settings that one run can override. None leaves a setting as it is."""

    retain: Retain | None
    test_data: bool | None
    provider: str | None
    model: str | None
    adapter: str | None
    expect_model: str | None


@dataclass(frozen=True)
class Config:
    settings: Settings
    origins: Mapping[str, Origin]
    file: Path | None

    def with_flags(self, flags: Mapping[str, Any]) -> "Config":
        given = {name: value for name, value in flags.items() if value is not None}
        origins: dict[str, Origin] = {**self.origins, **dict.fromkeys(given, "flag")}
        return _config({**vars(self.settings), **given}, origins, self.file)

    def source(self, name: str) -> str:
        """Where a setting came from, in words that say what to change."""
        return _source(name, self.origins.get(name, "default"), self.file)


def _source(name: str, origin: Origin, file: Path | None) -> str:
    places = {
        "flag": f"flag --{name.replace('_', '-')}",
        "environment": f"environment {_PREFIX}{name.upper()}",
        "file": f"file {file}",
    }
    return places.get(origin, origin)


def _config(values: dict[str, Any], origins: dict[str, Origin], file: Path | None) -> Config:
    try:
        return Config(Settings.model_validate(values), origins, file)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise InputError(
            "BAD_SETTING",
            f"{describe(error)} (from {_source(name, origins.get(name, 'default'), file)})",
            "`evalledger config show` lists the settings.",
        ) from None


def nearest(name: str) -> Path | None:
    here = Path.cwd()
    return next(
        (folder / name for folder in (here, *here.parents) if (folder / name).exists()), None
    )


def _read_file(file: Path) -> tuple[dict[str, Any], bool]:
    values = read_toml(file)
    options = values.pop("config", {})
    overrides = options.pop("environment_overrides", True) if isinstance(options, dict) else None
    if options or not isinstance(overrides, bool):
        raise InputError(
            "BAD_SETTING", f"{file}: [config] takes only environment_overrides, true or false"
        )
    for name in _NEVER_FROM_FILE:
        if name in values:
            raise InputError(
                "BAD_SETTING", f"{file} cannot set {name}", f"Use {_PREFIX}{name.upper()}."
            )
    if isinstance(ledger := values.get("ledger"), str) and "://" not in ledger:
        values["ledger"] = str(file.parent / Path(ledger).expanduser())
    return values, overrides


def load_config(**flags: Any) -> Config:
    file = nearest(FILE_NAME)
    values, environment_overrides = _read_file(file) if file else ({}, True)
    origins: dict[str, Origin] = dict.fromkeys(values, "file")
    for name in Settings.model_fields if environment_overrides else _ALWAYS_FROM_ENVIRONMENT:
        if value := os.environ.get(_PREFIX + name.upper()):
            values[name], origins[name] = value, "environment"
    for name, flag in flags.items():
        if flag is not None:
            values[name], origins[name] = flag, "flag"
    return _config(values, origins, file)
