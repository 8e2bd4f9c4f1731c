"""The cases of a run: the tests that were collected, and the suite's other tests.

pytest never sees the files that a command leaves out. The suite's last run did, so its tests stay
in the dataset for as long as their file exists.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from evalledger.domain.documents import canonical, digest, utf16_order, well_formed
from evalledger.domain.evidence import Evidence
from evalledger.domain.model import MAX_NAME_LENGTH
from evalledger.domain.pins import Dataset, Row
from evalledger.domain.redaction import has_email_address
from evalledger.domain.suites.tested import NOT_COLLECTED, NOT_RUN, RULES
from evalledger.importing.privacy import Screen
from evalledger.integrations.pytest.catalog import Catalog, file_of
from evalledger.projections.notes import read_notes
from evalledger.projections.pins import read_dataset
from evalledger.projections.run import RecordedRun

_LARGEST_PARAMETERS = 100_000


class Cases(NamedTuple):
    """`names` maps node IDs to case IDs. `absent` has an error code for each other case."""

    dataset: Dataset
    names: dict[str, str]
    absent: dict[str, str]


def earlier_tests(evidence: Evidence, suite: str) -> Sequence[Row]:
    for run_id in reversed(evidence.find_runs(("attempt of suite", suite))):
        started = RecordedRun(evidence, run_id).started
        if started.rules == RULES and not read_notes(evidence, run_id).void:
            return read_dataset(evidence, started.pins["dataset"]).rows
    return []


def cases_of(
    suite: str, catalog: Catalog, earlier: Sequence[Row], root: Path, screen: Screen
) -> Cases:
    names = dict(_names(catalog, screen))
    rows = {names[test]: _kept(fields, screen) for test, fields in catalog.tests.items()}
    files, broken = set(catalog.files), set(catalog.broken)
    absent: dict[str, str] = {}
    for row in earlier:
        file = file_of(row.id)
        if row.id in rows or file in files or not (root / file).exists():
            continue
        if row.id == file and any(Path(each).is_relative_to(file) for each in files):
            continue  # It stood for a folder that has been mended.
        within = broken.intersection(map(str, (file, *PurePosixPath(file).parents)))
        absent[row.id] = NOT_COLLECTED if within or row.id == file else NOT_RUN
        rows[row.id] = row.parse() if row.body else {}
    for place in broken:
        if not any(Path(file_of(case)).is_relative_to(place) for case in absent):
            name = _public(place, screen)
            absent[name], rows[name] = NOT_COLLECTED, {}
    cases = [{**rows[case], "id": case} for case in sorted(rows, key=utf16_order)]
    return Cases(Dataset.of(cases, suite), names, absent)


def _kept(fields: dict[str, Any], screen: Screen) -> dict[str, Any]:
    kept: dict[str, Any] = screen.content(fields)
    if len(canonical(kept)) > _LARGEST_PARAMETERS:
        kept["parameters"] = digest(kept["parameters"])
    return kept


def _is_public(name: str, screen: Screen) -> bool:
    # pytest joins parameters with hyphens, which would hide where a path or a key begins.
    readings = [name, name.replace("-", " ")]
    is_plain = name.isprintable() and 0 < len(name) <= MAX_NAME_LENGTH
    return is_plain and screen.content(readings) == readings and not has_email_address(name)


def _public(name: str, screen: Screen) -> str:
    if _is_public(name, screen):
        return name
    file, mark = file_of(name), digest(ascii(name))[-16:]
    return f"{file}::~{mark}" if _is_public(f"{file}::~{mark}", screen) else f"~{mark}"


def _shows_a_private_parameter(node_id: str, parameters: dict[str, Any], screen: Screen) -> bool:
    """A parameter's name can mark it as a secret, and escapes in an ID can hide an address."""
    return any(
        isinstance(value, str)
        and value.encode("unicode_escape").decode() in node_id
        and (has_email_address(value) or screen.content({name: value}) != {name: value})
        for name, value in parameters.items()
    )


def _names(catalog: Catalog, screen: Screen) -> Iterator[tuple[str, str]]:
    """An ID is in every bundle for good. Where it cannot be, the test's place stands in for it."""
    places: Counter[str] = Counter()
    for node_id, fields in catalog.tests.items():
        file, separator, test = well_formed(node_id).partition("::")
        function = file + separator + test.partition("[")[0]
        places[function] += 1
        if _shows_a_private_parameter(node_id, fields.get("parameters", {}), screen) or (
            not _is_public(node_id, screen)
        ):
            numbered = f"{function}[#{places[function]}]"
            yield node_id, _public(numbered + "#" * (numbered in catalog.tests), screen)
        else:
            yield node_id, node_id
