from pathlib import Path

import pytest

from evalledger.domain.suites.imported.formulas import evaluate
from support.cli import ok
from support.logs import codes, generated, level, policy
from support.shared import read_json, shared, write_json
from support.simulator import stored_bytes

pytestmark = pytest.mark.usefixtures("ledger")


def runs_after(change, *more, status=0, source=None):
    document = read_json(source or generated("promptfoo", "results.json"))
    change(document)
    return ok("import", write_json(Path("edited.json"), document), *more, status=status)["runs"]


def contradicted(runs):
    return [place for place, run in enumerate(runs) if "TOTALS_CONTRADICT_SAMPLES" in codes(run)]


EDITS = {
    "pass": (lambda r: r["results"][0].update(success=True), [0]),
    "score": (lambda r: r["results"][1].update(score=0.123), [2]),
    "named score": (lambda r: r["results"][0]["namedScores"].update(accuracy=1), [0]),
    "column": (lambda r: r["prompts"][1]["metrics"].update(testFailCount=0), [1]),
    "derived": (lambda r: r["prompts"][3]["metrics"]["namedScores"].update(combined=99), [3]),
    "passes alone": (lambda r: r["stats"].update(successes=18), [0, 1, 2, 3]),
    "failures alone": (lambda r: r["stats"].update(failures=0), [0, 1, 2, 3]),
    "errors as failures": (lambda r: r["stats"].update(failures=10, errors=0), [0, 1, 2, 3]),
    "stats": (lambda r: r["stats"].update(successes=12, failures=6), [0, 1, 2, 3]),
}


@pytest.mark.parametrize(("change", "columns"), EDITS.values(), ids=EDITS)
def test_an_edit_is_charged_to_its_column(change, columns):
    assert contradicted(runs_after(lambda file: change(file["results"]), status=3)) == columns


@pytest.mark.parametrize("name", ["v1_simple_test.json", "v2_node_package.json"])
def test_an_edit_of_an_old_file_is_caught(name):
    source = shared("eval-logs", "public", "promptfoo", name)
    runs = runs_after(lambda f: f["results"][0].update(success=False), source=source, status=3)
    assert contradicted(runs)


def test_a_column_that_lost_a_row_is_only_reported():
    runs = runs_after(lambda file: file["results"]["results"].pop(0))
    assert list(map(level, runs)) == ["reported", "recomputed", "recomputed", "recomputed"]
    assert runs[0]["metrics"]["brevity"]["reported"] == pytest.approx(3.6070340897927102 / 5)


def test_errors_count_against_a_named_score():
    runs = runs_after(lambda _: None, *policy("accuracy", min=0.6))
    assert [run["metrics"]["accuracy"]["value"] > 0.6 for run in runs] == [False, True, True, True]
    assert [run["verdict"] != "NOT_QUALIFIED" for run in runs] == [False, True, False, False]


def test_a_derived_metric_that_is_not_arithmetic_has_no_value():
    runs = runs_after(lambda file: file["config"]["derivedMetrics"][0].update(value="sqrt(extras)"))
    combined = runs[2]["metrics"]["combined"]
    assert (combined["value"], combined["reported"], level(runs[2])) == (None, 17, "recomputed")


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("2*a*b / (a+b)", 1.5),
        ("-b^2 + .5", -8.5),
        *((text, None) for text in ("a/0", "c", "a.real", "9^9^9", "f(a)", "", "a\x00", "'a'")),
    ],
)
def test_formulas(formula, value):
    assert evaluate(formula, {"a": 1.0, "b": 3.0}) == value


def test_settings_enter_the_identity_by_allow_list_and_an_echoed_secret_is_hidden():
    def leak(file):
        file["results"]["results"][1]["response"]["output"] = "It is FAKE-PLACEHOLDER-custom."
        file["results"]["results"][1]["testCase"]["assert"][0]["provider"] = {"x": "FAKE-grader"}

    settings = runs_after(leak)[2]["identity"]["runtime"]["settings"]
    assert settings == {"temperature": 0, "label": "candidate"}
    assert b"It is [REDACTED]." in stored_bytes(".evalledger")
    assert b"FAKE-" not in stored_bytes(".evalledger")
