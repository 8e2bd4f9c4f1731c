"""Printing. Whatever came from a user or a model stays text: it cannot move or colour anything."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import click

from evalledger.wording import visible

_COLOURS = {
    "QUALIFIED": "green",
    "QUALIFIED_WITH_LIMITATIONS": "yellow",
    "INSUFFICIENT_EVIDENCE": "yellow",
    "MISSING": "yellow",
    "IDENTITY_MISMATCH": "yellow",
}
_SMALLEST_JOB_WITH_A_BAR = 20


class Styled(NamedTuple):
    text: object
    colour: str | None = None
    bold: bool = False


def verdict(status: str | None) -> Styled:
    return Styled(status or "no verdict", status and _COLOURS.get(status, "red"), bold=True)


def mark(passed: bool | None, yes: str = "ok", no: str = "FAILED") -> Styled:
    return (
        Styled("unknown")
        if passed is None
        else Styled(*((yes, "green") if passed else (no, "red")))
    )


def plain(value: object) -> str:
    text = "" if value is None else str(value.text if isinstance(value, Styled) else value)
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def _width(text: str) -> int:
    """In columns of a terminal, where a CJK character takes two and an accent none."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return max(wcswidth(text), 0)


def _styled(value: object, text: str) -> str:
    if isinstance(value, Styled):
        return click.style(text, fg=value.colour, bold=value.bold or None)
    return text


def _render(value: object) -> str:
    return _styled(value, plain(value))


def _echo(text: str, *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)


def say(*parts: object) -> None:
    _echo("".join(map(_render, parts)))


def aside(*parts: object) -> None:
    """Advice and status, which are not data."""
    _echo("".join(map(_render, parts)), err=True)


def complain(message: str, hint: str | None) -> None:
    aside(Styled("error: ", "red", bold=True), message)
    if hint:
        aside(Styled("hint: ", bold=True), hint)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Aligned columns, never wrapped or cut, so that an ID can always be copied whole."""
    lines = [[Styled(title, bold=True) for title in header], *rows] if header else list(rows)
    columns = []
    for cells in zip(*lines, strict=True):
        texts = list(map(plain, cells))
        widths = list(map(_width, texts))
        widest = max(widths)
        padding = [" " * (widest - width) for width in widths]
        columns.append(map(str.__add__, map(_styled, cells, texts), padding))
    rendered = ((indent + "  ".join(line)).rstrip() for line in zip(*columns, strict=True))
    if lines:
        _echo("\n".join(rendered))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback for the number done and the total; None where nobody would see the bar."""
    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(done: int, total: int) -> None:
            if not bars and total >= _SMALLEST_JOB_WITH_A_BAR:
                bar = click.progressbar(length=total, label=label, show_pos=True, file=sys.stderr)
                bars.append(stack.enter_context(bar))
            if bars and (done == total or done - bars[0].pos >= total / 500):
                bars[0].update(done - bars[0].pos)

        yield advance if sys.stderr.isatty() else None


def to_json(value: Any) -> bytes:
    """ASCII only, so that it reads the same in every locale and is inert in a terminal."""
    return json.dumps(value, default=lambda model: model.model_dump(), allow_nan=False).encode()
