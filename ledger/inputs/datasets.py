"""Dataset files: CSV, TSV, JSON Lines or JSON."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.pins import Dataset, case_id
from evalledger.inputs.records import read_json_records
from evalledger.inputs.tables import is_table, read_table
from evalledger.inputs.text import read_json

_ENCODING_HINT = 'Save it as UTF-8, or put encoding = "windows-1252" under the suite\'s [dataset].'


def read_dataset_file(
    path: Path, name: str, version: str | None = None, *, encoding: str = "utf-8"
) -> Dataset:
    """`name` and `version` serve where the file states none, and `encoding` is a table's."""
    if is_table(path):
        rows = read_table(path, encoding, _ENCODING_HINT)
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
    return list(cases.values())
