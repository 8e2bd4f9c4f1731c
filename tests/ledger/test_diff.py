"""`diff` finds every real regression, calls nothing else one, and says when it cannot tell."""

import math
from pathlib import Path
from random import Random

import pytest

from evalledger.projections.pairing import Pairing
from evalledger.projections.run import find_run
from support import harness
from support.cli import ask, ok, text
from support.logs import entry, imported, inspect_log, policy, sample
from support.reports import Page
from support.shared import shared, write_json
from support.suites import answers, yes_suite

DOWN = ("TIMEOUT",)


@pytest.fixture
def run(ledger):
    def record(outputs, **members):
        suite = yes_suite(members.pop("cases", len(outputs)), **members)
        return ledger.run(suite, responses=answers(*outputs), model="m").run_id

    return record


@pytest.fixture
def scores(ledger):
    def record(values, *more, **totals):
        known = [value for value in values if value == value]
        figures = entry(mean=sum(known) / len(known), **totals)
        log = inspect_log([sample(*each) for each in enumerate(values)], figures)
        return imported(write_json(Path("log.json"), log), *more)["run_id"]

    return record


def words(*wanted):
    """A check for each word, of which only the first is gated."""
    checks = [{"name": word, "kind": "contains", "expected": word} for word in wanted]
    return {"check": checks, "threshold": [{"metric": wanted[0], "min": 0.9}]}


def undecided(before, after, reason):
    answer = ask("diff", before, after)
    assert (answer.status, answer.error["code"]) == (4, "CANNOT_TELL")
    assert reason in answer.data["cannot_tell"]
    assert answer.data["regression"] is False
    return answer.data


def test_a_fallen_mean_is_a_regression(scores):
    high, low = scores([0.9, 0.94, 0.92] * 4), scores([0.25, 0.3, 0.35] * 4)
    change = ok("diff", high, low, status=1)["metrics"]["s/mean"]
    assert change["paired"] == {"cases": 12, "better": 0, "worse": 12, "p_value": 2 / 2**12}
    assert change["interval"][0] < change["difference"] == pytest.approx(-0.62)
    assert change["interval"][1] < 0
    assert ok("diff", low, high)["improvement"]


def test_the_shared_scores_fall(ledger):
    logs = (shared("faults", "inspect", f"scores_{name}.json") for name in ("high", "low"))
    result = ok("diff", *(imported(log)["run_id"] for log in logs), status=1)
    assert result["metrics"]["tab/mean"]["regression"]


@pytest.mark.parametrize(("few", "many"), [([0.1, 0.2] * 5, [0.7, 0.9] * 5), ([0] * 9, [1] * 9)])
def test_under_a_maximum_lower_is_better(scores, few, many):
    limit = policy("s/mean", max=1)
    low, high = scores(few, *limit), scores(many, *limit)
    assert ok("diff", low, high, status=1)["metrics"]["s/mean"]["better"] == "lower"
    assert ok("diff", high, low)["improvement"]


def test_a_check_can_regress_among_cases_that_already_failed(run):
    before = run(["tone"] * 20, **words("right", "tone"))
    after = run(["tone"] * 5 + ["-"] * 15, **words("right", "tone"))
    result = ok("diff", before, after, status=1)
    assert (result["paired"]["worse"], result["metrics"]["tone"]["paired"]["worse"]) == (0, 15)
    assert text("diff", before, after).stdout.startswith("Regression. Significantly worse: tone.")


def test_many_tests_need_stronger_evidence(run):
    suite = words("x", "a", "b", "c")
    before = run(["a"] * 6 + ["b"] * 3 + ["-"] * 3 + ["c"] * 4 + ["-"] * 4, **suite)
    alone = run(["-"] * 6 + ["b"] * 3 + ["-"] * 3 + ["c"] * 4 + ["-"] * 4, **suite)
    noisy = run(["-"] * 6 + ["-"] * 3 + ["b"] * 3 + ["-"] * 4 + ["c"] * 4, **suite)
    assert ok("diff", before, alone, status=1)["metrics"]["a"]["adjusted_p_value"] == 2 / 2**6
    assert ok("diff", before, noisy)["metrics"]["a"]["adjusted_p_value"] == 3 * 2 / 2**6


