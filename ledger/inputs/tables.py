"""CSV and TSV as people save them. Every cell stays text, so `007` is never 7."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalledger.domain.errors import InputError
from evalledger.inputs.text import MAX_FILE_BYTES, read_text

_SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}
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


def _shape(text: io.StringIO, separator: str) -> tuple[bool, int, int]:
    """Whether the separator makes columns, in how many rows alike, and how many."""
    widths: Counter[int] = Counter()
    with suppress(ValueError):
        sample = islice(_rows(text, separator, spaced=True), _ROWS_SAMPLED)
        widths.update(len(row) for _, row in sample)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return width > 1, count, width


def _header(rows: Rows, width: int) -> tuple[int, list[str]]:
    """The first row that is not a title, which is one cell or is narrower than the table."""
    for line, row in rows:
        if width == 1 or (len(row) >= width and sum(bool(cell.strip()) for cell in row) > 1):
            return line, row
        if not any(row[1:]) and row[0].strip().lower() == "id":
            return line, row
    raise ValueError("line 1: there is no row that names the columns")


def _records(text: io.StringIO, separators: str) -> Iterator[tuple[int, dict[str, str]]]:
    shapes = {separator: _shape(text, separator) for separator in separators}
    separator = max(shapes, key=shapes.__getitem__)
    start, header = _header(_rows(text, separator), shapes[separator][2])
    names = [cell.strip().strip('"').lower() for cell in header]
    if "\0" in "".join(names):
        raise ValueError(f"line {start}: it holds NUL, as UTF-16 with no byte order mark does")
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"line {start}: two columns are named {repeated[0]!r}")
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
    needed = max(number for number, name in enumerate(names, 1) if name)
    for line, row in _rows(text, separator, strict=True, spaced=spaced and needed > 1):
        if line <= start or (row == header and needed > 1):
            continue
        if len(row) < needed or any(map(str.strip, row[len(names) :])):
            raise ValueError(f"line {line}: it has {len(row)} cells, and the header {len(names)}")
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
