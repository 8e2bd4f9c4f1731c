"""Which row of a table names its columns.

A wrong choice drops a case or shifts every number, so a row is passed over as a title, or taken as
the header, only on evidence. Where the evidence points both ways the table is refused.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from evalledger.domain.errors import InputError
from evalledger.files.layout import Layout

ROWS_SAMPLED = 200
MOST_TITLE_ROWS = 20
_USUAL_TITLE_ROWS = 4
NAME_THE_COLUMNS = (
    "List the names of the columns as `columns` under the suite's [dataset], or with "
    "`pin --columns`. A row that has those names is the header; with none, each row is a case."
)
_KEY = re.compile(r"case|(?:\w+[ _-])?id")
_COMMON_NAME = re.compile(
    r"(?:[a-z]+_|(?:expected|correct|gold|reference|best|user|system) )?"
    r"(?:answer|category|choices|command|completion|content|context|description|error|expected"
    r"|input|instruction|label|message|name|output|problem|prompt|query|question|reference"
    r"|response|sentence|solution|source|target|text|ticket)"
)
_WORD = re.compile(r"[a-z_]+")
_DIGITS = re.compile(r"\d+")
_NUMBER = re.compile(r"[\W\d]*\d[\W\d]*")
_SYMBOL = re.compile(r"[=+*<>|{}@\\]|://")
_SENTENCE_ENDS = ("?", "!", ".", "\uff1f", "\uff01", "\u3002")


class Line(NamedTuple):
    """A row that is not blank, where it starts, and whether a blank row comes before it."""

    number: int
    cells: list[str]
    follows_gap: bool = False

    @property
    def names(self) -> list[str]:
        return [cell.strip().strip('"').lower() for cell in self.cells]

    @property
    def filled(self) -> list[str]:
        return [name for name in self.names if name]

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return max(number for number, cell in enumerate(self.cells, 1) if cell.strip())


class AmbiguousHeaderError(InputError):
    """The first row could be a header as well as a title."""


def commonest(widths: Iterable[int]) -> tuple[int, int]:
    """How many rows share the commonest width, and that width."""
    return max(((count, width) for width, count in Counter(widths).items()), default=(0, 0))


def _is_known(name: str, layout: Layout) -> bool:
    stated = (layout.id or "").lower()
    return bool((name and name == stated) or _KEY.fullmatch(name) or _COMMON_NAME.fullmatch(name))


def known_names(row: Line, layout: Layout) -> int:
    """How many of its cells are what columns are commonly called."""
    return sum(_is_known(name, layout) for name in row.filled)


def is_surely_header(row: Line, layout: Layout) -> bool:
    if layout.columns:
        return sorted(row.filled) == sorted(layout.columns)
    starts_with_key = row.filled[:1] in (["id"], ["case"], [(layout.id or "id").lower()])
    return starts_with_key or 0 < known_names(row, layout) == len(row.filled)


def _is_sentence(cell: str) -> bool:
    return len(cell) > 60 or len(cell.split()) > 4 or cell.endswith(_SENTENCE_ENDS)


def _is_prose(row: Line) -> bool:
    """A space beside the separator is how sentences and commands are written."""
    return any(cell != cell.strip() for cell in row.cells)


def _columns(row: Line, body: Sequence[Line]) -> Iterable[tuple[str, list[str]]]:
    """Each filled cell of `row`, with the filled cells below it."""
    others = [each.cells for each in body if each.cells != row.cells]
    for index, cell in enumerate(map(str.strip, row.cells)):
        if cell:
            below = (cells[index].strip() for cells in others if index < len(cells))
            yield cell, list(filter(None, below))


def _resembles(cell: str, below: list[str]) -> bool:
    pattern = _DIGITS.sub("0", cell)
    return any(
        pattern == _DIGITS.sub("0", other)
        or (_NUMBER.fullmatch(cell) and _NUMBER.fullmatch(other))
        or (_SYMBOL.search(cell) and _SYMBOL.search(other))
        for other in below
    )


def _is_like_a_case(row: Line, body: Sequence[Line], layout: Layout) -> bool:
    """Whether its cells are of the same sort as those below them, more than they are names."""
    columns = list(_columns(row, body))
    names = sum(_is_known(cell.lower(), layout) and cell not in below for cell, below in columns)
    if names and is_surely_header(row, layout):
        return False
    sentences = sum(_is_sentence(cell) and any(map(_is_sentence, below)) for cell, below in columns)
    if names or sentences:
        return sentences >= names
    return any(_resembles(cell, below) for cell, below in columns)


def _stands_out(row: Line, body: Sequence[Line]) -> bool:
    """Whether some column has a trait in every row but this one."""
    traits: tuple[Callable[[str], object], ...] = (
        _is_sentence,
        _DIGITS.search,
        lambda cell: cell[0].isupper(),
    )
    return any(
        below and not trait(cell) and all(map(trait, below))
        for cell, below in _columns(row, body)
        for trait in traits
    )


def _ambiguous(row: Line, problem: str, kind: type[InputError] = InputError) -> InputError:
    return kind("AMBIGUOUS_TABLE", f"line {row.number}: {problem}", NAME_THE_COLUMNS)


def _after_narrow_titles(sample: Sequence[Line], layout: Layout) -> int:
    """Where a table of several columns starts. A title has one cell, or is narrower than it."""
    width = commonest(row.extent for row in sample)[1]
    wide = (n for n, row in enumerate(sample) if len(row.filled) > 1 and len(row.cells) >= width)
    start = next(wide, 0)
    titles, row, body = sample[:start], sample[start], sample[start + 1 :]
    if not titles:
        return 0
    is_prose = _is_prose(row)
    for number, title in enumerate(titles):
        is_outdone = len(title.filled) == 1 and is_surely_header(row, layout) and not is_prose
        if is_surely_header(title, layout) and not is_outdone:
            return number
    if start > MOST_TITLE_ROWS or _is_like_a_case(row, body, layout):
        return 0
    is_apart = row.follows_gap and not all(each.follows_gap for each in body or titles)
    is_padded = all(len(title.cells) >= width for title in titles)
    if is_surely_header(row, layout) or is_apart:
        return start
    if is_prose and not is_padded:
        return 0
    # One word in lower case is more like a header that leaves its other columns unnamed.
    is_title_like = all(
        len(title.filled) == 1 and not _WORD.fullmatch("".join(title.cells)) for title in titles
    )
    if known_names(row, layout) or (is_title_like and (is_padded or _stands_out(row, body))):
        return start
    problem = f"it has more cells than line {titles[0].number}, and either could be the header"
    raise _ambiguous(row, problem, AmbiguousHeaderError)


def _after_wide_titles(sample: Sequence[Line], layout: Layout) -> int:
    """Where a table starts whose titles, if it has any, are as wide as it is."""
    first = sample[0]
    if len(sample) < 3 or is_surely_header(first, layout):
        return 0
    is_one_column = len(first.filled) == 1
    for number, row in enumerate(sample[1 : MOST_TITLE_ROWS + 1], 1):
        if is_surely_header(row, layout) and not known_names(first, layout):
            if all(each.filled[0].startswith("#") for each in sample[:number]):
                return number
            if row.follows_gap and not all(each.follows_gap for each in sample[1:]):
                return number
            if number <= _USUAL_TITLE_ROWS and row is not sample[-1] and not _is_prose(row):
                raise _either(first, row)
    row, body = sample[1], sample[2:]
    is_apart = row.follows_gap and not any(each.follows_gap for each in body)
    if is_apart and not known_names(first, layout) and not _is_like_a_case(row, body, layout):
        is_title_like = is_one_column or (_is_prose(first) and not _is_prose(row))
        if is_title_like or _stands_out(row, body):
            raise _either(first, row)
    return 0


def _either(first: Line, row: Line) -> InputError:
    return _ambiguous(row, f"either it or line {first.number} could be the header")


def _check_titles(titles: list[Line], row: Line, sample: Sequence[Line], layout: Layout) -> None:
    """A case can happen to spell the stated names, and must not make titles of those above it."""
    body = sample[len(titles) + 1 :]
    for title in titles if not row.follows_gap else ():
        if len(title.filled) == len(row.filled) and _is_like_a_case(title, body, layout):
            problem = f"line {row.number}: it has the names in `columns`, but cases come before it"
            raise InputError("AMBIGUOUS_TABLE", problem, "Remove those rows, or use other names.")


def _stated_header(sample: Sequence[Line], layout: Layout) -> Line | None:
    assert layout.columns
    for row in sample[: MOST_TITLE_ROWS + 1]:
        if is_surely_header(row, layout):
            _check_titles(
                [each for each in sample if each.number < row.number], row, sample, layout
            )
            return row
    for row in sample[:1]:
        pairs = zip(row.names, layout.columns, strict=False)
        if any(name == stated and len(name) > 1 for name, stated in pairs):
            raise _ambiguous(row, "it has some of the names in `columns`, but not all")
    return None


def find_header(sample: Sequence[Line], layout: Layout) -> Line | None:
    """The header among a table's first rows. None where `columns` names a table that has none."""
    if layout.columns:
        return _stated_header(sample, layout)
    if not sample:
        raise InputError("BAD_TABLE", "line 1: there is no row that names the columns", "Add one.")
    has_columns = commonest(len(row.cells) for row in sample)[1] > 1
    start = _after_narrow_titles(sample, layout) if has_columns else 0
    start += _after_wide_titles(sample[start:], layout)
    if _is_like_a_case(sample[start], sample[start + 1 :], layout):
        raise _ambiguous(sample[start], "it looks like a case, so the table may have no header")
    return sample[start]
