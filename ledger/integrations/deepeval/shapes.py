"""The members that are read of a DeepEval test run."""

from typing import Any

from pydantic import Field

from evalledger.importing.base import CamelShape


class Measurement(CamelShape):
    name: str
    score: Any = None
    success: bool | None = None
    threshold: Any = None
    strict_mode: Any = None
    evaluation_model: str | None = None


class ToolCall(CamelShape):
    name: str
    input_parameters: Any = None
    output: Any = None


class Turn(CamelShape):
    role: str
    content: Any = None


class TestCase(CamelShape):
    """A conversation has `turns` and a `scenario`, in place of an input and an output."""

    name: str
    order: int | None = None
    input: Any = None
    actual_output: Any = None
    expected_output: Any = None
    context: Any = None
    turns: list[Turn] | None = None
    scenario: Any = None
    expected_outcome: Any = None
    tools_called: list[ToolCall] | None = None
    completion_time: Any = None
    success: bool | None = None
    metrics_data: list[Measurement] | None = None
    trace: Any = None


class Totals(CamelShape):
    metric: str
    scores: list[float]
    passes: int = Field(0, ge=0)
    fails: int = Field(0, ge=0)


class TestRun(CamelShape):
    test_cases: list[TestCase]
    conversational_test_cases: list[TestCase] = []
    metrics_scores: list[Totals] = []
    test_passed: int | None = Field(None, ge=0, le=2**31)
    test_failed: int | None = Field(None, ge=0, le=2**31)
    hyperparameters: dict[str, Any] | None = None
    prompts: Any = None
    dataset_alias: str | None = None

    @property
    def tests(self) -> int:
        return (self.test_passed or 0) + (self.test_failed or 0)
