"""Dataset files: a table, Parquet, JSON Lines or JSON."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.pins import Dataset, case_id
from evalledger.files.layout import Layout
from evalledger.files.parquet import read_parquet
from evalledger.files.records import read_json_records
from evalledger.files.tables import is_table, read_table
from evalledger.files.text import read_json_or_lines
from evalledger.files.unpacking import format_suffix

_LIKE_AN_ID = re.compile(r"case|uu?id|ID|Id|.*(?:[ _-](?i:id)|[a-z]Id)|(?:case|test|sample)id")
# Responses files name their case by it, so it needs no setting.
_TASK_ID = "task_id"
_ENCODING_HINT = (
    'Save it as UTF-8, or put encoding = "windows-1252" under the suite\'s [dataset]. '
    "`pin` takes --encoding."
)


def read_dataset_file(
    path: Path, name: str, version: str | None = None, *, layout: Layout | None = None
) -> Dataset:
    """`name` and `version` serve where the file states none."""
    layout, suffix = layout or Layout(), format_suffix(path)
    column = layout.id and layout.id.strip().lower()
    if is_table(path):
        rows = read_table(path, layout, _ENCODING_HINT)
        document = identified(((at, _trimmed(row, column or "id")) for at, row in rows), column)
    elif suffix == ".parquet":
        document = identified(read_parquet(path), column)
    elif suffix in (".jsonl", ".ndjson"):
        document = identified(read_json_records(path), layout.id)
    elif isinstance(document := read_json_or_lines(path), list):
        document = identified(_numbered(document, path), layout.id)
    elif layout.id and isinstance(document, dict) and isinstance(document.get("cases"), list):
        document["cases"] = identified(_numbered(document["cases"], path), layout.id)
    try:
        return Dataset.of(document, name, version)
    except InputError as error:
        raise error.at(path) from error


def _numbered(cases: list[Any], path: Path) -> Iterable[tuple[str, Any]]:
    return ((f"{path}, case {number}", case) for number, case in enumerate(cases, 1))


def _trimmed(cells: dict[str, str], column: str) -> dict[str, str]:
    if column in cells:
        cells[column] = cells[column].strip()
    return cells


def identified(placed: Iterable[tuple[str, Any]], field: str | None = None) -> Any:
    """The cases, each with an `id` from `field`. Where none has one, they are numbered from 1."""
    cases: dict[str, Any] = {}
    has_ids = None
    for place, case in placed:
        try:
            if not isinstance(case, dict):
                raise InputError("BAD_DATASET", "a case must be an object", "Name its fields.")
            case = _named_by(field, case) if field else case
            has_ids = "id" in case if has_ids is None else has_ids
            if "id" in case and not has_ids:
                raise InputError("BAD_CASE_ID", "the cases before it have no ID", "Give each one.")
            name = case_id(case.get("id") if has_ids else len(cases) + 1)
            if name in cases:
                hint = "Rename one, or state another field as the dataset's `id`."
                raise InputError("DUPLICATE_CASE", f"the ID {name!r} is repeated", hint)
        except InputError as error:
            raise error.at(place) from error
        cases[name] = case if has_ids else {"id": name, **case}
    if not cases or has_ids or not (others := _other_ids(cases)):
        return list(cases.values())
    file = place.rpartition(", ")[0] or "[dataset]"
    if others == [_TASK_ID]:
        own = ({k: v for k, v in case.items() if k != "id"} for case in cases.values())
        return identified(_numbered(list(own), Path(file)), _TASK_ID)
    raise InputError(
        "BAD_CASE_ID",
        f"{file}: no field is named id, and {others[0]!r} looks like one",
        f'Put id = "{others[0]}" under the suite\'s [dataset], or use `pin --id`.',
    )


def _named_by(field: str, case: dict[str, Any]) -> dict[str, Any]:
    if field not in case:
        hint = f"Correct the dataset's `id`. The case has: {', '.join(list(case)[:20])}."
        raise InputError("BAD_CASE_ID", f"there is no field {field!r} to name the case", hint)
    if field == "id":
        return case
    if "id" in case and "original_id" in case:
        problem = "its own id cannot be kept as original_id, which is taken"
        raise InputError("BAD_CASE_ID", problem, "Rename one of the two.")
    kept = {"original_id": case["id"]} if "id" in case else {}
    return case | kept | {"id": case_id(case[field])}


def _other_ids(cases: dict[str, Any]) -> list[str]:
    """Numbering the cases would pair them with the wrong answers if a field already names them."""

    def names_them(field: str) -> bool:
        values = [str(case.get(field)).strip() for case in cases.values()]
        return len(set(values)) == len(values) and values != list(cases)

    fields = filter(_LIKE_AN_ID.fullmatch, next(iter(cases.values())))
    return [field for field in fields if field != "id" and names_them(field)]
