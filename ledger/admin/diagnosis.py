"""The settings in force, with where each came from, and whether this machine can use them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

from evalledger.domain.errors import LedgerError, UnavailableError
from evalledger.domain.model import Model
from evalledger.providers.endpoints import Endpoint, host_of, read_headers, read_key
from evalledger.store.locations import open_recorder
from evalledger.workspace import plugins
from evalledger.workspace.config import PREFIX, Config, Settings
from evalledger.workspace.opened import FilePath, Workspace, load_credentials

_HIDDEN = "(set, not shown)"
_USUAL_VARIABLE = re.compile(r"[A-Z][A-Z_]*\d{0,3}[A-Z_]*")


class Shown(Model):
    """`settings` holds no secret, and of an endpoint only the host."""

    file: str | None
    environment_overrides: bool
    settings: dict[str, Any]
    sources: dict[str, str]


class Probe(Model):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    hint: str | None = None


class Diagnosis(Shown):
    checks: list[Probe]


def _public(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name == "ledger" or name.endswith("endpoint"):
        try:
            return open_recorder(value).location if name == "ledger" else host_of(value)
        except LedgerError:
            return _HIDDEN
    if name.endswith("header_env"):
        return [f"{header}={_public('api_key_env', each)}" for header, each in value.items()]
    if name.endswith("api_key_env"):
        # People put the key itself here by mistake.
        return value if value in os.environ or _USUAL_VARIABLE.fullmatch(value) else _HIDDEN
    return _HIDDEN if name in ("signing_key", "proxy") else value


def show_config(config: Config) -> Shown:
    values = config.settings.model_dump(mode="json") | {"ledger": config.location}
    return Shown(
        file=str(config.file) if config.file else None,
        environment_overrides=config.environment_overrides,
        settings={name: _public(name, value) for name, value in values.items()},
        sources={name: config.source(name) for name in values},
    )


def _attempt(name: str, probe: Callable[[], str]) -> Probe:
    try:
        return Probe(name=name, status="ok", detail=probe())
    except LedgerError as error:
        return Probe(name=name, status="failed", detail=error.message, hint=error.hint)


def _warning(name: str, detail: str, hint: str) -> Probe:
    return Probe(name=name, status="warning", detail=detail, hint=hint)


def _ledger_probes(config: Config, keys: Sequence[str], checkpoint: FilePath | None) -> list[Probe]:
    probes = []

    def opens() -> str:
        credentials = load_credentials(config.settings, keys, checkpoint)
        app = Workspace.open(config.with_flags({"plugins": []}), credentials).app
        try:
            with app.snapshot() as snapshot:
                signing = _attempt(
                    "signing key", lambda: str(credentials.writer_key(snapshot.authority).verifier)
                )
                # A machine that only reads needs none.
                is_held = signing.status == "ok"
                probes.append(signing.model_copy(update={} if is_held else {"status": "warning"}))
                if not snapshot.rollback_checked:
                    detail = "this machine has seen no earlier checkpoint"
                    probes.append(_warning("rollback", detail, "Give one with --checkpoint."))
                return f"{snapshot.checkpoint.origin}, {snapshot.size:,} events, signer trusted"
        finally:
            app.close()

    return [_attempt("ledger", opens), *probes]


def _setting_probes(config: Config) -> Iterator[Probe]:
    settings = config.settings

    def usable(url: str, variable: str | None) -> str:
        endpoint = Endpoint(url, read_key(variable), proxy=settings.proxy)
        return f"{endpoint.host}, {'with a' if endpoint.key else 'with no'} key; not contacted"

    for name, url, variable in [
        ("endpoint", settings.endpoint, settings.api_key_env),
        ("judge", settings.judge_endpoint, settings.judge_api_key_env),
    ]:
        if url:
            yield _attempt(name, partial(usable, url, variable))
        elif variable:
            yield _attempt(f"{name} key", partial(_is_set, variable))
    for variables in filter(None, (settings.header_env, settings.judge_header_env)):
        yield _attempt("headers", partial(_headers, variables))
    if settings.plugins:
        yield _attempt(
            "plug-ins", lambda: ", ".join(plugins.load_checks(settings.plugins).values())
        )
    for variable in sorted(name for name in os.environ if name.startswith(PREFIX)):
        name = variable.removeprefix(PREFIX).lower()
        if name not in Settings.model_fields:
            yield _warning(variable, "it is not a setting", "Check its spelling.")
        elif not config.environment_overrides and config.layers.get(name) in (None, "file"):
            yield _warning(variable, "it is ignored", f"{config.file} is authoritative.")
    if os.name == "posix":
        for path in settings.home.glob("keys/*.key"):
            if path.stat().st_mode & 0o077:
                yield _warning("home", f"others can read {path}", "Set its mode to 600.")


def _headers(variables: dict[str, str]) -> str:
    return ", ".join(read_headers(variables))


def _is_set(variable: str) -> str:
    read_key(variable)
    return "set"


def diagnose(config: Config, keys: Sequence[str], checkpoint: FilePath | None) -> Diagnosis:
    """Contacts no provider, and adds no event. A failure's `result` is the `Diagnosis`."""
    checks = [*_ledger_probes(config, keys, checkpoint), *_setting_probes(config)]
    result = Diagnosis(**vars(show_config(config)), checks=checks)
    if failed := [check for check in checks if check.status == "failed"]:
        raise UnavailableError("NOT_READY", failed[0].detail, failed[0].hint, result=result)
    return result
