"""A model's output as text and as JSON, and what it means for a run that some never came."""

import json
import string
from bisect import bisect_left
from collections.abc import Callable
from functools import reduce
from typing import Any

from evalledger.domain import format1
from evalledger.domain.documents import format_content, parse_output
from evalledger.domain.events import (
    TrustDecided,
)
from evalledger.domain.metrics import Metric, as_written
from evalledger.domain.policy import Limitation, Policy

JSON_INVALID = "OUTPUT_JSON_INVALID"
SCHEMA_INVALID = "OUTPUT_SCHEMA_INVALID"
_LONGEST_EXCERPT = 300
_IN_A_TOKEN = string.ascii_letters + string.digits + "_.~+/=-"
_FENCE = "```"

_encode = json.JSONEncoder(ensure_ascii=False).encode


class Unreadable(Exception):
    """The output lacks the form that a rule needs, which is not the same as being wrong."""

    def __init__(self, code: str) -> None:
        self.code = code


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _encode(value)


def as_json(output: Any) -> Any:
    try:
        value = parse_output(output)
        format_content(value)  # Refuses a number such as 1e999, which parses as infinity.
    except ValueError:
        raise Unreadable(JSON_INVALID) from None
    return value


def member(value: Any, key: str) -> Any:
    if isinstance(value, list) and key.isdecimal():
        return value[int(key[:18])]
    if isinstance(value, dict):
        return value[key]
    raise KeyError(key)


def member_at(value: Any, path: str) -> Any:
    """The member at a dotted path, such as `steps.0.text`. Raises `LookupError`."""
    return reduce(member, path.split("."), value)


def member_or_none(output: Any, path: str) -> Any:
    try:
        return member_at(output, path)
    except LookupError:
        return None


def unify_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unfenced(output: Any) -> Any:
    """The inside of the one Markdown code fence that is the whole output, or else the output."""
    if isinstance(output, str) and output.count(_FENCE) == 2:
        opening, _, rest = output.strip().partition("\n")
        if opening.startswith(_FENCE) and rest.endswith(_FENCE):
            return rest.removesuffix(_FENCE).rstrip()
    return output


def excerpt(value: Any) -> str:
    """Cut between words, since the first half of a secret would get past redaction."""
    text = as_text(value)
    if len(text) <= _LONGEST_EXCERPT:
        return text
    return text[:_LONGEST_EXCERPT].rstrip(_IN_A_TOKEN).rstrip() + " …"


def trust_decision(case: str, repeat: int, rejection: str | None) -> TrustDecided:
    """Given the code that a trust rule rejected the output with, if one did."""
    return TrustDecided(
        case=case,
        repeat=repeat,
        accepted=not rejection,
        code=rejection,
        malformed=rejection in (JSON_INVALID, SCHEMA_INVALID),
    )


def incompleteness(failed: int, trials: int, tolerated: float = 0) -> list[Limitation]:
    """A run with more than the `tolerated` share of failed calls is evidence of too little."""
    if trials and not failed:
        return []
    return [
        Limitation(
            code="INCOMPLETE_PROVIDER_RUN",
            message=f"{failed} of {trials} trials lack a usable answer, and count as misses.",
            count=failed,
            insufficient=failed == trials or failed > as_written(tolerated) * trials,
        )
    ]


def at_best(
    policy: Policy | None, name: str, rate: Callable[[int], Metric], passes: range, edition: int
) -> Metric:
    """The rate that does best under the policy, of those that the open trials could have given.

    That is the lowest to meet every critical `min`, which leaves most room under any `max`.
    """
    floors = [t for t in (policy or Policy()).thresholds if (t.metric, t.operator) == (name, "min")]
    if edition == 1:
        return rate(format1.best_passes(floors, rate, passes))
    floors = [each for each in floors if each.critical]
    enough = bisect_left(passes[:-1], True, key=lambda n: all(t.met_by(rate(n)) for t in floors))
    return rate(passes[enough])
