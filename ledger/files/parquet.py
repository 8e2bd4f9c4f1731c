"""Parquet files as records. Values keep their types, as in JSON Lines."""

import math
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from evalledger.domain.errors import InputError
from evalledger.domain.pins import MAX_CASES
from evalledger.files.extras import library_for
from evalledger.files.tables import repeated_name
from evalledger.files.unpacking import expands_too_far, read_unpacked, unpacked_limit

# One long value can stand for a whole column, so the size is checked every few rows.
_ROWS_AT_ONCE = 64


def _json_value(value: Any, place: str) -> Any:
    match value:
        case None | str() | int():
            return value
        case float() if math.isfinite(value):
            return value
        case list() | tuple():
            return [_json_value(member, place) for member in value]
        case dict():
            return {name: _json_value(member, place) for name, member in value.items()}
        case date() | time():
            return value.isoformat()
        case Decimal() | UUID():
            return str(value)
    what = value if isinstance(value, float) else type(value).__name__
    raise InputError(
        "BAD_TABLE", f"{place} holds {what}, which has no JSON form", "Drop or convert the column."
    )


def read_parquet(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row with its place, keyed by the column's name in lower case."""
    data = read_unpacked(path)
    arrow, limit = library_for(path, "pyarrow"), unpacked_limit(len(data))
    try:
        file = library_for(path, "pyarrow.parquet").ParquetFile(arrow.BufferReader(data))
        names, about = [name.strip().lower() for name in file.schema_arrow.names], file.metadata
        if name := repeated_name(names):
            raise InputError("BAD_TABLE", f"{path}: two columns are named {name!r}", "Rename one.")
        if about.num_rows > MAX_CASES:
            problem = f"{path} has {about.num_rows:,} rows"
            raise InputError("FILE_TOO_LARGE", problem, f"The limit is {MAX_CASES:,}.")
        if sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)) > limit:
            raise expands_too_far(path, limit)
        size = 0
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            if (size := size + batch.nbytes) > limit:
                raise expands_too_far(path, limit)
        batches = file.iter_batches(use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            place, cells = f"{path}, row {number}", zip(names, row.values(), strict=True)
            yield place, {name: _json_value(cell, f"{place}: {name!r}") for name, cell in cells}
    except (arrow.ArrowException, OSError, ValueError, OverflowError, RecursionError) as error:
        problem = f"{path} is not a readable Parquet file: {error}"
        raise InputError("BAD_TABLE", problem, "Fetch or write it again.") from error