def test_a_slice_can_regress_while_the_whole_holds(run):
    cases = [{"question": f"q{n}", "topic": "ab"[n // 10]} for n in range(20)]
    suite = {
        "cases": cases,
        "slices": ["topic"],
        "threshold": [{"metric": "correct[topic=a]", "min": 0.5}],
    }
    before, after = (
        run(["yes"] * 10 + ["no"] * 10, **suite),
        run(["no"] * 10 + ["yes"] * 10, **suite),
    )
    metrics = ok("diff", before, after, status=1)["metrics"]
    assert [name for name, change in metrics.items() if change["regression"]] == [
        "correct[topic=a]"
    ]


def test_more_truncation_is_worse_and_is_no_outage(run):
    cut = ("OUTPUT_TRUNCATED",)
    result = ok("diff", run([cut] + ["no"] * 9), run([cut] * 10), status=1)
    assert result["metrics"]["truncatedRate"]["paired"]["worse"] == 9


def test_unanswered_calls_are_left_out_and_counted(run):
    result = ok("diff", run([DOWN] + ["yes"] * 39), run(["yes"] * 28 + [DOWN] * 12))
    assert result["unanswered"] == {"before": 1, "after": 12}
    assert result["paired"] == {"cases": 27, "better": 0, "worse": 0, "p_value": 1}
    assert result["metrics"]["correct"]["difference"] == 0


def test_an_outage_on_either_side_tells_nothing(run):
    good, outage = run(["yes"] * 20), run([DOWN] * 20)
    assert undecided(outage, good, "no case was answered")["unanswered"]["before"] == 20
    assert undecided(good, outage, "no case was answered")["verdict_lost"]
    undecided(run(["yes"] * 7 + [DOWN] * 13), good, "only 7 of 20 cases")


def test_a_regression_shows_through_a_partial_outage(run):
    ok("diff", run(["yes"] * 30), run(["no"] * 8 + [DOWN] * 22), status=1)


def test_a_scorers_outage_is_no_regression(scores):
    result = undecided(scores([1] * 20), scores([1] * 2 + [float("nan")] * 18), "s has no result")
    assert (result["unanswered"]["after"], result["paired"]["worse"]) == (18, 0)


def test_only_the_same_cases_are_paired(run):
    cases = [{"question": f"q{number}"} for number in range(10)]
    before = run(["yes"] * 10, cases=cases)
    shifted = run(["no"] * 10, cases=[{"question": "new"}, *cases[:9]])
    assert len(undecided(before, shifted, "no case")["different_cases"]) == 10

    edited = [{"question": "other", "note": ""}, *({**case, "note": "n"} for case in cases[1:])]
    result = ok("diff", before, run(["no"] * 10, cases=edited), status=1)
    assert (result["different_cases"], result["paired"]["cases"]) == (["1"], 9)


def test_other_doubts(run, scores):
    undecided(run(["yes"] * 5), run(["no"] * 5), "too few cases (5)")
    undecided(run(["a"] * 8, **words("a")), run(["b"] * 8, **words("b")), "share no metric")
    high, low = (scores([0.5] * 8, custom=total) for total in (0.9, 0.2))
    undecided(high, low, "s/custom got worse")
    assert ok("diff", low, high)["metrics"]["s/custom"]["untested"] == "only its total is known"


def test_a_lost_verdict_leads_the_answer(run):
    before, after = run(["yes"] * 9 + ["no"]), run(["yes"] * 8 + ["no"] * 2)
    shown = text("diff", before, after, "--out", "d.html")
    assert shown.stdout.startswith("Verdict lost. It was qualified, and is now not qualified.")
    headlines = Page(Path("d.html").read_text(encoding="utf-8")).headlines
    assert (shown.exit_code, headlines[:2]) == (0, ["Verdict lost", "No significant regression"])
    assert not ok("diff", after, before)["verdict_lost"]


def test_the_page_says_when_it_cannot_tell(run):
    shown = text("diff", run([DOWN] * 8), run(["yes"] * 8), "--out", "d.html")
    page = Page(Path("d.html").read_text(encoding="utf-8"))
    assert (shown.exit_code, page.headlines[0]) == (4, "Cannot tell")
    for said in (page.text, shown.stdout):
        assert "unanswered or ungraded: 8 before, 0 after" in said


def test_a_repeated_case_has_one_value_in_each_run(ledger):
    random = Random(0)
    drawn = [[[random.choice("CI") for _ in range(4)] for _ in range(7)] for _ in range(2)]
    ids = []
    for cases in drawn:
        samples = [sample(n, v, e) for n, case in enumerate(cases) for e, v in enumerate(case, 1)]
        log = inspect_log(samples, entry(accuracy=sum(c.count("C") for c in cases) / 28))
        ids.append(imported(write_json(Path("log.json"), log))["run_id"])
    with ledger._app.snapshot() as snapshot:
        runs = [find_run(snapshot, each) for each in ids]
        trials = ([each.trial for each in run.trials()] for run in runs)
        found = Pairing(*runs, *trials).values("s/accuracy")
    assert found == {str(n): tuple(cases[n].count("C") / 4 for cases in drawn) for n in range(7)}


def harness_run(metric, values, total, prompt="Q", **listed):
    rows = [row | {"arguments": [[prompt]]} for row in harness.rows(values, metric)]
    spec = [{"metric": metric, "aggregation": "mean", **listed}]
    return imported(harness.write({"t": rows}, {"t": {f"{metric},none": total}}, spec))["run_id"]


@pytest.mark.parametrize(
    ("metric", "listed", "good", "bad"),
    [
        ("acc", {}, (1, 1), (0, 0)),
        ("mae", {}, (2.5, 2.5), (7, 7)),
        ("toxic", {"higher_is_better": False}, (0, 0), (1, 1)),
        ("loss", {"higher_is_better": True}, (7, 7), (2.5, 2.5)),
        ("perplexity", {"aggregation": "perplexity"}, (-1, math.e), (-2, math.e**2)),
        ("size", {"aggregation": "median"}, (9, 9), (4, 4)),
    ],
)
def test_a_harness_figure_is_judged_its_own_way_under_any_prompt(ledger, metric, listed, good, bad):
    before = harness_run(metric, [good[0]] * 8, good[1], **listed)
    after = harness_run(metric, [bad[0]] * 8, bad[1], "Another prompt", **listed)
    assert ok("diff", before, after, status=1)["metrics"][f"{metric},none"]["paired"]["worse"] == 8
    assert ok("diff", after, before)["improvement"]


@pytest.mark.parametrize(("infinite", "status"), [(1, 0), (8, 1)])
def test_an_error_that_becomes_infinite_is_no_improvement(ledger, infinite, status):
    lower = {"higher_is_better": False}
    before = harness_run("mae", [2.0] * 40, 2.0, **lower)
    after = harness_run("mae", [math.inf] * infinite + [1.0] * (40 - infinite), math.inf, **lower)
    said = text("diff", before, after)
    assert (said.exit_code, "Significantly better" in said.stdout) == (status, False)
