"""Answers that were gathered elsewhere: `case`, then `output` or `error`, on each line."""

import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from itertools import chain
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from evalledger.cores import ahead
from evalledger.domain.documents import format_content, parse_content
from evalledger.domain.entries import check_content_size
from evalledger.domain.errors import InputError, some_of
from evalledger.domain.events import Result
from evalledger.domain.identity import Runtime
from evalledger.domain.model import MAX_SAFE_INTEGER, Count, Model, Name, validated, whole_number
from evalledger.domain.paging import in_pages
from evalledger.domain.pins import case_id
from evalledger.domain.suites.base import Suite
from evalledger.domain.transcripts import last_reply, steps_of
from evalledger.domain.trials import ERROR_CODES, Answer
from evalledger.files.records import Records, read_records
from evalledger.inputs.answers import Answers, Attempts, Packed, pack
from evalledger.inputs.published import as_responses
from evalledger.wording import case_name

_SHAPE = (
    'A response looks like {"case": "ID", "output": ...} or {"case": "ID", "error": "CODE"}. '
    "In a table, those are the names of the columns."
)
_MOST_IDS_COMPARED = 5000
_SURELY_STORABLE = 2**20
_RESPONSES_PER_PAGE = 1024
# Parsing so many bytes is about as much work as judging one trial.
_BYTES_LIKE_A_TRIAL = 250
_COUNTER = re.compile(r"[A-Za-z_]{1,40}")

# A record's place, its case, its repeat if it states one, and its attempts.
Parsed = tuple[str, str, str | None, Packed]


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
        """Its names enter an event. Providers add details that are not numbers, which stay out."""
        if not isinstance(usage, dict):
            return usage
        counts = {}
        for name, count in usage.items():
            is_token_count = str(name).endswith("tokens") and not isinstance(count, dict | None)
            if not is_token_count and (isinstance(count, bool) or not isinstance(count, Real)):
                continue
            if not _COUNTER.fullmatch(str(name)):
                raise ValueError("the name of a count is at most 40 letters and underscores")
            counts[name] = whole_number(count)
            if counts[name] is None:
                raise ValueError(f"{name} is not a whole number; correct it, or leave it out")
        return counts or None


def as_stored(output: Any) -> Any:
    """What is judged must be what replay will read: from Python, a tuple comes back as a list."""
    try:
        if type(output) is str and output.isascii() and len(output) < _SURELY_STORABLE:
            return output
        check_content_size(content := format_content(output))
        return parse_content(content)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError("BAD_RESPONSE", f"the output is not a JSON value: {error}") from error


def parse_answer(record: Mapping[str, Any], runtime: Runtime) -> Answer:
    """Names that the record does not state are taken to be the expected ones."""
    response = validated(_Response, dict(record), "BAD_RESPONSE", _SHAPE)
    output, messages = response.output, record.get("messages")
    steps = steps_of(as_stored(messages)) if messages else ()
    if response.error is None and "output" not in record:
        if not steps:
            raise InputError("BAD_RESPONSE", "it has neither an output nor an error", _SHAPE)
        output = last_reply(steps)
    if response.error is not None and response.output is not None:
        raise InputError("BAD_RESPONSE", "it has both an output and an error", _SHAPE)
    if response.error is not None and response.error not in ERROR_CODES:
        # The value is left out, as it may be a provider's own error text.
        hint = f"Use one of: {', '.join(sorted(ERROR_CODES))}."
        raise InputError("BAD_RESPONSE", "its error is not a known code", hint)
    return Answer(
        as_stored(output),
        response.error,
        response.provider or runtime.provider,
        response.model or runtime.expected_model or runtime.model,
        response.latency_ms,
        response.usage,
        steps,
    )


def _given(record: Mapping[str, Any], wanted: Sequence[str]) -> dict[str, Result]:
    from evalledger.domain.suites.checks.findings import result_of

    checks = record.get("checks") or {}
    if not isinstance(checks, Mapping) or checks.keys() != set(wanted):
        names = ", ".join(wanted) or "none"
        raise InputError("BAD_FINDING", f"`checks` must have exactly these: {names}")
    return {name: result_of(name, found) for name, found in checks.items()}


