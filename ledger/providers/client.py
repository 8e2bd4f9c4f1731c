"""One attempt at an answer from an endpoint. It records nothing, and can be used on its own.

Requests go straight to httpx's transport. That layer follows no redirect, keeps no cookie, logs no
URL, and reads no proxy, netrc or other setting from the environment.
"""

import asyncio
import re
import time
from pathlib import Path
from typing import Self

import httpx

from evalledger.domain.documents import format_content
from evalledger.domain.errors import InputError
from evalledger.domain.suites.base import Request
from evalledger.providers.attempts import Attempt, milliseconds_since
from evalledger.providers.dialects.base import Json, Reading
from evalledger.providers.endpoints import Endpoint
from evalledger.providers.replies import parse_body, read_reply, retry_after
from evalledger.providers.tls import tls_context

MAX_REPLY_BYTES = 4 * 2**20
_OF_THE_CASE = ("messages", "input", "system")
_ABOUT_LENGTH = re.compile(r"context[ _](length|window|size|limit)|too long|input tokens", re.I)
_REFUSING = re.compile(
    r"not (support|permit|allow|valid)|unsupported|unknown|unrecogni|deprecated|invalid|must be|>",
    re.I,
)


class Client:
    """`timeout` bounds a whole attempt, from when it gets one of the `concurrency` connections."""

    def __init__(
        self,
        endpoint: Endpoint,
        model: str,
        *,
        concurrency: int = 8,
        timeout: float = 120,
        ca_file: Path | None = None,
    ) -> None:
        self._url = _url(endpoint.url, "endpoint").copy_with(userinfo=b"")
        self._headers = {"content-type": "application/json", "user-agent": "evalledger"}
        self._headers |= endpoint.headers
        self._dialect = endpoint.dialect
        self._model = model
        self._timeout = timeout
        context, proxy = tls_context(self._url.scheme, ca_file), None
        if endpoint.proxy:
            url = _url(endpoint.proxy, "proxy")
            trust = tls_context("https", ca_file) if url.scheme == "https" else None
            proxy = httpx.Proxy(url, ssl_context=trust)
        # One small pool for each call in flight, since httpx's pool slows with its size squared.
        self._transports = [
            httpx.AsyncHTTPTransport(verify=context, proxy=proxy) for _ in range(concurrency)
        ]
        self._idle = list(self._transports)
        self._slots = asyncio.Semaphore(concurrency)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        for transport in self._transports:
            await transport.aclose()

    async def ask(self, request: Request) -> Attempt:
        """A failure is an answer with an error code, and raises nothing."""
        body = {"model": self._model, **self._dialect.body(request)}
        post = httpx.Request("POST", self._url, headers=self._headers, content=format_content(body))
        async with self._slots:
            transport, began, wait = self._idle.pop(), time.perf_counter(), None
            try:
                async with asyncio.timeout(self._timeout):
                    reading, wait = await self._exchange(transport, post)
            except TimeoutError:
                reading = Reading(error="TIMEOUT")
            except httpx.DecodingError:
                reading = Reading(error="INVALID_RESPONSE")
            except httpx.ProxyError as error:
                is_refused = str(error).startswith(("403", "407"))
                code = "CONFIGURATION_ERROR" if is_refused else "NETWORK_ERROR"
                reading = Reading(error=code, complaint=f"the proxy answered {error}")
            except (httpx.TransportError, OSError) as error:
                # The text of a protocol error can quote a header.
                said = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
                reading = Reading(error="NETWORK_ERROR", complaint=said)
            finally:
                self._idle.append(transport)
        answer = reading.answer(milliseconds_since(began))
        return Attempt(answer, wait, reading.complaint, _refused_setting(reading, body))

    async def _exchange(
        self, transport: httpx.AsyncHTTPTransport, request: httpx.Request
    ) -> tuple[Reading, float | None]:
        response, body = await transport.handle_async_request(request), bytearray()
        try:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    if response.status_code == 200:
                        return Reading(error="RESPONSE_TOO_LARGE"), None
                    break
        finally:
            await response.aclose()
        reading = read_reply(self._dialect, response.status_code, parse_body(bytes(body)))
        return reading, retry_after(response.headers) if reading.error else None


def _url(text: str, name: str) -> httpx.URL:
    try:
        # Some faults in a host's name show only once a request is made for it.
        return httpx.Request("POST", text.strip()).url
    except (httpx.InvalidURL, ValueError):
        raise InputError("BAD_ENDPOINT", f"the {name} is not a URL", "Correct it.") from None


def _refused_setting(reading: Reading, body: Json) -> str | None:
    """A prompt that is too long is often blamed on the token limit, but is one case's trouble."""
    if reading.error != "INVALID_REQUEST" or _ABOUT_LENGTH.search(reading.complaint):
        return None
    settings = [name for name in body if name not in _OF_THE_CASE]
    if reading.setting:
        blamed = re.split(r"[.\[]", reading.setting)[0]
        return blamed if blamed in settings else None
    if not _REFUSING.search(reading.complaint):
        return None
    words = set(re.findall(r"\w+", reading.complaint.lower())) - {"model", "text"}
    return next((name for name in settings if name in words), None)
