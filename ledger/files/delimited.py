"""CSV and TSV as people save them, split into rows and cells."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from evalledger.domain.errors import InputError
from evalledger.files.headers import (
    MOST_TITLE_ROWS,
    ROWS_SAMPLED,
    AmbiguousHeaderError,
    Line,
    commonest,
    find_header,
    is_surely_header,
    known_names,
)
from evalledger.files.layout import Layout
from evalledger.files.unpacking import MAX_FILE_BYTES

# The first is the one that the suffix stands for.
SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}
QUOTE_IT = (
    "Give every row one cell for each column. Quote a cell that holds a separator or a quote, and "
    "double its own quotes. A dataset can also state its `separator` and `columns`."
)
_STATE_IT = "State it as `separator` under the suite's [dataset], or with `pin --separator`."
# Excel's way to state the separator, on a first line of its own.
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?\n', re.IGNORECASE)


def _lines(text: io.StringIO, separator: str, *, spaced: bool) -> Iterator[Line]:
    text.seek(0)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=spaced, strict=True)
    number, follows_gap = 1, False
    try:
        for cells in reader:
            if is_filled := any(map(str.strip, cells)):
                yield Line(number, cells, follows_gap)
            number, follows_gap = reader.line_num + 1, not is_filled
    except csv.Error as error:
        problem = f"line {number}: its quotes do not pair up ({error})"
        raise InputError("BAD_TABLE", problem, QUOTE_IT) from error


def _sample(text: io.StringIO, separator: str, *, spaced: bool = True) -> list[Line]:
    sample: list[Line] = []
    with suppress(InputError):
        sample.extend(islice(_lines(text, separator, spaced=spaced), ROWS_SAMPLED))
    return sample


def _fit(sample: list[Line], layout: Layout) -> tuple[int, ...]:
    """How well a separator makes a table of the text. Greater is better, and 0 leads for none."""
    alike, width = commonest(len(row.cells) for row in sample)
    split = [row for row in sample if len(row.cells) > 1]
    if layout.columns and len(layout.columns) == 1:
        return 0, len(sample) - len(split)
    starts_split = bool(split) and split[0] is sample[0]
    if width < 2 and not (starts_split and is_surely_header(sample[0], layout)):
        return 0, alike
    top = [row for row in split[: MOST_TITLE_ROWS + 1] if len(row.cells) == width] or split
    if layout.columns:
        return 1, sum(len(row.cells) == len(layout.columns) for row in sample), alike
    return 1, is_surely_header(top[0], layout), len(split), alike, known_names(top[0], layout)


def _separator(text: io.StringIO, candidates: str, layout: Layout) -> str:
    fits = {each: _fit(_sample(text, each), layout) for each in candidates}
    best, *equals = (each for each in candidates if fits[each] == max(fits.values()))
    if not fits[best][0] or best == candidates[0] == "\t":
        return best
    if equals:
        problem = f"line 1: both {best!r} and {equals[0]!r} split every row alike"
        raise InputError("AMBIGUOUS_TABLE", problem, _STATE_IT)
    if best == candidates[0]:
        return best
    try:
        header = find_header(_sample(text, best, spaced=False), layout)
    except AmbiguousHeaderError as error:
        problem = f"{error.message}, so {best!r} may be a separator or a part of the text"
        raise InputError(error.code, problem, f"{_STATE_IT} {error.hint}") from error
    # What does not split the header is a part of the text.
    return candidates[0] if header and len(header.cells) == 1 else best


def delimited_lines(content: str, suffix: str, layout: Layout) -> Iterator[Line]:
    """Line ends in cells become LF."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    text, separator = io.StringIO(content, newline=None), layout.separator
    if stated := _SEPARATOR_LINE.fullmatch(text.readline(10)):
        text, separator = io.StringIO("\n" + text.read()), separator or stated[1]
    separator = separator or _separator(text, SEPARATORS[suffix], layout)
    return _lines(text, separator, spaced=_is_spaced(text, separator, layout))


def _is_spaced(text: io.StringIO, separator: str, layout: Layout) -> bool:
    """Whether the header has a space after each separator, which is then no part of any cell."""
    sample = _sample(text, separator, spaced=False)
    header = find_header(sample, layout) if sample else None
    if header is None or header.extent == 1:
        return False
    return all(cell.startswith(" ") for cell in header.cells[1:] if cell)
