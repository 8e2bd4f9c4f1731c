"""Responses in the shapes that other tools write, put into ours."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.suites.outputs import member_or_none
from evalledger.providers.dialects.base import TOKEN_COUNTS
from evalledger.providers.replies import read_batch_result

Placed = tuple[str, Mapping[str, Any]]


def as_responses(placed: Iterable[Placed]) -> Iterator[Placed]:
    """Takes Batch API results, and `task_id` with `completion`."""
    for place, record in placed:
        if "case" not in record and "custom_id" in record:
            record = _from_batch(place, record)
        elif "case" not in record and "task_id" in record:
            output = {"output": record["completion"]} if "completion" in record else {}
            record = {"case": record["task_id"], **output, **record}
        yield place, record


def _from_batch(place: str, line: Mapping[str, Any]) -> dict[str, Any]:
    if (reading := read_batch_result(dict(line))) is None:
        raise InputError(
            "BAD_RESPONSE",
            f"{place}: it has a custom_id, but is not the result of a chat completion",
            "Give the output and error files of a batch for /v1/chat/completions, joined into one.",
        )
    answer, body = reading.answer(), member_or_none(dict(line), "response.body")
    return {
        "case": line["custom_id"],
        "output": answer.output,
        "error": answer.error,
        "model": answer.model,
        "messages": [reading.message] if answer.steps else None,
        # As the file has them, so that a count that is not whole is refused as in any response.
        "usage": {name: member_or_none(body, f"usage.{name}") for name in TOKEN_COUNTS},
    }
