"""Reading an HTTP reply, whether it came to us or to an SDK."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from evalledger.domain.documents import check_depth
from evalledger.domain.redaction import without_folders
from evalledger.providers.dialects.base import Dialect, Reading, text_at
from evalledger.providers.failures import error_in, read_failure

_END_OF_EVENT = re.compile(rb"\r\n\r\n|\n\n|\r\r")


def _finite(literal: str) -> float | None:
    return number if math.isfinite(number := float(literal)) else None


def parse_body(body: bytes) -> Any:
    """A JSON value that can be stored, or else None."""
    try:
        check_depth(value := json.loads(body, parse_float=_finite, parse_constant=_finite))
    except (ValueError, RecursionError):
        return None
    return value


def server_sent_events(body: bytes) -> Iterator[Any]:
    for event in _END_OF_EVENT.split(body):
        lines = (line[5:] for line in event.splitlines() if line.startswith(b"data:"))
        if (data := parse_body(b"\n".join(lines))) is not None:
            yield data


def read_reply(dialect: Dialect, status: int, reply: Any) -> Reading:
    if status != 200:
        return read_failure(status, reply)
    reading = dialect.read(reply)
    if error_in(reply):
        reading = read_failure(status, reply)._replace(usage=reading.usage)
    elif reading.error is None and not all(call["function"]["name"] for call in reading.tool_calls):
        reading = reading._replace(error="OUTPUT_MALFORMED")
    return reading._replace(model=without_folders(text_at(reply, "model")) or None)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """How many seconds the provider asks us to wait: a number of them or of ms, or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if (seconds := _finite(headers.get(name, ""))) is not None:
                return max(0, seconds / per_second)
    with suppress(ValueError, OverflowError):
        then = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0, (then.replace(tzinfo=then.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return None
