"""Where a model is asked. Only the host is ever recorded or shown, as the rest may be a secret."""

import base64
import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from evalledger.domain.errors import InputError
from evalledger.domain.identity import Api
from evalledger.providers.dialects import DIALECTS
from evalledger.providers.dialects.base import Dialect

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_HEADER = re.compile(r"[\w-]+", re.ASCII)
_VERSION = re.compile(r"v\d+\w*")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
# A shorter part of a URL is taken to be a word such as `openai`, which an output may well hold.
_SHORTEST_SECRET = 12
_EXAMPLES = {
    "endpoint": "Give the API's base, such as http://localhost:11434/v1.",
    "proxy": "Give one such as http://localhost:3128.",
}


def is_http_url(url: str) -> bool:
    """httpx lets more by, such as a port past 65535, which the system would take for another."""
    try:
        parts = urlsplit(url.strip())
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        return False
    return bool(is_usable) and url.strip().isprintable() and " " not in parts.netloc


def _split(url: str, name: str = "endpoint") -> SplitResult:
    if not is_http_url(url):
        raise InputError("BAD_ENDPOINT", f"the {name} is not an http or https URL", _EXAMPLES[name])
    return urlsplit(url.strip())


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


def read_key(variable: str | None, what: str = "the API key") -> str | None:
    if variable is None:
        return None
    # The name is left out of both messages, as people put the key itself there by mistake.
    key = os.environ.get(variable, "").strip() if _VARIABLE.fullmatch(variable) else ""
    if not key:
        raise InputError(
            "NO_API_KEY",
            f"the variable that should hold {what} is not set",
            "Export it. A flag that ends in -env takes a variable's name, not its value.",
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError("NO_API_KEY", f"{what} has characters that no header has", "Set it anew.")
    return key


def _header_name(name: str) -> str:
    if not _HEADER.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
        hint = "Give --api-key-header a header's name, and --header-env HEADER=VARIABLE."
        raise InputError("BAD_SETTING", "a header has a name that cannot be sent", hint)
    return name.lower()


def read_headers(variables: Mapping[str, str]) -> dict[str, str]:
    """The values of headers, from the variables that hold them."""
    return {
        _header_name(name): str(read_key(variable, f"the header {name}"))
        for name, variable in variables.items()
    }


def _basic_credentials(parts: SplitResult) -> str:
    pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    return "" if pair == ":" else base64.b64encode(pair.encode()).decode()


@dataclass(frozen=True)
class Endpoint:
    """An API, with the key and the further headers that may be sent to it, and the way there."""

    base: str = field(repr=False)
    key: str | None = field(default=None, repr=False)
    api: Api = "chat"
    key_header: str | None = None
    further_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    proxy: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.key and _split(self.base).username:
            raise InputError(
                "BAD_ENDPOINT", "the endpoint holds credentials, and a key is named too", "Use one."
            )
        if self.key_header:
            _header_name(self.key_header)
        if self.proxy:
            _split(self.proxy, "proxy")

    @property
    def host(self) -> str:
        return host_of(self.base)

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.api]

    @property
    def url(self) -> str:
        parts, route = _split(self.base), self.dialect.route
        path = parts.path.rstrip("/").removesuffix(route)
        if self.api == "anthropic" and not any(map(_VERSION.fullmatch, path.split("/"))):
            # Its SDK, and so every gateway's manual, gives the base without the version.
            path += "/v1"
        return parts._replace(path=path + route, fragment="").geturl()

    @property
    def headers(self) -> dict[str, str]:
        headers = dict(self.dialect.headers)
        if self.key:
            name = _header_name(self.key_header or self.dialect.key_header)
            headers[name] = f"Bearer {self.key}" if name == "authorization" else self.key
        elif credentials := _basic_credentials(_split(self.base)):
            headers["authorization"] = f"Basic {credentials}"
        return headers | dict(self.further_headers)

    @property
    def secrets(self) -> list[str]:
        """All that it holds beside its key and that must not be stored or shown."""
        found = []
        for url in filter(None, (self.base, self.proxy)):
            found += [*secrets_in(url), _basic_credentials(_split(url))]
        for value in self.further_headers.values():
            found += [value, value.rpartition(" ")[2]]
        return list(filter(None, found))

    @property
    def exposes_key(self) -> bool:
        """Whether the key would leave this machine unencrypted."""
        hosts = [host_of(url) for url in (self.base, self.proxy) if url]
        is_plain = _split(self.base).scheme == "http"
        return bool(self.key) and is_plain and not all(map(_is_local, hosts))


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
