"""One small POST to a party that vouches for the ledger: a timestamp authority or a witness."""

from typing import NamedTuple

from evalledger.domain.errors import InputError
from evalledger.workspace.config import Settings

_TIMEOUT_SECONDS = 30
_MAX_REPLY_BYTES = 40_000
URL_HINT = "Check --url. If its certificate is from a private authority, set ca_file."


class NoAnswer(Exception):
    """Its text says why, and never repeats the URL, which can hold credentials."""


class HttpReply(NamedTuple):
    status: int
    body: bytes


def post(
    url: str, body: bytes, media_type: str, settings: Settings, *, below: str = ""
) -> HttpReply:
    """`below` is a path to add to that of `url`."""
    import httpx

    from evalledger.providers.endpoints import is_http_url
    from evalledger.providers.tls import tls_context

    bad_url = InputError("BAD_URL", "that is not an http or https URL", "Check --url.")
    if not is_http_url(url):
        raise bad_url
    reply = bytearray()
    try:
        target = httpx.URL(url.strip())
        if below:
            target = target.copy_with(path=f"{target.path.rstrip('/')}/{below}")
        with httpx.stream(
            "POST",
            target,
            content=body,
            headers={"Content-Type": media_type},
            timeout=_TIMEOUT_SECONDS,
            trust_env=False,
            verify=tls_context(target.scheme, settings.ca_file),
        ) as response:
            for chunk in response.iter_bytes():
                reply += chunk
                if len(reply) > _MAX_REPLY_BYTES:
                    raise NoAnswer(
                        f"HTTP {response.status_code}, with over {_MAX_REPLY_BYTES:,} bytes"
                    )
    except (httpx.InvalidURL, UnicodeError):
        raise bad_url from None
    except httpx.HTTPError as error:
        raise NoAnswer(type(error).__name__) from None
    return HttpReply(response.status_code, bytes(reply))
