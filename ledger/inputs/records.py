"""Files that hold one record after another, such as responses and reviews."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.inputs.text import read_json_lines

Records = str | PathLike[str] | Iterable[Mapping[str, Any]]


def read_records(records: Records) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each record with its place, from a file or from Python."""
    if isinstance(records, str | PathLike):
        placed: Iterable[tuple[str, Any]] = read_json_lines(Path(records))
    else:
        placed = ((f"record {number}", each) for number, each in enumerate(records, 1))
    for place, record in placed:
        if not isinstance(record, Mapping):
            raise InputError(
                "BAD_RECORD", f"{place}: expected an object", "Write one on each line."
            )
        yield place, record
