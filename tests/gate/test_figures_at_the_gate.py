"""The rules hold for means, classes, budgets, repeats and judges as they do for a plain rate."""

import json
from contextlib import suppress
from typing import NamedTuple

import pytest

from support.attempts import codes, quiz
from support.provider import Provider, Reply

SAME = {"name": "correct", "expected": "{{ label }}"}
CASES = [{"question": f"q{n}", "label": "ab"[n % 2]} for n in range(1, 21)]


def suite_of(metric, kind="equals", members=(), **limit):
    suite = quiz(CASES, check=[SAME | {"kind": kind}], **dict(members))
    return suite | {"threshold": [{"metric": metric, **limit}]}


def used(tokens):
    return {"usage": {"prompt_tokens": tokens, "completion_tokens": 0}}


class Figure(NamedTuple):
    """Six `bad` answers of twenty miss the threshold, whatever the others are."""

    suite: dict
    bad: dict = {"output": "neither"}
    good: dict = {}
    repeat: int = 1


PRICED = {"prices": {"input": 10**6, "output": 0}}
FIGURES = {
    "mean": Figure(suite_of("correct.mean", "token_f1", min=0.9)),
    "mean with repeats": Figure(suite_of("correct.mean", "token_f1", min=0.9), repeat=3),
    "macro-F1": Figure(suite_of("correct.macroF1", "class", min=0.9)),
    "F1": Figure(suite_of("correct.f1[class=a]", "class", min=0.93)),
    "pass@2": Figure(suite_of("correct.pass@2", min=0.9), repeat=2),
    "pass^2": Figure(suite_of("correct.pass^2", min=0.9), repeat=2),
    "latency": Figure(suite_of("latencyP90Ms", max=99), {"latency_ms": 500}, {"latency_ms": 5}),
    "tokens": Figure(suite_of("meanTokens", max=99), used(500), used(5)),
    "cost": Figure(suite_of("totalCost", members=PRICED, max=999), used(500), used(5)),
}
every_figure = pytest.mark.parametrize("figure", FIGURES.values(), ids=FIGURES)


def attempt(ledger, figure, bad=(), lost=(), until=20, **options):
    """Recorded as it happens, and dropped after the case `until`."""
    options = {"model": "m", "repeat": figure.repeat, **options}
    with suppress(KeyboardInterrupt), ledger.record(figure.suite, **options) as run:
        for task in [each for each in run.tasks() if int(each.id) <= until]:
            answer = {"output": task.fields["label"]} | figure.good
            answer |= figure.bad if int(task.id) in bad else {}
            run.add(task, **({"error": "TIMEOUT"} if int(task.id) in lost else answer))
        if until < 20:
            raise KeyboardInterrupt


def check(ledger, figure, **options):
    return ledger.check(figure.suite, model="m", repeat=figure.repeat, **options)


@every_figure
@pytest.mark.parametrize("ending", [{"until": 6}, {"lost": [20]}], ids=["stopped", "one call lost"])
def test_a_run_that_can_no_longer_pass_closes_an_open_gate(ledger, figure, ending):
    attempt(ledger, figure)
    attempt(ledger, figure, **ending)
    assert check(ledger, figure).status == "QUALIFIED"
    attempt(ledger, figure, bad=range(1, 7), **ending)
    found = check(ledger, figure)
    assert (found.status, found.earlier_failures) == ("NOT_QUALIFIED", 1)


@every_figure
def test_a_run_that_could_still_pass_blocks_nobody_but_is_a_setback(ledger, figure):
    attempt(ledger, figure, bad=[1], until=1)
    attempt(ledger, figure, subject={"commit": "b"})
    # One dear answer leaves a total within its budget, so that is no miss.
    limitations = [] if figure is FIGURES["cost"] else ["PASSED_AFTER_FAILURE"]
    assert codes(check(ledger, figure, subject={"commit": "b"})) == limitations
    attempt(ledger, figure)
    assert check(ledger, figure).status == "QUALIFIED"


