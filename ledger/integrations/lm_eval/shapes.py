"""The members that are read of lm-evaluation-harness's files, and the hashes among them."""

import sys
from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from pydantic import Field, InstanceOf

from evalledger.importing.base import Shape, parse, reading
from evalledger.importing.spool import Spool, Spooled


def _hash(*texts: str) -> str:
    hasher = sha256()
    for text in texts:
        hasher.update(text.encode("utf-8", "surrogatepass"))
    return hasher.hexdigest()


class Row(Shape, extra="allow"):
    doc_id: int
    doc: Any = None
    target: Any = None
    arguments: Any = None
    resps: list[Any]
    filtered_resps: Any = None
    filter: str | None = None
    metrics: list[str] | None = None
    doc_hash: str = ""
    prompt_hash: str = ""
    target_hash: str = ""

    @property
    def has_its_target(self) -> bool:
        return self.target_hash in ("", _hash(str(self.target)))


class Mark(NamedTuple):
    """What is kept in memory of a row. `hashes` is empty for a row that has none."""

    doc_id: int
    filter: str | None
    hashes: str
    has_its_target: bool


class Rows:
    """A task's rows, which are read again from the spool one at a time."""

    def __init__(self, values: Iterable[Any], spool: Spool) -> None:
        self.marks: list[Mark] = []
        self._values = Spooled[Any](spool)
        for position, value in enumerate(values, 1):
            with reading(f"row {position}"):
                row = parse(Row, value)
            hashes = row.doc_hash and row.doc_hash + row.prompt_hash + row.target_hash
            name = row.filter and sys.intern(row.filter)
            self.marks.append(Mark(row.doc_id, name, hashes, row.has_its_target))
            self._values.append(value)

    def at(self, place: int) -> Row:
        return Row.model_validate(self._values[place])


class _Metric(Shape, extra="allow"):
    metric: Any = None
    aggregation: Any = None

    @property
    def says_higher(self) -> bool | None:
        said = (self.model_extra or {}).get("higher_is_better")
        return said if isinstance(said, bool) else None


class Task(Shape, extra="allow"):
    metric_list: list[_Metric] | None = None
    generation_kwargs: dict[str, Any] | None = None


class _Count(Shape):
    effective: float = Field(ge=0, allow_inf_nan=False, le=2**53)
    original: int = Field(0, ge=0)


class _Config(Shape):
    model: Any = None
    model_args: Any = None
    gen_kwargs: Any = None
    fewshot_seed: Any = None


class Results(Shape):
    results: dict[str, dict[str, Any]]
    configs: dict[str, Task] = {}
    groups: dict[str, Any] | None = None
    group_subtasks: dict[str, list[str]] | None = None
    versions: dict[str, Any] = {}
    counts: dict[str, _Count] = Field({}, alias="n-samples")
    task_hashes: dict[str, str] = {}
    config: _Config = _Config()
    #: Each task's rows, where a script saved all that the harness returned.
    samples: dict[str, InstanceOf[list[Any]] | InstanceOf[Spooled[Any]]] | None = None
    lm_eval_version: Any = None
    #: When the run began.
    date: Any = None
    model_name: str | None = None
    chat_template_sha: str | None = None
    system_instruction_sha: str | None = None

    @cached_property
    def tasks(self) -> list[str]:
        members = self.group_subtasks or {}
        groups = {*(self.groups or {}), *(name for name in members if members[name])}
        return [name for name in self.results if name in self.configs or name not in groups]

    def figures(self, name: str) -> dict[str, Any]:
        """Those of a task or a group, without its alias and its counts."""
        return {
            key: value
            for key, value in self.results.get(name, {}).items()
            if ("," in key or isinstance(value, int | float))
            and key != "sample_len"
            and value != "N/A"
        }

    def filters(self, task: str) -> list[str]:
        names = self.results[task]
        return list(dict.fromkeys(name.partition(",")[2] for name in names if "," in name))

    def covers(self, task: str, rows: list[Mark]) -> bool:
        """Whether the task's hash is that of the rows, as they are or in the harness's order."""
        places = {name: place for place, name in enumerate(self.filters(task))}
        in_order = sorted(rows, key=lambda row: (places.get(row.filter or "", 0), row.doc_id))
        return self.task_hashes.get(task, "") in (
            _hash(*(row.hashes for row in each)) for each in (rows, in_order)
        )
