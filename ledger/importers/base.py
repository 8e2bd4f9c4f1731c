"""What an importer is given, and what it gives back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evalledger.domain.documents import digest_bytes
from evalledger.domain.entries import Draft
from evalledger.domain.events import Retain
from evalledger.domain.evidence import Evidence
from evalledger.domain.pins import Document
from evalledger.domain.redaction import Redactor
from evalledger.inputs.text import read_bytes, read_json
from evalledger.projections.summary import Summary
from evalledger.runs.writer import Declaration, RunWriter


@dataclass
class SourceFile:
    path: Path

    @cached_property
    def digest(self) -> str:
        return digest_bytes(read_bytes(self.path))

    @cached_property
    def json(self) -> Any:
        return read_json(self.path)


@dataclass(frozen=True)
class Context:
    """The ledger as it stands, and the user's `--dataset` files and `--policy`."""

    evidence: Evidence
    redactor: Redactor
    datasets: Sequence[Path]
    policy: Document | None


@dataclass(frozen=True)
class ImportedRun:
    """`drafts` makes the run's events between its start and its conclusion.

    `confirm` sees the recomputed summary before the commit, and may raise to refuse the file.
    """

    declaration: Declaration
    drafts: Callable[[RunWriter], Iterable[Draft]]
    retain: Retain | None = None
    confirm: Callable[[Summary], None] | None = None


# Gives None for a file of another tool.
Importer = Callable[[SourceFile, Context], Iterable[ImportedRun] | None]
