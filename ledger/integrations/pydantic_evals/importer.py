"""A report of pydantic-evals, as `EvaluationReportAdapter` writes it. It holds no totals."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from evalledger.domain.events import Result
from evalledger.domain.suites.imported.figures import Figure
from evalledger.domain.trials import Answer
from evalledger.importing.base import Context, ImportedRun, Shape, SourceFile, parse, reading
from evalledger.importing.logs import Log, Sample, milliseconds, run_of, scored, usage_of
from evalledger.importing.privacy import Screen, extended

_ASSERTIONS = "assertions"
_REPEAT = re.compile(r" \[([1-9][0-9]{0,8})/[0-9]+\]\Z")
_TOKENS = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}


class _Evaluation(Shape):
    """`source` is the evaluator, with its arguments. One that failed has no `value`."""

    value: Any = None
    source: Any = None
    evaluator_version: Any = None


class _Case(Shape):
    name: str
    #: Set where the case was run several times.
    source_case_name: str | None = None
    inputs: Any = None
    expected_output: Any = None
    output: Any = None
    metrics: dict[str, Any] = {}
    assertions: dict[str, _Evaluation] = {}
    scores: dict[str, _Evaluation] = {}
    evaluator_failures: list[_Evaluation] = []
    task_duration: Any = None


class _Report(Shape):
    name: str | None = None
    dataset_name: str | None = None
    cases: list[_Case]
    failures: list[_Case]
    experiment_metadata: dict[str, Any] | None = None


def read_pydantic_evals(source: SourceFile, context: Context) -> list[ImportedRun] | None:
    if not source.first.keys() >= {"name", "cases", "failures"}:
        return None
    with reading(source.path):
        return [run_of(_Reader(parse(_Report, source.document()), context).log(), context)]


class _Reader:
    def __init__(self, report: _Report, context: Context) -> None:
        self._report, self._about = report, report.experiment_metadata or {}
        self._task = report.dataset_name or report.name or "pydantic-evals"
        self._model = str(self._about.get("model") or "unknown")
        self._screen = Screen(context.redactor, other=[self._about], public=self._model)
        # The names that each evaluator gives its results, which a failure of it leaves unscored.
        self._names: dict[str, set[str]] = defaultdict(set)
        for case in report.cases:
            for name, each in (case.assertions | case.scores).items():
                self._names[self._evaluator(each)].add(name)

    def _evaluator(self, evaluation: _Evaluation) -> str:
        return self._screen.digest([evaluation.source, evaluation.evaluator_version])

    def _check(self, name: str) -> str:
        return self._screen.name(f"named/{name}" if name == _ASSERTIONS else name)

    def _items(self, case: _Case) -> Iterator[Result]:
        if held := [each.value is True for each in case.assertions.values()]:
            weight = 1 if case.source_case_name else len(held)
            yield scored(_ASSERTIONS, sum(held) / len(held), weight)
        for name, each in case.assertions.items():
            yield scored(self._check(name), float(each.value is True))
        for name, each in case.scores.items():
            yield scored(self._check(name), extended(each.value), graded=False)
        for failure in case.evaluator_failures:
            lost = self._names.get(self._evaluator(failure), set()) - {
                *case.assertions,
                *case.scores,
            }
            yield from (scored(self._check(name), None) for name in sorted(lost))
            yield scored(_ASSERTIONS, None)

    def _sample(self, case: _Case, answer: Answer) -> Sample:
        name = self._screen.name(case.source_case_name or case.name)
        numbered = _REPEAT.search(case.name) if case.source_case_name else None
        row = {"input": case.inputs, "target": case.expected_output}
        return Sample(
            name, int(numbered[1]) - 1 if numbered else 0, row, answer, [*self._items(case)]
        )

    def log(self) -> Log:
        report, screen = self._report, self._screen
        samples = [self._sample(case, _answer(case)) for case in report.cases]
        samples += [self._sample(case, Answer(error="SAMPLE_ERROR")) for case in report.failures]
        repeats = 1 + max((sample.repeat for sample in samples), default=0)
        checks = {str(i.check) for each in samples for i in each.items if i.score is not None}
        figures = [
            Figure(name=name, check=name, statistic="mean", reducer="mean" if repeats > 1 else None)
            for name in sorted(checks - {_ASSERTIONS})
        ]
        # With repeats each case counts alike, and without them each assertion does.
        if _ASSERTIONS in checks:
            how: Any = (
                {"statistic": "mean", "reducer": "mean"} if repeats > 1 else {"statistic": "pooled"}
            )
            figures.insert(0, Figure(name=_ASSERTIONS, check=_ASSERTIONS, **how))
        failed = (
            self._evaluator(each) for case in report.cases for each in case.evaluator_failures
        )
        setup = screen.digest(sorted({*self._names, *failed}))
        return Log(
            rules="pydantic-evals.v1",
            task=self._task,
            provider=self._model.partition(":")[0] if ":" in self._model else "unknown",
            model=self._model,
            settings=screen.settings(self._about) | {"repeat": repeats, "setup": setup},
            screen=screen,
            samples=samples,
            figures=figures,
        )


def _answer(case: _Case) -> Answer:
    usage = usage_of(case.metrics, _TOKENS)
    return Answer(case.output, latency_ms=milliseconds(case.task_duration), usage=usage)
