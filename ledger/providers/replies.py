"""From an HTTP reply to an answer or a stable code. The provider's own words go no further."""

import json
import re
from typing import Any

from evalledger.domain.model import MAX_SAFE_INTEGER, whole_number
from evalledger.domain.redaction import without_folders
from evalledger.domain.suites.outputs import member_or_none
from evalledger.domain.trials import Answer

_BY_STATUS = {
    401: "AUTH_ERROR",
    402: "INSUFFICIENT_CREDIT",
    403: "ACCESS_DENIED",
    404: "MODEL_NOT_FOUND",
    408: "TIMEOUT",
    429: "RATE_LIMITED",
    502: "PROVIDER_UNAVAILABLE",
    503: "PROVIDER_UNAVAILABLE",
    504: "TIMEOUT",
    529: "PROVIDER_UNAVAILABLE",
}
# A redirect is never followed, as it would take the key and the prompt elsewhere.
_BY_CLASS = {3: "CONFIGURATION_ERROR", 4: "INVALID_REQUEST", 5: "PROVIDER_ERROR"}
_BY_ERROR_CODE = {
    "insufficient_quota": "INSUFFICIENT_CREDIT",
    "model_not_found": "MODEL_NOT_FOUND",
    "content_filter": "CONTENT_REFUSED",
    "batch_cancelled": "CANCELLED",
    "batch_expired": "TIMEOUT",
    "request_timeout": "TIMEOUT",
}
_BY_FINISH = {
    "length": "OUTPUT_TRUNCATED",
    "content_filter": "CONTENT_REFUSED",
    "error": "PROVIDER_ERROR",
}
TOKEN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
_ABOUT_FORMAT = re.compile(r"response_format|json_schema|structured output|\bschema\b")
_UNSUPPORTED = re.compile(r"not support|unsupported")


def _failure(status: int, reply: Any) -> str:
    for name in (member_or_none(reply, "error.code"), member_or_none(reply, "error.type")):
        if isinstance(name, str) and name in _BY_ERROR_CODE:
            return _BY_ERROR_CODE[name]
    message = str(
        member_or_none(reply, "error.message") or member_or_none(reply, "error") or ""
    ).lower()
    if status in (400, 422) and _ABOUT_FORMAT.search(message):
        unsupported = _UNSUPPORTED.search(message) and "invalid schema" not in message
        return "STRUCTURED_OUTPUT_UNSUPPORTED" if unsupported else "SCHEMA_REJECTED"
    return _BY_STATUS.get(status) or _BY_CLASS.get(status // 100, "INVALID_RESPONSE")


def _fault(reply: Any) -> str | None:
    """Why a reply with status 200 is still not an answer."""
    choice = member_or_none(reply, "choices.0")
    if member_or_none(reply, "error") or member_or_none(choice, "error"):
        return "PROVIDER_ERROR"
    if member_or_none(choice, "message.refusal"):
        return "CONTENT_REFUSED"
    finish = member_or_none(choice, "finish_reason")
    if finish == "stop" and isinstance(member_or_none(choice, "message.content"), str):
        return None
    return _BY_FINISH.get(str(finish), "INVALID_RESPONSE")


def read_reply(status: int, body: bytes) -> Answer:
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        reply = None
    if status != 200:
        return Answer(error=_failure(status, reply))
    error, model = _fault(reply), member_or_none(reply, "model")
    counts = {name: whole_number(member_or_none(reply, f"usage.{name}")) for name in TOKEN_COUNTS}
    usage = {k: n for k, n in counts.items() if type(n) is int and 0 <= n <= MAX_SAFE_INTEGER >> 20}
    return Answer(
        output=None if error else member_or_none(reply, "choices.0.message.content"),
        error=error,
        model=without_folders(model) if isinstance(model, str) else None,
        usage=usage or None,
    )


def read_batch_result(line: dict[str, Any]) -> Answer | None:
    """A line of a Batch API output or error file. None unless it is about a chat completion."""
    status, body = (member_or_none(line, f"response.{name}") for name in ("status_code", "body"))
    if line.get("error"):
        return Answer(error=_failure(status if type(status) is int and status > 200 else 500, line))
    is_other_api = member_or_none(body, "object") not in (None, "chat.completion")
    if type(status) is not int or (status == 200 and is_other_api):
        return None
    return read_reply(status, json.dumps(body).encode())
