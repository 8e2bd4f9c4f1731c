"""Where a model is asked. Only the host is ever recorded or shown, as the rest may be a secret."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from evalledger.domain.errors import InputError

_ROUTE = "/chat/completions"
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# A shorter part of a URL is taken to be a word such as `openai`, which an output may well hold.
_SHORTEST_SECRET = 12


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        is_usable = False
    if not is_usable or not url.strip().isprintable() or " " in parts.netloc:
        raise InputError(
            "BAD_ENDPOINT",
            "the endpoint is not an http or https URL",
            "Give the API's base, such as http://localhost:11434/v1.",
        )
    return parts


def host_of(url: str) -> str:
    """Without the port, which changes between two starts of one local server."""
    return str(_split(url).hostname)


def is_sensitive(url: str) -> bool:
    """Whether a part of the URL could be a credential."""
    return bool(_split(url).username or secrets_in(url))


def secrets_in(url: str) -> list[str]:
    parts = _split(url)
    named = [value for name, value in parse_qsl(parts.query) if name != "api-version"]
    pieces = [parts.username or "", *parts.path.split("/"), parts.fragment]
    found = [parts.password or "", *named, *(p for p in pieces if len(p) >= _SHORTEST_SECRET)]
    if parts.query and "=" not in parts.query:
        found.append(parts.query)
    return [spelling for each in found if each for spelling in (each, unquote(each))]


def read_key(variable: str | None) -> str | None:
    if variable is None:
        return None
    # The name is left out of both messages, as people put the key itself there by mistake.
    key = os.environ.get(variable, "").strip() if _VARIABLE.fullmatch(variable) else ""
    if not key:
        raise InputError(
            "NO_API_KEY",
            "the variable that should hold the API key is not set",
            "Export it. --api-key-env and --judge-api-key-env take a variable's name, not a key.",
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError("NO_API_KEY", "the API key has characters that no key has", "Set it anew.")
    return key


@dataclass(frozen=True)
class Endpoint:
    """An OpenAI-compatible API, with the one key that may be sent to it."""

    base: str = field(repr=False)
    key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.key and _split(self.base).username:
            raise InputError(
                "BAD_ENDPOINT", "the endpoint holds credentials, and a key is named too", "Use one."
            )

    @property
    def host(self) -> str:
        return host_of(self.base)

    @property
    def url(self) -> str:
        parts = _split(self.base)
        path = parts.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE
        return parts._replace(path=path, fragment="").geturl()

    @property
    def exposes_key(self) -> bool:
        """Whether the key would leave this machine unencrypted."""
        try:
            is_local = ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            is_local = self.host == "localhost"
        return bool(self.key) and not is_local and _split(self.base).scheme == "http"
