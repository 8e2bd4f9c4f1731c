"""A mapping file, which says what each column of a table of results holds."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from evalledger.domain.model import Model, Name, validated
from evalledger.files.layout import Layout
from evalledger.files.toml import read_toml
from evalledger.importing.base import reading

_HINT = 'A mapping looks like: name = "support", then [columns] with output = "…", scores = ["…"].'
Column = Annotated[Name, AfterValidator(lambda name: name.strip().lower())]


class Columns(Model):
    scores: list[Column] = Field(min_length=1, max_length=100)
    output: Column
    case: Column | None = None
    repeat: Column | None = None
    input: Column | None = None
    target: Column | None = None
    error: Column | None = None
    model: Column | None = None
    latency_ms: Column | None = None

    @property
    def named(self) -> list[str]:
        return [*self.scores, *(name for _, name in self if isinstance(name, str))]


class TableMapping(Model):
    name: Name
    provider: Name = "unknown"
    model: Name = "unknown"
    columns: Columns
    table: Layout = Layout()


def read_mapping(path: Path) -> TableMapping:
    document = read_toml(path)
    with reading(path):
        return validated(TableMapping, document, "BAD_MAPPING", _HINT)
