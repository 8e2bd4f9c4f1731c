"""Tables as records. Every cell of a CSV file or a workbook is text, so `007` is never 7."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from evalledger.domain.errors import InputError
from evalledger.files.delimited import QUOTE_IT, SEPARATORS, delimited_lines
from evalledger.files.headers import NAME_THE_COLUMNS, ROWS_SAMPLED, Line, find_header, known_names
from evalledger.files.layout import Layout
from evalledger.files.text import read_text
from evalledger.files.unpacking import format_suffix
from evalledger.files.workbooks import WORKBOOKS, workbook_lines


def is_table(path: Path) -> bool:
    return format_suffix(path) in (*SEPARATORS, *WORKBOOKS)


def _bad(number: int, problem: str, hint: str = QUOTE_IT) -> InputError:
    return InputError("BAD_TABLE", f"line {number}: {problem}", hint)


def repeated_name(names: Sequence[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if name and count > 1), None)


def _records(lines: Iterator[Line], layout: Layout) -> Iterator[tuple[int, dict[str, str]]]:
    sample = list(islice(lines, ROWS_SAMPLED))
    found = find_header(sample, layout)
    header = found or Line(0, layout.columns or [])
    names, needed = header.names, header.extent
    if name := repeated_name(names):
        raise _bad(
            header.number, f"two columns are named {name!r}", f"Rename one. {NAME_THE_COLUMNS}"
        )
    width, are_all_named = len(names), all(names)
    for number, row, _ in chain(sample, lines):
        if number <= header.number:
            continue
        if found and needed > 1 and row == header.cells:
            # Files that were joined repeat their header.
            if layout.columns or known_names(header, layout):
                continue
            raise _bad(number, f"it repeats line {header.number}", NAME_THE_COLUMNS)
        if len(row) < needed or (len(row) > width and any(map(str.strip, row[width:]))):
            subject = "the header has" if found else "`columns` names"
            raise _bad(number, f"{subject} {width} cells, not {len(row)}")
        if are_all_named:
            yield number, dict(zip(names, row, strict=False))
            continue
        cells = list(zip(names, row, strict=False))
        if any(cell.strip() for name, cell in cells if not name):
            hint = "Name it." if names[0] else "Name it, or have pandas save with index=False."
            raise _bad(number, f"it fills a column that line {header.number} does not name", hint)
        yield number, {name: cell for name, cell in cells if name}


def read_table(
    path: Path, layout: Layout, encoding_hint: str = "Save it as CSV UTF-8."
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row with its place, keyed by the header in lower case."""
    suffix = format_suffix(path)
    rows = workbook_lines(path, layout.sheet) if suffix in WORKBOOKS else None
    text = "" if rows is not None else read_text(path, layout.encoding, encoding_hint)
    try:
        if "\0" in text[:200].lstrip().partition("\n")[0]:
            raise _bad(1, "it holds NUL, as UTF-16 with no byte order mark does", encoding_hint)
        lines = delimited_lines(text, suffix, layout) if rows is None else iter(rows)
        del text
        name = str(path)
        for number, record in _records(lines, layout):
            yield f"{name}, line {number}", record
    except InputError as error:
        raise InputError(error.code, f"{path}, {error.message}", error.hint) from error
