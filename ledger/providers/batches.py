"""One line of a batch's results: from OpenAI's Batch API or Anthropic's Message Batches."""

from typing import Any

from evalledger.domain.identity import Api
from evalledger.domain.suites.outputs import member_or_none
from evalledger.providers.dialects import DIALECTS
from evalledger.providers.dialects.base import Json, Reading, text_at
from evalledger.providers.failures import read_failure
from evalledger.providers.replies import read_reply

_API_OF_OBJECT: dict[str, Api] = {"": "chat", "chat.completion": "chat", "response": "responses"}
# Anthropic's results give the type of an error, and not the status that a live call would have.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "permission_error": 403,
    "not_found_error": 404,
    "timeout_error": 504,
}


def reply_in(line: Json) -> Any:
    return member_or_none(line, "response.body") or member_or_none(line, "result.message")


def read_batch_result(line: Json) -> Reading | None:
    """None for a line that is no model's answer, such as a request or an embedding."""
    return _anthropic(line) if "result" in line else _openai(line)


def _openai(line: Json) -> Reading | None:
    status, reply = member_or_none(line, "response.status_code"), reply_in(line)
    if line.get("error"):
        return read_failure(status if type(status) is int and status > 200 else 500, line)
    if type(status) is not int:
        return None
    if status != 200:
        return read_failure(status, reply)
    api = _API_OF_OBJECT.get(text_at(reply, "object"))
    return read_reply(DIALECTS[api], status, reply) if api else None


def _anthropic(line: Json) -> Reading | None:
    match line["result"]:
        case {"type": "succeeded", "message": dict(reply)}:
            return read_reply(DIALECTS["anthropic"], 200, reply)
        case {"type": "errored", "error": reply}:
            return read_failure(_STATUS_OF_TYPE.get(text_at(reply, "error.type"), 500), reply)
        case {"type": "canceled"}:
            return Reading(error="CANCELLED")
        case {"type": "expired"}:
            return Reading(error="TIMEOUT")
    return None
