"""The members that are read of promptfoo's results, versions 1 to 3."""

from typing import Any

from pydantic import Field, field_validator

from evalledger.importing.base import CamelShape
from evalledger.importing.spool import Spooled

_ERROR = 2
# promptfoo gives up at the first reply with one of these, and saves its row without counting it.
_FATAL_STATUSES = (401, 403, 404, 501)


class Provider(CamelShape):
    id: str = "unknown"
    label: str | None = None


class Prompt(CamelShape):
    raw: Any = None
    label: str | None = None
    display: str | None = None

    @property
    def name(self) -> Any:
        return self.label or self.display or self.raw


class Test(CamelShape):
    vars: dict[str, Any] | None = None
    assertions: list[dict[str, Any]] | None = Field(None, alias="assert")
    description: Any = None
    threshold: Any = None
    options: dict[str, Any] | None = None
    provider: Any = None
    provider_output: Any = None
    assert_scoring_function: Any = None
    #: The only providers and prompts that it runs with.
    providers: Any = None
    prompts: Any = None

    @property
    def is_for_all_columns(self) -> bool:
        return self.providers is None and self.prompts is None

    def option(self, name: str) -> Any:
        return (self.options or {}).get(name)


class _Response(CamelShape):
    output: Any = None
    error: Any = None
    cached: bool | None = None
    finish_reason: Any = None
    token_usage: dict[str, Any] | None = None
    metadata: Any = None
    raw: Any = None


class Component(CamelShape):
    """The result of one assertion. Those of a set follow it, as well as being inside it."""

    assertion: dict[str, Any] | None = None
    passed: Any = Field(None, alias="pass")
    score: Any = None
    component_results: list[Any] | None = None
    metadata: Any = None


class _Grading(CamelShape):
    named_score_weights: dict[str, Any] | None = None
    component_results: list[Component | None] | None = None
    reason: Any = None


class Row(CamelShape):
    success: bool
    score: Any = None
    named_scores: dict[str, Any] | None = None
    failure_reason: int | None = None
    error: Any = None
    test_idx: int | None = None
    prompt_idx: int | None = Field(None, ge=0)
    provider: Provider = Provider()
    prompt: Prompt = Prompt()
    vars: dict[str, Any] | None = None
    test_case: Test | None = None
    response: _Response | None = None
    grading_result: _Grading | None = None
    latency_ms: Any = None

    @property
    def is_error(self) -> bool:
        """`error` is also set when an assertion fails, and old rows give no reason."""
        if self.success or self.failure_reason:
            return not self.success and self.failure_reason == _ERROR
        response = self.response or _Response()
        return bool(response.error) or (self.grading_result is None and response.output is None)

    @property
    def is_fatal(self) -> bool:
        match self.response and self.response.metadata:
            case {"http": {"status": status}}:
                return status in _FATAL_STATUSES
        return False

    @property
    def assertions_run(self) -> list[dict[str, Any]]:
        components = self.grading_result and self.grading_result.component_results
        return [each.assertion for each in components or [] if each and each.assertion]


class Totals(CamelShape):
    score: Any = None
    test_pass_count: int = 0
    test_fail_count: int = 0
    test_error_count: int = 0
    named_scores: dict[str, Any] = {}
    named_scores_count: dict[str, Any] = {}
    named_score_weights: dict[str, Any] = {}

    @property
    def tests(self) -> int:
        return self.test_pass_count + self.test_fail_count + self.test_error_count


class Column(Prompt):
    provider: str | None = None
    metrics: Totals | None = None


class _Head(CamelShape):
    prompts: list[Column] = []

    @field_validator("prompts", mode="before")
    @classmethod
    def _from_version_1(cls, prompts: Any) -> Any:
        if not isinstance(prompts, list):
            return prompts
        return [{"raw": each} if isinstance(each, str) else each for each in prompts]


class _Line(CamelShape):
    test: Test | None = None


class _Table(CamelShape):
    head: _Head = _Head()
    body: list[_Line] = []

    @field_validator("body", mode="before")
    @classmethod
    def _without_outputs(cls, lines: Any) -> Any:
        return list(map(_Line.model_validate, lines)) if isinstance(lines, Spooled) else lines


class Stats(CamelShape):
    successes: int
    failures: int
    errors: int = 0

    @property
    def tests(self) -> int:
        return self.successes + self.failures + self.errors


class Results(CamelShape):
    """All but the rows."""

    prompts: list[Column] = []
    table: _Table = _Table()
    stats: Stats | None = None
    version: Any = None
    #: From version 3 on, when the run began.
    timestamp: Any = None


class _Derived(CamelShape):
    name: str
    value: Any = None


class Config(CamelShape):
    providers: Any = None
    env: Any = None
    derived_metrics: list[_Derived] | None = None
    tests: Any = None
    scenarios: Any = None
    default_test: Any = None
    extensions: Any = None
    #: promptfoo's own, from the file's `metadata`.
    version: Any = None
    #: With the file's `runtimeOptions` on top.
    evaluate_options: dict[str, Any] | None = None

    def option(self, name: str) -> Any:
        return (self.evaluate_options or {}).get(name)
