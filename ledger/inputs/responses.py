"""Answers that were gathered elsewhere: `case`, then `output` or `error`, on each line."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from os import PathLike
from typing import Annotated, Any

from pydantic import Field, field_validator

from evalledger.domain.documents import format_content, parse_content
from evalledger.domain.errors import InputError, some_of
from evalledger.domain.identity import Runtime
from evalledger.domain.model import MAX_SAFE_INTEGER, Count, Model, Name, validated
from evalledger.domain.pins import case_id
from evalledger.domain.suites.base import ERROR_CODES, Answer
from evalledger.files.records import Records, read_records

_SHAPE = (
    'A response looks like {"case": "ID", "output": ...} or {"case": "ID", "error": "CODE"}. '
    "In a table, those are the names of the columns."
)
_MOST_IDS_COMPARED = 5000
_COUNTER = re.compile(r"[A-Za-z_]{1,40}")


class _Response(Model, extra="ignore"):
    output: Any = None
    error: Name | None = None
    provider: Name | None = None
    model: Name | None = None
    latency_ms: Annotated[float, Field(ge=0, le=MAX_SAFE_INTEGER)] | None = None
    usage: dict[str, Count] | None = None

    @field_validator("usage", mode="before")
    @classmethod
    def _counts_only(cls, usage: Any) -> Any:
        """Its names enter an event, and providers add details to it that are not counts."""
        if not isinstance(usage, dict):
            return usage
        return {k: n for k, n in usage.items() if type(n) is int and _COUNTER.fullmatch(str(k))}


def _as_stored(output: Any) -> Any:
    """What is judged must be what replay will read: from Python, a tuple comes back as a list."""
    try:
        if type(output) is str and output.isascii():
            return output
        return parse_content(format_content(output))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError("BAD_RESPONSE", f"the output is not a JSON value: {error}") from error


def parse_answer(record: Mapping[str, Any], runtime: Runtime) -> Answer:
    """Names that the record does not state are taken to be the expected ones."""
    response = validated(_Response, dict(record), "BAD_RESPONSE", _SHAPE)
    if response.error is None and "output" not in record:
        raise InputError("BAD_RESPONSE", "it has neither an output nor an error", _SHAPE)
    if response.error is not None and response.output is not None:
        raise InputError("BAD_RESPONSE", "it has both an output and an error", _SHAPE)
    if response.error is not None and response.error not in ERROR_CODES:
        # The value is left out, as it may be a provider's own error text.
        hint = f"Use one of: {', '.join(sorted(ERROR_CODES))}."
        raise InputError("BAD_RESPONSE", "its error is not a known code", hint)
    return Answer(
        _as_stored(response.output),
        response.error,
        response.provider or runtime.provider,
        response.model or runtime.expected_model or runtime.model,
        response.latency_ms,
        response.usage,
    )


def read_responses(
    records: Records, live_cases: Collection[str], runtime: Runtime, *, whole: bool
) -> dict[str, Answer]:
    """The answers by case. With `whole`, every live case must have one."""
    answers: dict[str, Answer] = {}
    for place, record in read_records(records):
        try:
            if "case" not in record:
                raise InputError("BAD_RESPONSE", "it names no case", _SHAPE)
            case = case_id(record["case"])
            if case not in live_cases:
                raise _unknown_case(case, live_cases)
            if case in answers:
                raise InputError(
                    "DUPLICATE_CASE", f"{case!r} is answered twice", "Keep one answer."
                )
            answers[case] = parse_answer(record, runtime)
        except InputError as error:
            raise error.at(place) from error
    missing = [case for case in live_cases if case not in answers]
    if not answers or (whole and missing):
        raise InputError(
            "MISSING_CASE",
            f"no answer for {some_of(missing, 5)}",
            "Add a line for each, with an error code if the call failed. "
            "A subset can be run with --diagnostic, and gets no verdict.",
        ).at(records if isinstance(records, str | PathLike) else "the responses")
    return answers


def _unknown_case(case: str, live_cases: Collection[str]) -> InputError:
    close = get_close_matches(case, live_cases, 1) if len(live_cases) <= _MOST_IDS_COMPARED else []
    return InputError(
        "UNKNOWN_CASE",
        f"{case!r} is not a case that this dataset puts to the model",
        f"Did you mean {close[0]!r}?" if close else "Remove the line, or check --dataset.",
    )
