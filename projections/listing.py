"""What a list of runs says of each: one line, or its summary. Both are kept as JSON."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from evalledger.domain.evidence import Evidence
from evalledger.domain.metrics import Metric
from evalledger.projections.notes import read_notes, read_revocations

if TYPE_CHECKING:
    from evalledger.projections.summary import Summary

_OF_RUNTIME = ("provider", "subject", "artifacts")


class RunLine(NamedTuple):
    """The part of a `Summary` that a table of runs shows. `figure` is its `headline` metric."""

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
    declared_id: str
    tags: dict[str, str]
    runtime: dict[str, Any]
    headline: str | None
    figure: dict[str, Any] | None
    voided: object = None
    revocations: object = ()

    @property
    def metric(self) -> Metric | None:
        return None if self.figure is None else Metric.model_validate(self.figure)


class RunFilter(NamedTuple):
    """A run must meet every part that is given. `since` is a time as events spell it."""

    suite: str | None = None
    model: str | None = None
    tags: Mapping[str, str] | None = None
    verdict: str | None = None
    since: str | None = None

    def admits(self, run: RunLine) -> bool:
        from evalledger.domain.lineage import name_key

        return (
            (self.suite is None or name_key(self.suite) == name_key(run.suite))
            and (self.model is None or name_key(self.model) in _model_names(run))
            and (not self.tags or self.tags.items() <= run.tags.items())
            and self.verdict in (None, run.verdict)
            and run.started_at >= (self.since or "")
        )


def _model_names(run: RunLine) -> tuple[str, str]:
    from evalledger.domain.lineage import name_key

    return name_key(run.model), name_key(f"{run.runtime['provider']}/{run.model}")


def format_line(summary: Summary) -> bytes:
    runtime, metric = summary.identity["runtime"], summary.metrics.get(summary.headline or "")
    own = {
        "model": runtime["model"],
        "runtime": {name: runtime[name] for name in _OF_RUNTIME if name in runtime},
        "figure": metric and metric.model_dump(exclude_none=True),
    }
    names = [name for name in RunLine._fields if name not in RunLine._field_defaults]
    return orjson.dumps([own[name] if name in own else getattr(summary, name) for name in names])


def parse_line(row: bytes, remarks: dict[str, Any] | None) -> RunLine:
    if remarks:
        return RunLine(*orjson.loads(row), remarks.get("voided"), remarks.get("revocations"))  # type: ignore[call-arg]
    return RunLine(*orjson.loads(row))


def format_summary(summary: Summary) -> bytes:
    return json.dumps(summary.model_dump()).encode()


def parse_summary(row: bytes, remarks: dict[str, Any] | None) -> Summary:
    from evalledger.projections.summary import Summary

    summary = Summary.model_validate_json(row)
    return summary.model_copy(update=remarks) if remarks else summary


def summary_json(row: bytes, remarks: dict[str, Any] | None) -> bytes:
    return format_summary(parse_summary(row, remarks)) if remarks else row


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
