"""Dataset files: CSV, TSV, JSON Lines or JSON."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.pins import Dataset, case_id
from evalledger.files.layout import Layout
from evalledger.files.records import read_json_records
from evalledger.files.tables import is_table, read_table
from evalledger.files.text import read_json

_LIKE_AN_ID = re.compile(r"case|uu?id|ID|Id|.*(?:[ _-](?i:id)|[a-z]Id)|(?:case|test|sample)id")
_ENCODING_HINT = 'Save it as UTF-8, or put encoding = "windows-1252" under the suite\'s [dataset].'


def read_dataset_file(
    path: Path, name: str, version: str | None = None, *, layout: Layout | None = None
) -> Dataset:
    """`name` and `version` serve where the file states none."""
    layout = layout or Layout()
    if is_table(path):
        rows = read_table(path, layout.encoding, _ENCODING_HINT)
        document = identified((at, _with_plain_id(cells)) for at, cells in rows)
    elif path.suffix.lower() in (".jsonl", ".ndjson"):
        document = identified(read_json_records(path))
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError("BAD_DATASET", f"{path} is not a text file", "Export it as CSV UTF-8.")
    elif isinstance(document := read_json(path), list):
        document = identified((f"{path}, case {n}", case) for n, case in enumerate(document, 1))
    try:
        return Dataset.of(document, name, version)
    except InputError as error:
        raise error.at(path) from error


def _with_plain_id(cells: dict[str, str]) -> dict[str, str]:
    return cells | {"id": cells["id"].strip()} if "id" in cells else cells


def identified(placed: Iterable[tuple[str, Any]]) -> Any:
    """The cases, each with an ID of its own. Where none has one, they are numbered from 1."""
    cases: dict[str, Any] = {}
    has_ids = None
    for place, case in placed:
        try:
            if not isinstance(case, dict):
                raise InputError("BAD_DATASET", "a case must be an object", "Name its fields.")
            has_ids = "id" in case if has_ids is None else has_ids
            if "id" in case and not has_ids:
                raise InputError("BAD_CASE_ID", "the cases before it have no ID", "Give each one.")
            name = case_id(case.get("id") if has_ids else len(cases) + 1)
            if name in cases:
                raise InputError("DUPLICATE_CASE", f"the ID {name!r} is repeated", "Rename one.")
        except InputError as error:
            raise error.at(place) from error
        cases[name] = case if has_ids else {"id": name, **case}
    if cases and not has_ids:
        _check_no_other_id(cases, place)
    return list(cases.values())


def _check_no_other_id(cases: dict[str, Any], place: str) -> None:
    """Numbering the cases would pair them with the wrong answers if a field already names them."""
    for name in filter(_LIKE_AN_ID.fullmatch, next(iter(cases.values()))):
        values = [str(case.get(name)).strip() for case in cases.values()]
        if name != "id" and len(set(values)) == len(values) and values != list(cases):
            raise InputError(
                "BAD_CASE_ID",
                f"{place.partition(', ')[0]}: no field is named id, and {name!r} looks like one",
                "Rename it to id, or add an id field.",
            )
