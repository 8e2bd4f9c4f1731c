"""One attempt at a chat completion. It records nothing, and can be used on its own.

Requests go straight to httpx's transport. That layer follows no redirect, keeps no cookie, logs no
URL, and reads no proxy, netrc or other setting from the environment.
"""

import asyncio
import base64
import time
from pathlib import Path
from typing import NamedTuple, Self

import httpx

from evalledger.domain.documents import format_content
from evalledger.domain.errors import InputError
from evalledger.domain.suites.base import Request
from evalledger.domain.trials import Answer
from evalledger.providers.endpoints import Endpoint
from evalledger.providers.replies import read_reply
from evalledger.providers.tls import tls_context

MAX_REPLY_BYTES = 4 * 2**20


class Attempt(NamedTuple):
    """`retry_after` is how many seconds the provider asked us to wait, if it did."""

    answer: Answer
    retry_after: int | None = None


class ChatClient:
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
        try:
            url = httpx.URL(endpoint.url)
        except (httpx.InvalidURL, ValueError):
            raise InputError("BAD_ENDPOINT", "the endpoint is not a URL", "Correct it.") from None
        self._headers = {"content-type": "application/json", "user-agent": "evalledger"}
        if endpoint.key:
            self._headers["authorization"] = f"Bearer {endpoint.key}"
        elif url.userinfo:
            credentials = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            self._headers["authorization"] = f"Basic {credentials}"
        self._url = url.copy_with(userinfo=b"")
        self._model = model
        self._timeout = timeout
        # One small pool for each call in flight, since httpx's pool slows with its size squared.
        context = tls_context(url.scheme, ca_file)
        self._transports = [httpx.AsyncHTTPTransport(verify=context) for _ in range(concurrency)]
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
        members = {"model": self._model, "messages": request.messages, **request.settings}
        post = httpx.Request(
            "POST", self._url, headers=self._headers, content=format_content(members)
        )
        async with self._slots:
            transport, began = self._idle.pop(), time.perf_counter()
            try:
                async with asyncio.timeout(self._timeout):
                    answer, retry_after = await _exchange(transport, post)
            except TimeoutError:
                answer, retry_after = Answer(error="TIMEOUT"), None
            except httpx.DecodingError:
                answer, retry_after = Answer(error="INVALID_RESPONSE"), None
            except (httpx.TransportError, OSError):
                answer, retry_after = Answer(error="NETWORK_ERROR"), None
            finally:
                self._idle.append(transport)
        latency_ms = round((time.perf_counter() - began) * 1000, 1)
        return Attempt(answer._replace(latency_ms=latency_ms), retry_after)


async def _exchange(transport: httpx.AsyncHTTPTransport, request: httpx.Request) -> Attempt:
    response, body = await transport.handle_async_request(request), bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                if response.status_code == 200:
                    return Attempt(Answer(error="RESPONSE_TOO_LARGE"))
                break
    finally:
        await response.aclose()
    wait = response.headers.get("retry-after", "")[:9]
    answer = read_reply(response.status_code, bytes(body))
    return Attempt(answer, int(wait) if wait.isdecimal() else None)
