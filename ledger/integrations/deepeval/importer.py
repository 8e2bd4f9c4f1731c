"""A DeepEval test run: one of its `test_run_*.json`, or `.deepeval/.latest_test_run.json`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalledger.domain.events import Result
from evalledger.domain.suites.imported.figures import Figure
from evalledger.domain.trials import Answer, Step
from evalledger.importing.base import Context, ImportedRun, SourceFile, parse, reading
from evalledger.importing.logs import Log, Sample, milliseconds, run_of, scored
from evalledger.importing.privacy import Screen, extended, storable
from evalledger.integrations.deepeval.shapes import TestCase, TestRun

_PASS_RATE = "pass_rate"


def read_deepeval(source: SourceFile, context: Context) -> list[ImportedRun] | None:
    run = source.first.get("testRunData", source.first)
    if not isinstance(run, dict) or not run.keys() >= {"testCases", "metricsScores"}:
        return None
    with reading(source.path):
        source.document()
        return [run_of(_log(parse(TestRun, run), context), context)]


def _names(metric: str, screen: Screen) -> tuple[str, str]:
    """Of a metric's mean score, and of the share of cases that met its threshold."""
    return screen.name(f"{metric}/score"), screen.name(f"{metric}/{_PASS_RATE}")


def _items(case: TestCase, screen: Screen) -> Iterator[Result]:
    yield scored(_PASS_RATE, None if case.success is None else float(case.success))
    for each in case.metrics_data or []:
        score, passed = _names(each.name, screen)
        value = None if each.success is None else extended(each.score)
        yield scored(score, value, graded=False)
        yield scored(passed, None if value is None else float(each.success or 0))


def _sample(name: str, case: TestCase, screen: Screen) -> Sample:
    row, output = {"input": case.input, "target": case.expected_output}, case.actual_output
    if case.turns is not None:
        # A simulated user's turns differ from run to run, so they are no part of the case.
        asked = case.scenario or [turn.content for turn in case.turns if turn.role == "user"]
        row = {"input": asked, "target": case.expected_outcome}
        output = [turn.model_dump() for turn in case.turns]
    if case.context:
        row["context"] = case.context
    steps = [
        Step(
            "tool", storable({"name": t.name, "arguments": t.input_parameters, "result": t.output})
        )
        for t in case.tools_called or []
    ]
    answer = Answer(output, latency_ms=milliseconds(case.completion_time), steps=steps)
    return Sample(screen.name(name), 0, row, answer, list(_items(case, screen)))


def _samples(cases: list[TestCase], screen: Screen) -> Iterator[Sample]:
    """Under pytest, the cases of one test function share its name."""
    seen: Counter[str] = Counter()
    for case in sorted(cases, key=lambda case: case.order or 0):
        seen[case.name] += 1
        name = case.name if seen[case.name] == 1 else f"{case.name}#{seen[case.name]}"
        yield _sample(name, case, screen)


def _reported(run: TestRun, screen: Screen) -> Iterator[tuple[str, float | None]]:
    if run.tests:
        yield _PASS_RATE, (run.test_passed or 0) / run.tests
    # With traces, a metric's totals also cover their spans.
    for totals in [] if any(case.trace for case in run.test_cases) else run.metrics_scores:
        score, passed = _names(totals.metric, screen)
        if totals.scores:
            yield score, extended(sum(totals.scores) / len(totals.scores))
        if totals.passes + totals.fails:
            yield passed, totals.passes / (totals.passes + totals.fails)


def _settings(run: TestRun, cases: list[TestCase], screen: Screen) -> dict[str, Any]:
    measured = [each for case in cases for each in case.metrics_data or []]
    marks = {screen.digest([each.name, each.threshold, each.strict_mode]) for each in measured}
    graders = {screen.model(each.evaluation_model) for each in measured if each.evaluation_model}
    setup = screen.digest([sorted(marks), run.hyperparameters, run.prompts or None])
    return {"setup": setup} | ({"graders": sorted(graders)} if graders else {})


def _log(run: TestRun, context: Context) -> Log:
    given = {name.lower(): value for name, value in (run.hyperparameters or {}).items()}
    model = str(given.get("model") or "unknown")
    screen = Screen(context.redactor, other=[run.hyperparameters], public=model)
    cases = [*run.test_cases, *run.conversational_test_cases]
    samples = list(_samples(cases, screen))
    checks = dict.fromkeys(str(item.check) for sample in samples for item in sample.items)
    return Log(
        rules="deepeval.v1",
        task=run.dataset_alias or "deepeval",
        provider="unknown",
        model=model,
        settings=_settings(run, cases, screen),
        screen=screen,
        samples=samples,
        reported=dict(_reported(run, screen)),
        figures=[
            Figure(name=check, check=check, statistic="mean")
            for check in sorted(checks, key=lambda check: (check != _PASS_RATE, check))
        ],
        lacks_samples=len(samples) < run.tests,
        cases_run=run.tests,
    )
