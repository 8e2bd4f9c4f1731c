"""Which dataset and base a user means, among files and pins."""

import re
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike, fspath
from pathlib import Path

import orjson

from evalledger.domain.errors import InputError
from evalledger.domain.events import Pinned
from evalledger.domain.evidence import Evidence
from evalledger.domain.pins import Dataset, Pin, base_of, pin_of, pin_stream
from evalledger.domain.suites.base import Suite
from evalledger.inputs.datasets import read_dataset_file
from evalledger.inputs.source import SuiteSource
from evalledger.projections.pins import DatasetReader, list_pins, read_dataset
from evalledger.projections.run import runs_with

DatasetReference = str | PathLike[str] | Dataset


def choose_dataset(
    evidence: Evidence, source: SuiteSource, references: Sequence[DatasetReference]
) -> tuple[Dataset | Pin, list[Dataset | Pin]]:
    """The dataset that the references mean, with all that they name. Pinned ones stay unread."""
    suite = source.suite
    given = [_resolve(evidence, reference, source) for reference in references]
    if not given:
        return source.dataset or _only_candidate(evidence, suite), given
    headers = {pin_of(each): _header(evidence, each) for each in given}
    bases = {(base.name, base.version) for header in headers.values() if (base := base_of(header))}
    candidates = [pin for pin, header in headers.items() if suite.accepts(header)]
    candidates = candidates or [pin for pin in headers if (pin.name, pin.version) not in bases]
    if len(candidates) != 1:
        raise InputError(
            "AMBIGUOUS_DATASET",
            f"a run takes one dataset and its base, not {' and '.join(map(str, headers))}",
            "Leave one out.",
        )
    return next(each for each in given if pin_of(each) == candidates[0]), given


def _header(evidence: Evidence, dataset: Dataset | Pin) -> dict[str, object]:
    reader = dataset if isinstance(dataset, Dataset) else DatasetReader(evidence, dataset)
    return reader.header or {}


def _resolve(evidence: Evidence, reference: DatasetReference, source: SuiteSource) -> Dataset | Pin:
    if isinstance(reference, Dataset):
        return reference
    text = fspath(reference)
    if "@" not in text or Path(text).exists():
        return read_dataset_file(Path(text), source.suite.name, layout=source.layout)
    # A name and a version may each hold an @ too.
    for at in re.finditer("@", text):
        with suppress(orjson.JSONEncodeError):  # No pin's name is invalid Unicode.
            if entry := evidence.first(pin_stream("dataset", text[: at.start()], text[at.end() :])):
                return entry.event_of(Pinned).pin
    raise InputError(
        "UNKNOWN_PIN", f"{text} is neither a file nor a pinned dataset", "See `evalledger pins`."
    )


def _only_candidate(evidence: Evidence, suite: Suite) -> Pin:
    """The one pinned dataset that is made for the suite, or else that its runs have used."""
    pins = [record.pin for record in list_pins(evidence) if record.kind == "dataset"]
    candidates = [pin for pin in pins if suite.accepts(_header(evidence, pin))]
    if not candidates:
        runs = runs_with(evidence, ("suite", suite.name))
        candidates = list({run.started.pins["dataset"] for run in runs})
    if len(candidates) != 1:
        pinned = (
            f" These would fit: {', '.join(sorted(map(str, candidates)))}." if candidates else ""
        )
        raise InputError("NO_DATASET", f"{suite.name} needs a dataset", f"Use --dataset.{pinned}")
    return candidates[0]


def find_base(
    evidence: Evidence, dataset: Dataset, given: Sequence[Dataset | Pin]
) -> Dataset | None:
    if (wanted := dataset.base) is None:
        return None
    files = [each for each in given if isinstance(each, Dataset) and each is not dataset]
    base = next((each for each in files if each.pin.stream == wanted.stream), None)
    entry = evidence.first(wanted.stream)
    found = base.pin if base else entry and entry.event_of(Pinned).pin
    if not found:
        raise InputError(
            "BASE_NOT_PINNED",
            f"{dataset.pin} builds on {wanted}, which is not pinned",
            "Pin the base first, or add its file with another --dataset.",
        )
    if found != wanted:
        raise InputError(
            "BASE_DIFFERS",
            f"{dataset.pin} needs {wanted} to hash to {wanted.digest}, and it gives {found.digest}",
            "Use the base that the dataset was made from.",
        )
    base = base or read_dataset(evidence, wanted)
    if base.base:
        raise InputError("BAD_DATASET", f"the base {wanted} has a base of its own", "Flatten it.")
    return base
