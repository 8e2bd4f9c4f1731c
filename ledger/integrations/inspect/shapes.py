"""The members that are read of an Inspect log, from format version 1 on."""

import math
from functools import cached_property
from typing import Any

from pydantic import Field, model_validator

from evalledger.importing.base import Shape

_ATTACHMENT = "attachment://"


class Reported(Shape):
    """`group` names the metric that gave this value among several."""

    name: str
    value: Any = None
    group: str | None = None
    params: dict[str, Any] = {}
    options: dict[str, Any] = {}


class Entry(Shape):
    """The figures of a scorer, or of the key `name` of its values, under one reducer."""

    name: str
    scorer: str | None = None
    reducer: str | None = None
    scored_samples: int | None = None
    unscored_samples: int | None = None
    params: Any = {}
    metrics: dict[str, Reported] = {}

    @property
    def source(self) -> str:
        return self.scorer or self.name


class Results(Shape):
    total_samples: int = Field(0, ge=0)
    completed_samples: int = Field(0, ge=0)
    #: Set where a run was told to stop, and yet counts as a success.
    logged_samples: int | None = None
    early_stopping: dict[str, Any] | None = None
    scores: list[Entry] = []

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, data: Any) -> Any:
        if isinstance(data, dict) and "scores" not in data and isinstance(data.get("scorer"), dict):
            return {**data, "scores": [{**data["scorer"], "metrics": data.get("metrics", {})}]}
        return data


class Config(Shape, extra="allow"):
    limit: Any = None
    epochs: int | None = Field(None, ge=1)
    epochs_reducer: list[str] | None = None


class _Dataset(Shape):
    #: Its size before any limit.
    samples: int | None = Field(None, ge=0)
    sample_ids: list[Any] | None = None


class Spec(Shape):
    eval_id: Any = None
    created: Any = None
    packages: dict[str, Any] = {}
    task: str
    task_file: str | None = None
    task_version: int | str = 0
    task_args: dict[str, Any] = {}
    model: str
    model_base_url: str | None = None
    model_args: dict[str, Any] = {}
    model_generate_config: dict[str, Any] = {}
    model_roles: Any = None
    dataset: _Dataset = _Dataset()
    config: Config = Config()
    scorers: list[dict[str, Any]] | None = None
    metrics: Any = None
    metadata: Any = None


class _Step(Shape):
    solver: str
    params: dict[str, Any] = {}


class _Plan(Shape):
    steps: list[_Step] = []
    config: dict[str, Any] = {}


class Header(Shape):
    status: str = "started"
    invalidated: bool = False
    eval: Spec
    plan: _Plan = _Plan()
    results: Results | None = None
    stats: dict[str, Any] | None = None

    @property
    def entries(self) -> list[Entry]:
        return self.results.scores if self.results else []

    @property
    def is_complete(self) -> bool:
        return self.status == "success" and (self.results or Results()).logged_samples is None

    @cached_property
    def is_from_vitals(self) -> bool:
        """vitals writes these logs from R, and numbers the arguments that have no name."""
        params = [each.params | each.options for e in self.entries for each in e.metrics.values()]
        params += [step.params for step in self.plan.steps]
        is_r = (self.eval.task_file or "").lower().endswith((".r", ".rmd"))
        return is_r or any("1" in each for each in params)


class _Edit(Shape):
    value: Any = None
    provenance: Any = None


class Score(Shape):
    value: Any = None
    answer: Any = None
    explanation: Any = None
    reason: Any = None
    history: list[_Edit] | None = None

    @property
    def is_excluded(self) -> bool:
        return (
            self.reason == "excluded" and isinstance(self.value, float) and math.isnan(self.value)
        )


class ReducedScore(Shape):
    sample_id: int | str | None = None
    value: Any = None


class Reduction(Shape):
    scorer: str
    reducer: str | None = None
    samples: list[ReducedScore]


class Message(Shape):
    role: str = "assistant"
    content: str | list[dict[str, Any]] = ""


class _Choice(Shape):
    message: Message
    stop_reason: str | None = None


class _Output(Shape):
    model: str | None = None
    choices: list[_Choice] = []
    #: What was scored. An agent sets it to the answer that it submits.
    completion: str | None = None


class Record(Shape):
    """One epoch of one sample. Version 1 has a single `score`."""

    id: int | str
    epoch: int = Field(1, ge=1)
    input: str | list[Message]
    target: Any = ""
    choices: list[Any] | None = None
    output: _Output = _Output()
    scores: dict[str, Score] | None = None
    score: Score | None = None
    metadata: dict[str, Any] | None = None
    model_usage: dict[str, dict[str, Any]] = {}
    started_at: Any = None
    working_time: float | None = None
    error: dict[str, Any] | None = None
    limit: Any = None
    attachments: dict[str, str] = {}
    events: Any = None
    messages: Any = None

    def resolved(self, value: Any) -> Any:
        """A long text may be stored once, as an attachment, and be named wherever it stands."""
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return self.attachments.get(value.removeprefix(_ATTACHMENT), value)
        return value
