"""Turning an SDK's calls into steps, through the event hooks of its HTTP client.

A reply is copied as the SDK reads it, so a stream stays a stream. Outside a trial, and for any
other route than a dialect's, the hooks do nothing.
"""

import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import httpx2

from evalledger.providers.attempts import milliseconds_since
from evalledger.providers.dialects.base import Dialect
from evalledger.providers.replies import parse_body, read_reply, server_sent_events
from evalledger.recording.steps import Steps, current_steps

ClientT = TypeVar("ClientT", httpx2.Client, httpx2.AsyncClient)

_EXTENSION = "evalledger.exchange"
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
# A shorter key is a word that stands in for one, such as `ollama`, which an output may well hold.
_SHORTEST_KEY = 12


class _Exchange:
    def __init__(self, steps: Steps, dialect: Dialect, request: httpx2.Request) -> None:
        self._steps, self._dialect = steps, dialect
        keys = (request.headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS)
        steps.secrets.update([key for key in keys if len(key) >= _SHORTEST_KEY])
        self._call = steps.begin_call(dialect.conversation(parse_body(request.content)))
        self._began = time.perf_counter()

    def end(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        latency_ms = milliseconds_since(self._began)
        is_stream = "text/event-stream" in headers.get("content-type", "")
        reply = self._dialect.assemble(server_sent_events(body)) if is_stream else parse_body(body)
        reading = read_reply(self._dialect, status, reply)
        failed = reading.error is not None
        self._steps.end_call(
            self._call,
            reading._replace(tool_calls=()).message if failed else reading.message,
            failed=failed,
            model=reading.model,
            latency_ms=latency_ms,
            usage=reading.usage,
        )


class _Copying(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Ends the exchange when the reply is closed, with as much of it as was read."""

    def __init__(self, response: httpx2.Response, exchange: _Exchange) -> None:
        self._stream: Any = response.stream
        self._status, self._headers = response.status_code, response.headers
        self._exchange: _Exchange | None = exchange
        self._chunks: list[bytes] = []

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self._chunks.append(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._chunks.append(chunk)
            yield chunk

    def close(self) -> None:
        self._end()
        self._stream.close()

    async def aclose(self) -> None:
        self._end()
        await self._stream.aclose()

    def _end(self) -> None:
        exchange, self._exchange = self._exchange, None
        if exchange is None:
            return
        raw, self._chunks = httpx2.ByteStream(b"".join(self._chunks)), []
        body = bytearray()
        # What passed here may be compressed, and may end anywhere.
        with suppress(httpx2.DecodingError):
            for chunk in httpx2.Response(200, headers=self._headers, stream=raw).iter_bytes():
                body += chunk
        exchange.end(self._status, self._headers, bytes(body))


def with_hooks(client: ClientT, dialects: Sequence[Dialect]) -> ClientT:
    def sending(request: httpx2.Request) -> None:
        if (steps := current_steps()) is None or request.method != "POST":
            return
        for dialect in dialects:
            # A redirected request has the extensions of the first, and goes on with its exchange.
            if request.url.path.endswith(dialect.route) and _EXTENSION not in request.extensions:
                exchange = _Exchange(steps, dialect, request)
                request.extensions = {**request.extensions, _EXTENSION: exchange}

    def received(response: httpx2.Response) -> None:
        exchange = response.request.extensions.get(_EXTENSION)
        if exchange is None or response.has_redirect_location:
            return
        if response.is_closed:
            exchange.end(response.status_code, response.headers, response.content)
        else:
            response.stream = _Copying(response, exchange)

    is_async = isinstance(client, httpx2.AsyncClient)
    client.event_hooks["request"].append(_awaitable(sending) if is_async else sending)
    client.event_hooks["response"].append(_awaitable(received) if is_async else received)
    return client


def _awaitable(hook: Callable[[Any], None]) -> Callable[[Any], Any]:
    async def call(message: Any) -> None:
        hook(message)

    return call
