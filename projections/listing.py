"""What a list of runs says of each: one line, or its summary. Both are kept as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from evalledger.domain.evidence import Evidence
from evalledger.projections.notes import read_notes, read_revocations
from evalledger.projections.summary import Summary


class RunLine(NamedTuple):
    """The part of a `Summary` that a table of runs shows."""

    run_id: str
    label: str | None
    started_at: str
    suite: str
    model: str
    purpose: str
    source: str
    status: str
    verdict: str | None
    source_run: str | None
    is_contradicted: bool
    voided: object = None
    revocations: object = ()


def format_line(summary: Summary) -> bytes:
    model = summary.identity["runtime"]["model"]
    names = [name for name in RunLine._fields if name not in RunLine._field_defaults]
    return orjson.dumps([model if name == "model" else getattr(summary, name) for name in names])


def parse_line(row: bytes, remarks: dict[str, Any] | None) -> RunLine:
    if remarks:
        return RunLine(*orjson.loads(row), remarks.get("voided"), remarks.get("revocations"))  # type: ignore[call-arg]
    return RunLine(*orjson.loads(row))


def format_summary(summary: Summary) -> bytes:
    return json.dumps(summary.model_dump()).encode()


def parse_summary(row: bytes, remarks: dict[str, Any] | None) -> Summary:
    summary = Summary.model_validate_json(row)
    return summary.model_copy(update=remarks) if remarks else summary


def read_remarks(evidence: Evidence, annotated: Iterable[str]) -> dict[str, dict[str, Any]]:
    """By run, the fields of its summary that other streams give. `annotated` runs have notes."""
    remarks: dict[str, dict[str, Any]] = defaultdict(dict)
    for run_id in annotated:
        notes = read_notes(evidence, run_id)
        remarks[run_id] = {"voided": notes.void, "sign_offs": notes.sign_offs}
    for revocation in read_revocations(evidence):
        for run_id in evidence.find_runs(("uses", revocation.dependency)):
            remarks[run_id].setdefault("revocations", []).append(revocation)
    return remarks
