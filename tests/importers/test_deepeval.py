"""Test runs in the shape that DeepEval 4.3 writes."""

from pathlib import Path

import pytest

from support.cli import fails
from support.logs import codes, imported, level, policy, values
from support.shared import write_json
from support.simulator import stored_bytes

pytestmark = pytest.mark.usefixtures("ledger")


def case(order, score, **members):
    passed = score is not None and score >= 0.5
    measured = {"name": "Tone [GEval]", "threshold": 0.5, "success": passed, "reason": "PRIVATE"}
    measured |= {"evaluationModel": "judge"} | ({} if score is None else {"score": score})
    shared = {"name": "test_tone", "order": order, "success": passed, "metricsData": [measured]}
    return shared | (members or {"input": f"Q{order}", "actualOutput": "Hello"})


def saved(wrap=lambda run: run, **changes):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Welcome"}]
    tools = [{"name": "lookup", "inputParameters": {"q": 1}, "output": "found it"}]
    run = {
        "testCases": [case(1, 0.25), case(0, 1.0) | {"toolsCalled": tools}, case(2, None)],
        "conversationalTestCases": [case(3, 0.7, turns=turns)],
        "metricsScores": [
            {"metric": "Tone [GEval]", "scores": [1.0, 0.25, 0.7], "passes": 2, "fails": 1}
        ],
        "hyperparameters": {"Model": "m", "temperature": "0.2"},
        "testPassed": 2,
        "testFailed": 2,
    }
    return write_json(Path("run.json"), wrap(run | changes))


@pytest.mark.parametrize("wrap", [lambda run: run, lambda run: {"testRunData": run}])
def test_figures_are_recomputed(wrap):
    run = imported(saved(wrap))
    wanted = {"pass_rate": 0.5, "Tone [GEval]/pass_rate": 2 / 3, "Tone [GEval]/score": 0.65}
    assert values(run) == pytest.approx(wanted)
    assert {name: m["reported"] for name, m in run["metrics"].items()} == pytest.approx(wanted)
    runtime = run["identity"]["runtime"]
    assert (runtime["model"], runtime["settings"]["graders"]) == ("m", ["judge"])
    assert (codes(run), level(run)) == (["SAMPLES_UNSCORED"], "recomputed")
    stored = stored_bytes(".evalledger")
    assert [text in stored for text in (b"found it", b"Welcome", b"PRIVATE")] == [True, True, False]


def test_a_metric_that_failed_counts_against_a_threshold():
    run = imported(saved(), *policy("Tone [GEval]/pass_rate", min=0.6))
    assert run["verdict"] == "NOT_QUALIFIED"


def test_totals_are_held_to_the_cases():
    fails(3, "TOTALS_CONTRADICT_SAMPLES", "import", saved(testPassed=3, testFailed=1))
    assert "SAMPLES_MISSING" in codes(imported(saved(testPassed=5)))
