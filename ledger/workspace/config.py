"""Settings: flags, then `EVALLEDGER_*`, then the nearest `evalledger.toml`, then defaults."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import click
from pydantic import BeforeValidator, Field, StringConstraints, TypeAdapter, ValidationError

from evalledger.domain.errors import InputError
from evalledger.domain.events import Retain, Source
from evalledger.domain.identity import Api
from evalledger.domain.model import MAX_SAFE_INTEGER, Model, Name, describe
from evalledger.files.toml import read_toml

FILE_NAME = "evalledger.toml"
DEFAULT_FOLDER = ".evalledger"
PREFIX = "EVALLEDGER_"
# They locate files or hold keys, so they apply even where the file is authoritative.
_ALWAYS_FROM_ENVIRONMENT = ("ledger", "home", "signing_key", "trusted_keys", "ca_file")
_NEVER_FROM_FILE = ("home", "signing_key")
_CREDENTIALS = ("api_key_env", "api_key_header", "header_env")
MODEL_ACCESS = ("endpoint", *_CREDENTIALS)
JUDGE_ACCESS = tuple(f"judge_{name}" for name in MODEL_ACCESS)
_CALLING = ("concurrency", "timeout", "retries", "max_wait")
ONLY_LIVE = ("temperature", "max_tokens", "seed")
#: The sources whose answers the run itself asks for.
ASKED: tuple[Source, ...] = ("live", "target")
_NAMING = ("provider", "model", "adapter", "expect_model")

_ASKING = ("endpoint", "api", "target", "repeat", "retries")
IDENTITY_OPTIONS = (*_NAMING, *ONLY_LIVE, *_ASKING, "subject", "artifacts")

Layer = Literal["flag", "environment", "file", "default"]


def _as_pairs(value: Any) -> Any:
    """Flags give a list of NAME=VALUE, and a variable the same with commas between."""
    if isinstance(value, Mapping):
        return {
            name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in value.items()
        }
    if not isinstance(value, Iterable):
        raise ValueError("should be a table, or a list of NAME=VALUE")
    pairs: dict[str, str] = {}
    for each in value.split(",") if isinstance(value, str) else value:
        name, is_pair, given = (part.strip() for part in str(each).partition("="))
        if not (is_pair and given):
            raise ValueError("should be NAME=VALUE, with a value that is not empty")
        if pairs.setdefault(name, given) != given:
            raise ValueError("gives one name two values")
    return pairs


Pairs = Annotated[
    dict[
        Annotated[str, StringConstraints(pattern=r"^[A-Za-z][\w-]{0,63}$")],
        Annotated[str, StringConstraints(min_length=1, max_length=4096)],
    ],
    BeforeValidator(_as_pairs),
    Field(max_length=32),
]
# The names are checked later, by code that does not print one: a value may be in its place.
Headers = Annotated[dict[str, str], BeforeValidator(_as_pairs)]
Words = Annotated[
    list[str],
    BeforeValidator(lambda text: re.findall(r"[^\s,]+", text) if isinstance(text, str) else text),
]


class Settings(Model, strict=False):
    """Each field is also a variable: `retain` is `EVALLEDGER_RETAIN`."""

    ledger: str | None = Field(None, repr=False)
    home: Path = Field(default_factory=lambda: Path(click.get_app_dir("evalledger")))
    signing_key: str | None = Field(None, repr=False)
    trusted_keys: Words = []
    signer: str | None = None
    retain: Retain = "all"
    test_data: bool = False
    provider: Name = "openai-compatible"
    model: Name | None = None
    adapter: Name | None = None
    expect_model: Name | None = None
    endpoint: str | None = Field(None, repr=False)
    api: Api = "chat"
    api_key_env: str | None = Field(None, repr=False)
    api_key_header: str | None = Field(None, repr=False)
    header_env: Headers = Field({}, repr=False)
    target: str | Callable[..., Any] | None = None
    judge_endpoint: str | None = Field(None, repr=False)
    judge_api_key_env: str | None = Field(None, repr=False)
    judge_api_key_header: str | None = Field(None, repr=False)
    judge_header_env: Headers = Field({}, repr=False)
    proxy: str | None = Field(None, repr=False)
    ca_file: Path | None = None
    concurrency: int = Field(8, ge=1, le=512)
    timeout: float = Field(120, gt=0, le=86_400)
    retries: int = Field(0, ge=0, le=20)
    max_wait: float = Field(120, ge=0, le=86_400)
    repeat: int = Field(1, ge=1, le=1000)
    temperature: float | None = Field(None, ge=0, le=100)
    max_tokens: int | None = Field(None, ge=1, le=MAX_SAFE_INTEGER)
    seed: int | None = Field(None, ge=-MAX_SAFE_INTEGER, le=MAX_SAFE_INTEGER)
    plugins: Words = []
    subject: Pairs = {}
    artifacts: Pairs = {}
    tags: Pairs = {}

    @property
    def asked(self) -> Source | None:
        """The source of a run under these settings, unless it is given its answers."""
        return "target" if self.target else "live" if self.endpoint else None


class JudgeOptions(TypedDict, total=False):
    """The settings with which a judge is called."""

    judge_endpoint: str | None
    judge_api_key_env: str | None
    judge_api_key_header: str | None
    judge_header_env: Mapping[str, str] | Sequence[str] | None
    proxy: str | None
    max_wait: float | None
    concurrency: int | None
    timeout: float | None
    retries: int | None


class RunOptions(JudgeOptions, total=False):
    """The settings that one run can override. None leaves a setting as it is."""

    retain: Retain | None
    test_data: bool | None
    provider: str | None
    model: str | None
    adapter: str | None
    expect_model: str | None
    endpoint: str | None
    api: Api | None
    api_key_env: str | None
    api_key_header: str | None
    header_env: Mapping[str, str] | Sequence[str] | None
    target: str | Callable[..., Any] | None
    repeat: int | None
    temperature: float | None
    max_tokens: int | None
    seed: int | None
    subject: Mapping[str, str] | None
    artifacts: Mapping[str, str | os.PathLike[str]] | None
    tags: Mapping[str, str] | None


@dataclass(frozen=True)
class Config:
    settings: Settings
    layers: Mapping[str, Layer]
    file: Path | None
    environment_overrides: bool = True

    @property
    def location(self) -> str:
        return self.settings.ledger or str(nearest(DEFAULT_FOLDER) or DEFAULT_FOLDER)

    @property
    def stated_repeats(self) -> int:
        """For a run that is not live. `repeat` in a file or variable is about live runs only."""
        return self.settings.repeat if self.layers.get("repeat") == "flag" else 1

    def with_flags(self, flags: Mapping[str, Any]) -> "Config":
        layers = dict(self.layers)
        values = {name: getattr(self.settings, name) for name in layers}
        _override(values, layers, flags, "flag")
        return replace(self, settings=_settings(values, layers, self.file), layers=layers)

    def for_record(self, source: Source, *, has_judge: bool) -> dict[str, Any]:
        """The settings that bear on a run, with the `sources` of those that are not defaults."""
        shown, private = ["retain", "test_data"], []
        if source in (*ASKED, "responses"):
            shown += [*_NAMING, *(_CALLING if has_judge or source in ASKED else ())]
        if source in ASKED:
            shown += ["repeat", *ONLY_LIVE]
        if source == "live":
            shown += ["api"]
            private += [*MODEL_ACCESS, "proxy"]
        if has_judge:
            private += [*JUDGE_ACCESS[1:], "proxy"]
        from evalledger.domain.redaction import without_folders

        values = {name: getattr(self.settings, name) for name in shown}
        sources = {name: self.layers[name] for name in shown + private if name in self.layers}
        return {
            **{k: without_folders(v) if isinstance(v, str) else v for k, v in values.items()},
            "sources": sources,
        }

    def source(self, name: str) -> str:
        """Where a setting came from, in words that say what to change."""
        return _source(name, self.layers.get(name, "default"), self.file)


def _source(name: str, layer: Layer, file: Path | None) -> str:
    places = {
        "flag": f"flag --{name.replace('_', '-')}",
        "environment": f"environment {PREFIX}{name.upper()}",
        "file": f"file {file}",
    }
    return places.get(layer, layer)


def _override(
    values: dict[str, Any], layers: dict[str, Layer], offered: Mapping[str, Any], layer: Layer
) -> None:
    given = {name: value for name, value in offered.items() if value not in (None, ())}
    if "endpoint" in given and "target" in given:
        raise InputError("BAD_USAGE", "both an endpoint and a target are named", "Give one.")
    if "endpoint" in given and "target" in layers:
        del values["target"], layers["target"]
    for endpoint, *credentials in (MODEL_ACCESS, JUDGE_ACCESS):
        # A key that was named for one server must not follow an override to another.
        old, new = values.get(endpoint), given.get(endpoint)
        for name in credentials if old and new and _server(old) != _server(new) else ():
            if layers.get(name, layer) != layer:
                del values[name], layers[name]
    values |= given
    layers |= dict.fromkeys(given, layer)


def _server(url: object) -> list[str]:
    return str(url).lower().split("/")[:3]


@cache
def _validator(name: str) -> TypeAdapter[dict[str, Any]]:
    """One for each setting that is given, since one for them all would slow every command."""
    value: Any = Settings.model_fields[name].rebuild_annotation()
    return TypeAdapter(dict[str, value])


def _settings(values: dict[str, Any], layers: dict[str, Layer], file: Path | None) -> Settings:
    def refusal(name: str, problem: str) -> InputError:
        source = _source(name, layers[name], file)
        hint = "`evalledger config show` lists the settings."
        return InputError("BAD_SETTING", f"{problem} (from {source})", hint)

    checked: dict[str, Any] = {}
    for name, value in values.items():
        if name not in Settings.model_fields:
            raise refusal(name, f"{name}: is not a known key here")
        try:
            checked |= _validator(name).validate_python({name: value})
        except ValidationError as error:
            raise refusal(name, describe(error)) from None
    return Settings.model_construct(**checked)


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
                "BAD_SETTING", f"{file} cannot set {name}", f"Use {PREFIX}{name.upper()}."
            )
    if isinstance(artifacts := values.get("artifacts"), dict):
        values["artifacts"] = {name: file.parent / str(path) for name, path in artifacts.items()}
    for name in ("ledger", "ca_file"):
        if isinstance(path := values.get(name), str) and "://" not in path:
            values[name] = str(file.parent / Path(path).expanduser())
    return values, overrides


def load_config(**flags: Any) -> Config:
    file = nearest(FILE_NAME)
    values, environment_overrides = _read_file(file) if file else ({}, True)
    layers: dict[str, Layer] = dict.fromkeys(values, "file")
    names = Settings.model_fields if environment_overrides else _ALWAYS_FROM_ENVIRONMENT
    variables = {name: os.environ.get(PREFIX + name.upper()) or None for name in names}
    _override(values, layers, variables, "environment")
    _override(values, layers, flags, "flag")
    return Config(_settings(values, layers, file), layers, file, environment_overrides)
