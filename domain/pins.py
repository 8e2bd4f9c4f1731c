"""Pins: a name and version bound for ever to the digest of a document.

A dataset is a JSON object with a list of `cases`, each with a unique `id`. It is stored as its
header and one piece per case, all in canonical form, so that one case can be disclosed or erased
and the public digest is still the SHA-256 of the pieces put back together.
"""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson

from evalledger.domain import streams
from evalledger.domain.documents import canonical, digest, digest_bytes, utf16_order
from evalledger.domain.errors import InputError
from evalledger.domain.model import (
    MAX_NAME_LENGTH,
    MAX_SAFE_INTEGER,
    Digest,
    Model,
    Name,
    maker,
    validated,
)

Kind = Literal["dataset", "policy", "schema", "criteria", "prompt"]
# Rules go into every bundle. Datasets and prompts go in only on request.
PUBLIC_KINDS = frozenset({"policy", "schema", "criteria"})
MAX_CASES = 5_000_000


def pin_stream(kind: Kind, name: str, version: str) -> str:
    return streams.PINS + hashlib.sha256(orjson.dumps([kind, name, version])).hexdigest()[:32]


class Pin(Model):
    kind: Kind
    name: Name
    version: Name
    digest: Digest

    @property
    def stream(self) -> str:
        return pin_stream(self.kind, self.name, self.version)

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"


def _pin(kind: Kind, name: Any, version: Any, content_digest: Any) -> Pin:
    version = content_digest if version is None else version
    members = {"kind": kind, "name": name, "version": version, "digest": content_digest}
    return validated(Pin, members, "BAD_PIN", "A pin's name and version are short strings.")


@dataclass(frozen=True)
class Document:
    """A policy, schema, criteria or prompt. `body` is None where its text is not at hand."""

    pin: Pin
    body: Any

    @classmethod
    def of(cls, kind: Kind, name: str, version: str | None, body: Any) -> "Document":
        return cls(_pin(kind, name, version, digest(body)), body)


class Row(NamedTuple):
    """One case of a dataset. `body` is None where it was withheld or erased."""

    id: str
    body: bytes | None
    base_case: str | None = None

    def parse(self) -> dict[str, Any]:
        assert self.body is not None
        case: dict[str, Any] = orjson.loads(self.body)
        return case


new_row = maker(Row)


def parse_header(body: bytes) -> dict[str, Any]:
    """RFC 8785 writes a large float as digits, and takes it back only as a float."""

    def number(digits: str) -> float:
        return int(digits) if abs(float(digits)) <= MAX_SAFE_INTEGER else float(digits)

    header: dict[str, Any] = json.loads(body, parse_int=number)
    return header


class DatasetHasher:
    """The digest of a whole dataset, from its header and its cases' canonical bytes in order."""

    def __init__(self, header: dict[str, Any]) -> None:
        cases = utf16_order("cases")
        before = canonical({k: v for k, v in header.items() if utf16_order(k) < cases})[1:-1]
        after = canonical({k: v for k, v in header.items() if utf16_order(k) > cases})[1:-1]
        self._hash = hashlib.sha256(b"{" + before + (b"," if before else b"") + b'"cases":[')
        self._end = b"]" + (b"," if after else b"") + after + b"}"
        self._separator = b""

    def add(self, body: bytes) -> None:
        self._hash.update(self._separator + body)
        self._separator = b","

    def digest(self) -> str:
        whole = self._hash.copy()
        whole.update(self._end)
        return "sha256:" + whole.hexdigest()


@dataclass(frozen=True)
class Dataset:
    pin: Pin
    header: dict[str, Any]
    rows: Sequence[Row]
    base: Pin | None

    @classmethod
    def of(cls, document: Any, name: str, version: str | None = None) -> "Dataset":
        """Take a dataset, or a bare list of cases. Its own name and version come first."""
        if isinstance(document, list):
            document = {"cases": document}
        if not isinstance(document, dict) or not isinstance(document.get("cases"), list):
            raise InputError(
                "BAD_DATASET", "not a dataset", "Give a list of cases, or an object with `cases`."
            )
        header = {key: value for key, value in document.items() if key != "cases"}
        base = base_of(header)
        rows = _rows(document["cases"], has_base=base is not None)
        hasher = DatasetHasher(header)
        for row in rows:
            hasher.add(row.body or b"")
        name = header.get("datasetId", name)
        version = header.get("schemaVersion", version)
        return cls(_pin("dataset", name, version, hasher.digest()), header, rows, base)


def pin_of(dataset: Dataset | Pin) -> Pin:
    return dataset.pin if isinstance(dataset, Dataset) else dataset


def base_of(header: dict[str, Any]) -> Pin | None:
    base = header.get("baseDataset")
    if base is None:
        return None
    if not isinstance(base, dict):
        raise InputError("BAD_DATASET", "baseDataset needs a datasetId, a version and a digest")
    return _pin("dataset", base.get("datasetId"), base.get("version"), base.get("digest"))


def case_id(value: Any) -> str:
    """A case's ID as text. An integer ID and its decimal spelling name the same case."""
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or not 0 < len(text) <= MAX_NAME_LENGTH:
        raise InputError(
            "BAD_CASE_ID",
            "the case has no usable ID",
            f"An ID is an integer, or a string of 1 to {MAX_NAME_LENGTH} characters.",
        )
    return text


def names_in(case: Any, *, has_base: bool) -> tuple[str, str | None]:
    """A case's ID, and that of its base case."""
    name = case_id(case.get("id") if isinstance(case, dict) else None)
    return name, case_id(case.get("baseCaseId")) if has_base else None


def _rows(cases: list[Any], *, has_base: bool) -> list[Row]:
    if not 0 < len(cases) <= MAX_CASES:
        raise InputError(
            "BAD_DATASET",
            f"the dataset has {len(cases):,} cases",
            f"A dataset holds from 1 to {MAX_CASES:,} cases.",
        )
    rows: dict[str, Row] = {}
    for number, case in enumerate(cases, 1):
        try:
            name, base_case = names_in(case, has_base=has_base)
            if name in rows:
                raise InputError("DUPLICATE_CASE", f"the ID {name!r} is repeated", "Rename one.")
            rows[name] = new_row((name, canonical(case), base_case))
        except InputError as error:
            raise error.at(f"case {number}") from error
    return list(rows.values())


def digest_of_ids(ids: Collection[str]) -> str:
    """Stands for a set of case IDs that is too long for an event: the sorted IDs, as JSON."""
    order = None if all(map(str.isascii, ids)) else utf16_order
    # For a list of strings orjson writes exactly the form of RFC 8785, many times faster.
    return digest_bytes(orjson.dumps(sorted(ids, key=order)))
