"""Files that hold one record after another, such as responses and reviews."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from evalledger.domain.documents import parse_json
from evalledger.domain.errors import InputError
from evalledger.files.layout import Layout
from evalledger.files.parquet import read_parquet
from evalledger.files.tables import is_table, read_table
from evalledger.files.text import json_in, json_lines_in, text_pieces
from evalledger.files.unpacking import format_suffix

Records = str | PathLike[str] | Iterable[Mapping[str, Any]]
_NUMBER_COLUMNS = ("item", "repeat", "latency_ms")
_OUTPUT_COLUMNS = ("output", "completion")


def _from_cells(cells: dict[str, str]) -> dict[str, Any]:
    """An empty cell says nothing, unless it is an output with no error beside it."""
    record: dict[str, Any] = {
        name: cell if name in _OUTPUT_COLUMNS else cell.strip()
        for name, cell in cells.items()
        if cell.strip() or (name in _OUTPUT_COLUMNS and not cells.get("error", "").strip())
    }
    for name in record.keys() & _NUMBER_COLUMNS:
        with suppress(ValueError):
            record[name] = parse_json(record[name])
    return record


def read_json_records(path: Path) -> Iterable[tuple[str, Any]]:
    """The members of a JSON array, or the values of JSON Lines, each with its place."""
    pieces = text_pieces(path)
    start = ""
    while not start.strip() and (piece := next(pieces, None)) is not None:
        start += piece
    if not start.lstrip().startswith("["):
        return json_lines_in(chain([start], pieces), path)
    text = "".join([start, *pieces])
    return ((f"{path}, record {n}", each) for n, each in enumerate(json_in(text, path), 1))


def _read_file(path: Path) -> Iterable[tuple[str, Any]]:
    if is_table(path):
        return ((place, _from_cells(cells)) for place, cells in read_table(path, Layout()))
    if format_suffix(path) == ".parquet":
        return ((place, _without_nulls(row)) for place, row in read_parquet(path))
    return read_json_records(path)


def _without_nulls(row: dict[str, Any]) -> dict[str, Any]:
    return {name: cell for name, cell in row.items() if cell is not None}


def read_records(records: Records) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each record with its place, from a table, Parquet, JSON Lines, a JSON array or Python."""
    placed: Iterable[tuple[str, Any]]
    if isinstance(records, str | PathLike):
        placed = _read_file(Path(records))
    else:
        placed = ((f"record {number}", each) for number, each in enumerate(records, 1))
    for place, record in placed:
        if not isinstance(record, dict | Mapping):
            raise InputError(
                "BAD_RECORD", f"{place}: expected an object", "Write one on each line."
            )
        yield place, record
