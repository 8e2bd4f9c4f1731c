"""Responses in the shapes that other tools write, put into ours."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.model import whole_number
from evalledger.domain.suites.outputs import member_or_none
from evalledger.providers.batches import read_batch_result, reply_in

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
            f"{place}: it has a custom_id, but is not the result of asking a model",
            "Give a batch's results, not its requests. They must be for /v1/chat/completions, "
            "/v1/responses or Anthropic's Messages.",
        )
    answer = reading.answer()
    return {
        "case": line["custom_id"],
        "output": answer.output,
        "error": answer.error,
        "model": answer.model,
        "messages": [reading.message] if answer.steps else None,
        "usage": (answer.usage or {}) | _faulty_counts(reply_in(dict(line))),
    }


def _faulty_counts(reply: Any) -> dict[str, Any]:
    """As the file has them, so that they are refused as in any response."""
    usage = member_or_none(reply, "usage")
    return {
        name: count
        for name, count in (usage.items() if isinstance(usage, dict) else ())
        if str(name).endswith("tokens") and count is not None
        if (whole := whole_number(count)) is None or whole < 0
    }