def test_a_tolerated_error_does_not_set_the_first_answers_aside(ledger):
    figure = FIGURES["latency"]._replace(
        suite=suite_of("latencyP80Ms", members={"max_error_rate": 0.1}, max=99)
    )
    attempt(ledger, figure, bad=[1, 2, 3], until=3)
    attempt(ledger, figure, bad=[4, 5, 6], lost=[20])
    found = check(ledger, figure)
    assert (found.status, "first answers" in found.reasons[0]) == ("NOT_QUALIFIED", True)


@pytest.mark.parametrize("name", ["latency", "cost", "pass@2", "pass^2"])
def test_a_run_from_before_a_threshold_does_not_fail_for_lack_of_its_figure(ledger, name):
    figure = FIGURES[name]
    attempt(ledger, Figure(figure.suite | {"threshold": [{"metric": "correct", "min": 0.9}]}))
    attempt(ledger, figure)
    assert check(ledger, figure).status == "QUALIFIED"


def test_one_answer_without_a_latency_does_not_excuse_the_slow_ones(ledger):
    figure = FIGURES["latency"]
    attempt(ledger, figure._replace(good={}), bad=range(1, 20))
    attempt(ledger, figure)
    assert check(ledger, figure).status == "NOT_QUALIFIED"


def test_a_total_is_pooled_as_that_of_one_run(ledger):
    pooled = suite_of("totalCost", members=PRICED | {"attempts": "pooled"}, max=999)
    figure = Figure(pooled, used(500), used(5))
    attempt(ledger, figure, bad=[1, 2])
    assert check(ledger, figure).status == "NOT_QUALIFIED"
    for _ in range(2):
        attempt(ledger, figure)
    assert check(ledger, figure).status == "QUALIFIED"


@pytest.mark.parametrize("ending", [{"until": 6}, {"lost": [20]}], ids=["stopped", "one call lost"])
def test_a_pool_does_not_hide_a_fall_in_a_run_that_is_not_complete(ledger, ending):
    figure = Figure(suite_of("correct", members={"attempts": "pooled"}, min=0.9))
    for _ in range(10):
        attempt(ledger, figure)
    attempt(ledger, figure, bad=range(1, 7), **ending)
    assert check(ledger, figure).status == "NOT_QUALIFIED"
    attempt(ledger, figure)
    assert check(ledger, figure).status == "QUALIFIED"


def test_a_file_that_misses_one_threshold_does_not_outweigh_another(ledger):
    figure = Figure(suite_of("correct", members={"attempts": "pooled"}, min=0.9))
    figure.suite["threshold"].append({"metric": "correct", "max": 0.99, "critical": False})
    attempt(ledger, figure, bad=[1, 2, 3])
    lines = [{"case": n, "output": case["label"]} for n, case in enumerate(CASES, 1)]
    for _ in range(6):
        ledger.run(figure.suite, responses=lines, model="m")
    assert check(ledger, figure).status == "NOT_QUALIFIED"


@pytest.mark.parametrize(("graded", "status"), [("pass", "QUALIFIED"), ("fail", "NOT_QUALIFIED")])
def test_an_outage_of_the_judge_and_a_rerun(files, graded, status):
    """Each run misses two cases, as is allowed. The grades that the first lacks are the next's."""
    with Provider(lambda seen: Reply(500)) as judge:
        suite = quiz(judge={"endpoint": judge.url, "model": "m"})
        suite["check"].append({"name": "kind", "kind": "judge", "rubric": "It is kind."})
        suite["threshold"].append({"metric": "kind", "min": 1})
        files.run(suite, missed=(1, 2))
        judge.answer = lambda seen: json.dumps({"reason": "So it is.", "verdict": graded})
        files.run(suite, missed=(3, 4))
    assert files.check(suite).status.removesuffix("_WITH_LIMITATIONS") == status


@pytest.mark.parametrize(
    ("refuse", "status"), [(json.loads, "NOT_QUALIFIED"), (open, "QUALIFIED")], ids=["bad", "down"]
)
def test_a_target_that_raises_on_a_bad_answer_is_not_asked_again(ledger, refuse, status):
    failing = {"1", "2", "3"}

    def target(task):
        return refuse("absent") if task.id in failing else "yes"

    ledger.run(quiz(), target=target)
    failing.clear()
    ledger.run(quiz(), target=target)
    assert ledger.check(quiz(), target=target).status == status
