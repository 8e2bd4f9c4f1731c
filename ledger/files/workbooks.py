"""One sheet of an Excel workbook, as rows of text."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from evalledger.domain.errors import InputError, some_of
from evalledger.files.extras import library_for
from evalledger.files.headers import Line
from evalledger.files.unpacking import expands_too_far, read_unpacked, unpacked_limit

WORKBOOKS = (".xlsx", ".xlsm")
MAX_CELLS = 20_000_000
_MAX_ROWS = 2**20
# A workbook writes a carriage return as `_x000D_`.
_LINE_END = re.compile(r"(?:\r|_x000D_)\n?")


def _bad(problem: str, hint: str) -> InputError:
    return InputError("BAD_TABLE", problem, hint)


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case _ if cell.data_type == "e":
            raise _bad(f"cell {cell.coordinate} holds the error {value}", "Correct it.")
        case bool():
            return str(value).upper()
        case int() | float():
            # Excel shows 15 digits, and so 0.1 + 0.2 as 0.3. The format `000` shows 7 as 007.
            digits = str(value) if isinstance(value, int) else f"{value:.15g}"
            is_padded = set(cell.number_format) == {"0"} and digits.isdecimal()
            return digits.zfill(len(cell.number_format)) if is_padded else digits
        case datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case date() | time():
            return value.isoformat()
    return _LINE_END.sub("\n", str(value))


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    # The size that a sheet declares can be too small, and would then cut rows off.
    sheet.reset_dimensions()
    cells = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells += len(row)
        _check_size(cells, number)
        yield row


def _check_size(cells: int, rows: int) -> None:
    if cells > MAX_CELLS or rows > _MAX_ROWS:
        problem = f"a sheet spans over {MAX_CELLS:,} cells or {_MAX_ROWS:,} rows"
        raise InputError("FILE_TOO_LARGE", problem, "Save it as CSV UTF-8.")


def _chosen_sheet(book: Any, name: str | None) -> str:
    names: list[str] = [
        sheet.title
        for sheet in book.worksheets
        if sheet.title == name
        or (
            name is None
            and sheet.sheet_state == "visible"
            and any(cell.value is not None for row in _rows(sheet) for cell in row)
        )
    ]
    if len(names) > 1:
        raise InputError(
            "AMBIGUOUS_TABLE",
            f"several sheets are filled: {some_of(names, 10)}",
            "Name one as `sheet` under the suite's [dataset], or with `pin --sheet`.",
        )
    if not names:
        problem = f"there is no sheet {name!r}" if name else "no sheet is filled"
        raise _bad(problem, f"It has: {some_of(book.sheetnames, 10)}.")
    return names[0]


def _lines(formulas: Any, values: Any) -> list[Line]:
    """The library gives a cell's formula or its saved result, so the sheet is read both ways."""
    lines, follows_gap = [], False
    results = enumerate(_rows(values), 1)
    for number, row in enumerate(_rows(formulas), 1):
        if any(cell.data_type == "f" for cell in row):
            saved = next(each for at, each in results if at == number)
            for cell, result in zip(row, saved, strict=True):
                if cell.data_type == "f" and result.value is None and result.data_type != "str":
                    problem = f"cell {cell.coordinate} holds a formula with no saved result"
                    raise _bad(problem, "Open the workbook in a spreadsheet, and save it.")
            row = saved
        cells = list(map(_text, row))
        if is_filled := any(map(str.strip, cells)):
            lines.append(Line(number, cells, follows_gap))
        follows_gap = not is_filled
    width = max((line.extent for line in lines), default=0)
    _check_size(width * len(lines), len(lines))
    return [line._replace(cells=(line.cells + [""] * width)[:width]) for line in lines]


def workbook_lines(path: Path, sheet: str | None) -> list[Line]:
    """With no `sheet`, the one visible sheet that is filled."""
    data = read_unpacked(path)
    openpyxl, limit = library_for(path, "openpyxl"), unpacked_limit(len(data))

    def opened(*, data_only: bool) -> closing[Any]:
        return closing(
            openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only)
        )

    try:
        with ZipFile(io.BytesIO(data)) as archive:
            is_too_large = sum(member.file_size for member in archive.infolist()) > limit
        if not is_too_large:
            # It warns of styles and extensions that it would not write back.
            with (
                warnings.catch_warnings(action="ignore"),
                opened(data_only=False) as formulas,
                opened(data_only=True) as values,
            ):
                name = _chosen_sheet(formulas, sheet)
                return _lines(formulas[name], values[name])
    except InputError as error:
        raise error.at(path) from error
    except Exception as error:  # The library lets its parsers' errors of every type through.
        problem = f"{path} is not a readable xlsx workbook ({type(error).__name__})"
        raise _bad(problem, "Save it again as xlsx with no password, or as CSV UTF-8.") from error
    raise expands_too_far(path, limit)
