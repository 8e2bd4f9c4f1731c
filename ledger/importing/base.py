"""What an importer is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from evalledger.domain.errors import InputError
from evalledger.domain.events import Event, Retain
from evalledger.domain.evidence import Evidence
from evalledger.domain.model import Model, ModelT, validated
from evalledger.domain.pins import Document
from evalledger.domain.redaction import Redactor
from evalledger.importing.files import AS_WRITTEN, SourceFile
from evalledger.importing.spool import ARRAYS, Spool
from evalledger.projections.summary import Summary
from evalledger.recording.declaration import Declaration
from evalledger.recording.drafting import Job

__all__ = ["Context", "ImportedRun", "Importer", "Shape", "SourceFile", "parse", "reading"]


@dataclass(frozen=True)
class Context:
    """The ledger as it stands, and the user's `--dataset` files and `--policy`."""

    evidence: Evidence
    redactor: Redactor
    datasets: Sequence[Path]
    policy: Document | None
    #: What the settings say ships, as the fields of a runtime.
    ships: dict[str, Any] = field(default_factory=dict)
    #: The files that have been read as a part of another's runs.
    taken: set[Path] = field(default_factory=set)
    #: For the samples of the file in hand.
    spool: Spool = field(default_factory=Spool)


@dataclass(frozen=True)
class ImportedRun:
    """`work` is the run's trials, with the events that hold the tool's own totals.

    `confirm` sees the recomputed summary before the commit, and may raise to refuse the file.
    `part` and `findings` tell the run from others of the same file and identity. `redactor`
    replaces the context's, and `run_id` names an earlier run that holds all that this one would.
    `started_at` is when the file says that the run began.
    """

    declaration: Declaration
    work: Iterable[Job | Event]
    retain: Retain | None = None
    confirm: Callable[[Summary], None] | None = None
    part: str | None = None
    findings: Sequence[str] = ()
    redactor: Redactor | None = None
    run_id: str | None = None
    started_at: datetime | None = None


# Gives None for a file of another tool.
Importer = Callable[[SourceFile, Context], Iterable[ImportedRun] | None]


class Shape(Model, extra="ignore"):
    """The members that are read of an object in another tool's file."""


class CamelShape(Shape, alias_generator=to_camel):
    """The same, where the file's names are in camelCase."""


def as_object(value: Any) -> dict[str, Any]:
    """For a member that may hold anything. Whatever is not an object counts as an empty one."""
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    """The objects in an array, and none for any other value."""
    return (each for each in (value if isinstance(value, ARRAYS) else ()) if isinstance(each, dict))


def parse(shape: type[ModelT], value: Any) -> ModelT:
    return validated(shape, value, "BAD_IMPORT", AS_WRITTEN)


def moment(value: Any) -> datetime | None:
    """Of seconds since 1970, or of ISO 8601 text. A time with no zone is no known moment."""
    try:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value, UTC)
        found = datetime.fromisoformat(value)
        return found.astimezone(UTC) if found.tzinfo else None
    except (TypeError, ValueError, OverflowError, OSError):
        return None


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any fault in the input."""
    try:
        yield
    except InputError as error:
        if error.message.startswith(str(place)):
            raise
        raise error.at(place) from error
    except RecursionError:
        raise InputError("BAD_JSON", f"{place}: it is nested too deeply", AS_WRITTEN) from None
