"""Logs that are easy to misread, against the results that go with them."""

import pytest

from support.logs import codes, imported, level, policy, values
from support.shared import shared

pytestmark = pytest.mark.usefixtures("ledger")


def log(name):
    return shared(*name.split("/"))


@pytest.mark.parametrize(
    ("name", "metric", "value", "limitations"),
    [
        ("faults/inspect/limit.json", "match/accuracy", 1, "SAMPLES_LEFT_OUT"),
        ("faults/inspect/excluded.json", "tab/accuracy", 0.75, "SAMPLES_EXCLUDED SAMPLES_UNSCORED"),
        ("faults/promptfoo/aborted.json", "pass_rate", 0.9, "RUN_INCOMPLETE SAMPLES_FAILED"),
        ("faults/promptfoo/interrupted.json", "pass_rate", 1, "RUN_INCOMPLETE"),
        ("faults/promptfoo/human.json", "pass_rate", 1, "SCORES_EDITED"),
        ("faults/lm-eval/infinite", "mae,none", "Infinity", "SCORES_INFINITE"),
        ("faults/lm-eval/group", "acc,none", 0.625, ""),
        ("faults/lm-eval/embedded", "acc,none", 3 / 4, ""),
        ("faults/lm-eval/lists", "inst_level_strict_acc,none", 4 / 6, ""),
        ("public-data/lm-eval/humaneval", "pass@1,create_test", 25 / 164, ""),
        ("public-data/lm-eval/infinite", "mae,none", "Infinity", "SCORES_INFINITE"),
        (
            "public-data/vitals.json",
            "model_graded_qa(partial_credit = TRUE)/accuracy",
            15.5 / 26,
            "",
        ),
    ],
)
def test_figures_are_recomputed(name, metric, value, limitations):
    run = imported(log(name))
    assert (values(run)[metric], codes(run)) == (value, limitations.split())
    is_plain = name.endswith(("limit.json", "aborted.json", "interrupted.json"))
    assert level(run) == ("rederived" if is_plain else "recomputed")


def test_a_groups_figure_is_the_headline():
    run = imported(log("public-data/lm-eval/groups"))
    assert (run["suite"], round(next(iter(values(run).values())), 4)) == ("mmlu", 0.6537)


def test_two_graders_have_two_ids():
    runs = [imported(log(f"faults/inspect/grader_{name}.json")) for name in ("strict", "lenient")]
    assert runs[0]["qualification_id"] != runs[1]["qualification_id"]


def test_ratings_do_not_lift_a_run_over_a_threshold():
    run = imported(log("faults/promptfoo/human.json"), *policy("pass_rate", min=0.41))
    assert (run["verdict"], "is 4/10" in str(run["limitations"])) == ("NOT_QUALIFIED", True)


def test_repeats_keep_the_interval():
    runs = [imported(log(f"faults/promptfoo/repeat_{count}.json")) for count in (1, 10)]
    once, often = (run["metrics"]["pass_rate"] for run in runs)
    assert (often["denominator"], often["interval"]) == (100, once["interval"])