def parse_attempts(record: Mapping[str, Any], runtime: Runtime, suite: Suite) -> Attempts:
    answer = parse_answer(record, runtime)
    if suite.external_checks:
        wanted = suite.external_checks if answer.error is None else ()
        answer = answer._replace(given=_given(record, wanted))
    if not isinstance(failed := record.get("failed_attempts") or (), list | tuple):
        raise InputError("BAD_RESPONSE", "failed_attempts is not a list of error codes", _SHAPE)
    if not failed:
        return [answer]
    return [*(parse_answer({"error": code}, runtime) for code in failed), answer]


def _repeat_of(stated: str, repeats: int) -> int:
    if not (stated.isascii() and stated.isdecimal() and int(stated[:9]) < repeats):
        raise InputError(
            "BAD_RESPONSE",
            f"its repeat is not a number from 0 to {repeats - 1}",
            "Under --repeat, each line says which repeat it is, counting from 0.",
        )
    return int(stated)


def _parsed(records: Records, runtime: Runtime, suite: Suite) -> Iterator[Parsed]:
    for place, record in as_responses(read_records(records)):
        try:
            if "case" not in record:
                raise InputError("BAD_RESPONSE", "it names no case", _SHAPE)
            case, attempts = case_id(record["case"]), parse_attempts(record, runtime, suite)
        except InputError as error:
            raise error.at(place) from error
        repeat = str(record["repeat"]).strip() if "repeat" in record else None
        yield place, case, repeat, pack(attempts)


def _size(parsed: Parsed) -> int:
    return len(parsed[-1])


@contextmanager
def parsing(records: Records, runtime: Runtime, suite: Suite) -> Iterator[Iterator[Parsed]]:
    """A second core may parse a large file while this one does something else."""
    size = 0
    if isinstance(records, str | PathLike):
        with suppress(OSError, ValueError):  # Reading it names the fault.
            size = Path(records).stat().st_size
    pages = in_pages(_parsed(records, runtime, suite), _size, _RESPONSES_PER_PAGE)
    with ahead(pages, size // _BYTES_LIKE_A_TRIAL) as parsed:
        yield chain.from_iterable(parsed)


def gather_answers(parsed: Iterable[Parsed], live_cases: Collection[str], repeats: int) -> Answers:
    """The attempts by case and repeat. If no line of a case names a repeat, they count in order."""
    answers = Answers()
    unnumbered: Counter[str] = Counter()
    for place, case, stated, attempts in parsed:
        try:
            repeat = 0
            if case not in live_cases:
                raise _unknown_case(case, live_cases)
            if repeats > 1 and stated is not None:
                repeat = _repeat_of(stated, repeats)
            elif repeats > 1:
                repeat, unnumbered[case] = min(unnumbered[case], repeats - 1), unnumbered[case] + 1
            if (case, repeat) in answers:
                raise InputError(
                    "DUPLICATE_CASE",
                    f"{case_name(case, repeat)!r} is answered twice",
                    "Keep one answer, or say with --repeat how many each case has.",
                )
            answers.add((case, repeat), attempts)
        except InputError as error:
            raise error.at(place) from error
    return answers


def require_answers(
    records: Records, answers: Container[tuple[str, int]], wanted: Iterable[tuple[str, int]]
) -> None:
    if missing := [case_name(*key) for key in wanted if key not in answers]:
        raise InputError(
            "MISSING_CASE",
            f"no answer for {some_of(missing, 5)}",
            "Add a line for each, with an error code if the call failed. "
            "A subset can be run with --diagnostic, and gets no verdict.",
        ).at(records if isinstance(records, str | PathLike) else "the responses")


def _unknown_case(case: str, live_cases: Collection[str]) -> InputError:
    close = get_close_matches(case, live_cases, 1) if len(live_cases) <= _MOST_IDS_COMPARED else []
    return InputError(
        "UNKNOWN_CASE",
        f"{case!r} is not a case that this dataset puts to the model",
        f"Did you mean {close[0]!r}?" if close else "Remove the line, or check --dataset.",
    )
