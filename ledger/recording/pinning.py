"""Binding documents and datasets to their names, and finding them again."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalledger.domain.documents import canonical, format_content
from evalledger.domain.entries import Draft, new_draft
from evalledger.domain.errors import InputError
from evalledger.domain.events import CasePinned, Pinned
from evalledger.domain.evidence import Evidence
from evalledger.domain.model import built
from evalledger.domain.pins import Dataset, Document, Kind, Pin
from evalledger.domain.redaction import Redactor
from evalledger.domain.suites.registry import suite_made_for
from evalledger.files.layout import Layout
from evalledger.files.text import read_json, read_json_or_lines
from evalledger.files.unpacking import format_suffix
from evalledger.inputs.datasets import read_dataset_file
from evalledger.inputs.policies import read_policy
from evalledger.projections.pins import PinRecord, pin_record
from evalledger.recording.admission import refuse_private_text
from evalledger.recording.datasets import find_base
from evalledger.recording.erased_text import refuse_erased_text, restorations
from evalledger.recording.setup import check_cases
from evalledger.store.commit import Commit
from evalledger.workspace.opened import Workspace

# The member that marks each kind of JSON document, and those that hold its name and version.
_MARKS: dict[Kind, tuple[str, str, str]] = {
    "dataset": ("cases", "datasetId", "schemaVersion"),
    "policy": ("thresholds", "task", "policyVersion"),
    "criteria": ("evaluationCriteriaId", "evaluationCriteriaId", "evaluationCriteriaVersion"),
    "prompt": ("promptVersion", "role", "promptVersion"),
    "schema": ("$schema", "title", "version"),
}


def is_pinned(evidence: Evidence, pin: Pin) -> bool:
    """Raises if the pin's name and version are bound to other content."""
    entry = evidence.first(pin.stream)
    if entry and (bound := entry.event_of(Pinned).pin.digest) != pin.digest:
        raise InputError(
            "PIN_CONFLICT",
            f"the {pin.kind} {pin} is pinned to {bound}, and this one hashes to {pin.digest}",
            "A name and version never change their content. Give this one a new version.",
        )
    return entry is not None


def add_pin(commit: Commit, item: Document | Dataset, redactor: Redactor | None) -> None:
    """Pin `item`, or give its pin back the cases that were readmitted.

    Erased text is refused, and with a `redactor` so is private text.
    """
    if is_pinned(commit, item.pin):
        if isinstance(item, Dataset):
            commit.add(restorations(commit, item))
        return
    if isinstance(item, Dataset):
        refuse_erased_text(commit, item)
    if redactor:
        refuse_private_text(item, redactor)
    commit.add(_drafts(item))


def _drafts(item: Document | Dataset) -> Iterator[Draft]:
    stream = item.pin.stream
    if isinstance(item, Document):
        yield Draft(stream, Pinned(pin=item.pin), format_content(item.body))
        return
    pinned = Pinned(pin=item.pin, cases=len(item.rows), base=item.base)
    yield Draft(stream, pinned, canonical(item.header))
    for row in item.rows:
        event = built(CasePinned, {"case": row.id, "base_case": row.base_case})
        yield new_draft((stream, event, row.body))


def pin_file(
    workspace: Workspace,
    path: Path,
    kind: Kind | None,
    name: str | None,
    version: str | None,
    layout: Layout,
) -> PinRecord:
    item = _read_pinnable(path, kind, name, version, layout)
    with workspace.app.commit() as commit:
        if isinstance(item, Dataset):
            base = find_base(commit, item, [])
            if suite := suite_made_for(item.header):
                check_cases(suite, item, base, path)
        add_pin(commit, item, None if workspace.settings.test_data else workspace.redactor)
        entry = commit.first(item.pin.stream)
        assert entry is not None
        return pin_record(entry)


def _read_pinnable(
    path: Path, kind: Kind | None, name: str | None, version: str | None, layout: Layout
) -> Document | Dataset:
    suffix = format_suffix(path)
    if suffix == ".toml" and kind in (None, "policy"):
        return read_policy(path, name, version)
    body: Any = []
    if kind not in (None, "dataset"):
        body = read_json(path)
    elif suffix == ".json":
        body = read_json_or_lines(path)
    members = body if isinstance(body, dict) else {}
    kind = kind or next((each for each, marks in _MARKS.items() if marks[0] in members), None)
    if kind == "policy":
        return read_policy(path, name, version)
    name = name or Path(path.name.removesuffix(".gz")).stem
    if kind == "dataset" or (kind is None and isinstance(body, list)):
        return read_dataset_file(path, name, version, layout=layout)
    if kind is None:
        raise InputError(
            "UNKNOWN_DOCUMENT", f"{path}: cannot tell what kind of document this is", "Use --kind."
        )
    _, own_name, own_version = _MARKS[kind]
    try:
        return Document.of(
            kind, members.get(own_name, name), members.get(own_version, version), body
        )
    except InputError as error:
        raise error.at(path) from error
