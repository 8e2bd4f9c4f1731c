"""CSV and TSV as people save them. Every cell stays text, so `007` is never 7."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalledger.domain.errors import InputError
from evalledger.files.text import MAX_FILE_BYTES, read_text

_SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}
_KEYS = ("id", "case")
_ROWS_SAMPLED = 200

Rows = Iterator[tuple[int, list[str]]]


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _SEPARATORS


def _rows(text: io.StringIO, separator: str, *, strict: bool = False, spaced: bool = False) -> Rows:
    """The rows that are not blank, each with the line that it starts on."""
    text.seek(0)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=spaced, strict=strict)
    line = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: its quotes do not pair up ({error})") from error


def _sample(text: io.StringIO, separator: str) -> list[list[str]]:
    sample: list[list[str]] = []
    with suppress(ValueError):
        sample.extend(row for _, row in islice(_rows(text, separator, spaced=True), _ROWS_SAMPLED))
    return sample


def _shape(widths: Iterable[int]) -> tuple[bool, int, int]:
    """Whether there are columns, in how many rows alike, and how many."""
    counted = ((count, width) for width, count in Counter(widths).items())
    count, width = max(counted, default=(0, 0))
    return width > 1, count, width


def _filled(row: list[str]) -> list[int]:
    return [number for number, cell in enumerate(row, 1) if cell.strip()]


def _header(rows: Rows, sample: list[list[str]]) -> tuple[int, list[str]]:
    """The first row that is not a title, which is one cell or is narrower than the table."""
    has_columns = _shape(map(len, sample))[0]
    width = _shape(_filled(row)[-1] for row in sample)[2]
    for line, row in rows:
        is_wide = len(_filled(row)) > 1 and len(row) >= width
        if is_wide or not has_columns or any(cell.strip().lower() in _KEYS for cell in row):
            return line, row
    raise ValueError("line 1: there is no row that names the columns")


def _records(text: io.StringIO, separators: str) -> Iterator[tuple[int, dict[str, str]]]:
    samples = {separator: _sample(text, separator) for separator in separators}
    separator = max(samples, key=lambda separator: _shape(map(len, samples[separator])))
    start, header = _header(_rows(text, separator), samples[separator])
    names = [cell.strip().strip('"').lower() for cell in header]
    if "\0" in "".join(names):
        raise ValueError(f"line {start}: it holds NUL, as UTF-16 with no byte order mark does")
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"line {start}: two columns are named {repeated[0]!r}")
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
    needed = _filled(header)[-1]
    for line, row in _rows(text, separator, strict=True, spaced=spaced and needed > 1):
        if line <= start or (row == header and needed > 1):
            continue
        if len(row) < needed or any(map(str.strip, row[len(names) :])):
            raise ValueError(f"line {line}: the header has {len(names)} cells, not {len(row)}")
        cells = list(zip(names, row, strict=False))
        if any(cell.strip() for name, cell in cells if not name):
            raise ValueError(f"line {line}: it fills a column that line {start} does not name")
        yield line, {name: cell for name, cell in cells if name}


def read_table(
    path: Path, encoding: str = "utf-8", encoding_hint: str = "Save it as CSV UTF-8."
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row with its place, keyed by the header in lower case. Line ends in cells become LF."""
    text = io.StringIO(read_text(path, encoding, encoding_hint), newline=None)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    try:
        for line, record in _records(text, _SEPARATORS[path.suffix.lower()]):
            yield f"{path}, line {line}", record
    except ValueError as error:
        raise InputError(
            "BAD_TABLE",
            f"{path}, {error}",
            "A table is UTF-8, with a header and then one cell for each column in every row. "
            "Quote a cell that holds a separator or a quote, and double its own quotes.",
        ) from error
