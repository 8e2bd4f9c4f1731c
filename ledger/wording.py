"""Names and figures as people read them, in a terminal or a report. It imports nothing heavy."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from evalledger.domain.metrics import Metric
    from evalledger.domain.metrics.classes import Confusion
    from evalledger.domain.policy import Threshold

# What XML forbids, UTF-8 cannot hold, or would reorder the text around it. Tab and LF stay.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufffe\uffff]"
)
_MOST_CLASSES_IN_A_GRID, _MOST_MISTAKES_LISTED = 12, 20
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z0-9])|_")


def visible(text: str) -> str:
    """`text` with an escape, such as `\\x00`, for each character that no format can show."""
    if text.replace("\n", "").isprintable():
        return text
    return _HIDDEN.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def clipped(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… ({len(text) - limit:,} more characters)"


def inline(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def words(name: str) -> str:
    """`poolRecall` as "pool recall", and `NOT_QUALIFIED` as "not qualified"."""
    return _WORD_BREAK.sub(" ", name).lower()


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def case_name(case: str, repeat: int) -> str:
    return f"{case} #{repeat + 1}" if repeat else case


def moment(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"


def amount(value: float, *, is_rate: bool, apart_from: Iterable[float] = ()) -> str:
    """Short, but never rounded onto a limit that it misses: 99.96% is not shown as 100%."""
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    scale = 100 if is_rate else 1
    limits = {limit * scale for limit in (0, *([1] * is_rate), *apart_from) if limit != value}
    shown = value * scale
    whole_digits = min(len(f"{abs(shown):.0f}"), 15)
    for digits in range(3 if is_rate else 4, 17):
        text = f"{shown:,.{max(digits, whole_digits)}g}"
        if not any(abs(float(text.replace(",", "")) - limit) < 1e-12 for limit in limits):
            break
    return text + "%" * is_rate


def is_rate(metric: Metric | None) -> bool:
    return metric is not None and metric.denominator is not None


def figure(metric: Metric | None, thresholds: Iterable[Threshold] = ()) -> str:
    if metric is None:
        return "unknown"
    if metric.value is None:
        return "not measured"
    limits = [each.value for each in thresholds]
    return amount(metric.value, is_rate=is_rate(metric), apart_from=limits)


def fraction(metric: Metric | None) -> str:
    if metric is None or not metric.denominator or metric.numerator is None:
        return ""
    return f"{metric.numerator:,} of {metric.denominator:,}"


def result(metric: Metric | None, thresholds: Iterable[Threshold] = ()) -> str:
    shown, parts = figure(metric, thresholds), fraction(metric)
    return f"{shown} ({parts})" if parts else shown


def interval(metric: Metric | None, thresholds: Iterable[Threshold] = ()) -> str:
    ends, limits = (metric and metric.interval) or [], [each.value for each in thresholds]
    return " to ".join(amount(end, is_rate=is_rate(metric), apart_from=limits) for end in ends)


def requirement(threshold: Threshold, metric: Metric | None) -> str:
    limit = f"{threshold.value * 100:.12g}%" if is_rate(metric) else f"{threshold.value:,.12g}"
    wanted = f"at {'least' if threshold.operator == 'min' else 'most'} {limit}"
    return f"{wanted} across the 95% interval" if threshold.on == "bound" else wanted


class Matrix(NamedTuple):
    """In a grid, row N and column N after the first are the same class."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    is_grid: bool


def matrix(check: str, confusion: Confusion) -> Matrix:
    """A grid, or where that would be too wide to read, the commonest mistakes."""
    classes, counts = confusion.classes, confusion.counts
    extras = {"(no class)": confusion.no_class, "(no answer)": confusion.no_answer}
    extras = {title: column for title, column in extras.items() if column}
    if len(classes) <= _MOST_CLASSES_IN_A_GRID:
        rows = [
            [
                expected,
                *(f"{counts.get(expected, {}).get(predicted, 0):,}" for predicted in classes),
                *(f"{column.get(expected, 0):,}" for column in extras.values()),
            ]
            for expected in classes
        ]
        caption = f"Confusion matrix of {check}: each column is what the model said"
        return Matrix(caption, ["expected", *classes, *extras], rows, is_grid=True)
    mistakes = [(n, e, p) for e, row in counts.items() for p, n in row.items() if p != e]
    mistakes += [(n, e, title) for title, column in extras.items() for e, n in column.items()]
    mistakes.sort(key=lambda each: (-each[0], each[1:]))
    rows = [[e, p, f"{n:,}"] for n, e, p in mistakes[:_MOST_MISTAKES_LISTED]]
    caption = f"Confusion matrix of {check}: {len(rows)} of its {len(mistakes):,} kinds of mistake"
    return Matrix(caption, ["expected", "said", "trials"], rows, is_grid=False)


def pairs(named: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in named.items())


def subject(runtime: Mapping[str, Any]) -> str:
    """What ships besides the model, from the `runtime` of an identity."""
    artifacts = {name: each["digest"][:19] for name, each in runtime.get("artifacts", {}).items()}
    return pairs(runtime.get("subject", {}) | artifacts)


def unchecked_reviews(runs: list[str]) -> str:
    named = ", ".join(runs[:5]) + (" and others" if len(runs) > 5 else "")
    return f"The reviews of its judge were not counted again, as they are in absent runs: {named}."
