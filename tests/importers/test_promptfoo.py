from pathlib import Path

import pytest

from evalledger.domain.suites.imported.formulas import evaluate
from support.cli import ok
from support.logs import codes, imported, level, policy, values
from support.logs import promptfoo_error as error
from support.logs import promptfoo_file as file_of
from support.logs import promptfoo_row as row
from support.shared import write_json, write_lines
from support.simulator import stored_bytes

pytestmark = pytest.mark.usefixtures("ledger")


def saved(file):
    return write_json(Path("results.json"), file)


def runs_after(change, *more, status=0):
    """Two columns of three tests. The second passes two, and has an error."""
    rows = [
        row(0, False),
        row(1, True),
        row(2, True),
        row(0, True, 1),
        row(1, True, 1),
        error(2, 1),
    ]
    file = file_of(rows, derivedMetrics=[{"name": "twice", "value": "right * 2"}])
    for column in file["results"]["prompts"]:
        column["metrics"]["namedScores"]["twice"] = 4
    change(file)
    return ok("import", saved(file), *more, status=status)["runs"]


def contradicted(runs):
    return [place for place, run in enumerate(runs) if "TOTALS_CONTRADICT_SAMPLES" in codes(run)]


EDITS = {
    "pass": (lambda r: r["results"][0].update(success=True), [0]),
    "score": (lambda r: r["results"][3].update(score=0.123), [1]),
    "named score": (lambda r: r["results"][0]["namedScores"].update(right=1), [0]),
    "column": (lambda r: r["prompts"][0]["metrics"].update(testFailCount=0), [0]),
    "derived": (lambda r: r["prompts"][1]["metrics"]["namedScores"].update(twice=99), [1]),
    "passes alone": (lambda r: r["stats"].update(successes=6), [0, 1]),
    "failures alone": (lambda r: r["stats"].update(failures=0), [0, 1]),
    "errors as failures": (lambda r: r["stats"].update(failures=2, errors=0), [0, 1]),
    "stats": (lambda r: r["stats"].update(successes=5, failures=0), [0, 1]),
}


@pytest.mark.parametrize(("change", "columns"), EDITS.values(), ids=EDITS)
def test_an_edit_is_charged_to_its_column(change, columns):
    assert contradicted(runs_after(lambda file: change(file["results"]), status=3)) == columns


@pytest.mark.parametrize(("successes", "status"), [(1, 0), (2, 3)])
def test_an_old_file_is_read_by_its_table(successes, status):
    kept = ("prompt", "vars", "response", "success")
    rows = [{key: each[key] for key in kept} for each in (row(0, True), row(1, False))]
    table = {"head": {"prompts": ["{{q}}"]}, "body": [{"test": {"vars": r["vars"]}} for r in rows]}
    stats = {"successes": successes, "failures": 2 - successes}
    file = {"version": 1, "results": rows, "table": table, "stats": stats}
    assert values(imported(saved(file), status=status)) == {"pass_rate": 0.5}


def test_a_column_that_lost_a_row_is_only_reported():
    runs = runs_after(lambda file: file["results"]["results"].pop(0))
    assert list(map(level, runs)) == ["reported", "rederived"]
    assert runs[0]["metrics"]["right"]["reported"] == 2 / 3


def test_errors_count_against_a_named_score():
    runs = runs_after(lambda _: None, *policy("right", min=0.7))
    assert (values(runs[1])["right"], runs[1]["verdict"]) == (1, "NOT_QUALIFIED")


def test_a_derived_metric_that_is_not_arithmetic_has_no_value():
    run, _ = runs_after(
        lambda file: file["config"]["derivedMetrics"][0].update(value="sqrt(right)")
    )
    twice = run["metrics"]["twice"]
    assert (twice["value"], twice["reported"], level(run)) == (None, 4, "rederived")


def test_a_score_that_javascript_could_not_write_meets_no_max():
    file = file_of([row(0, True), row(1, True, namedScores={"right": None})])
    file["results"]["prompts"][0]["metrics"]["namedScores"]["right"] = None
    assert imported(saved(file), *policy("right", max=300))["verdict"] == "NOT_QUALIFIED"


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
    leaking = row(0, False, response={"output": "It is FAKE-PLACEHOLDER-custom."})
    grader = {"id": "lab:judge", "config": {"apiKey": "FAKE-grader"}}
    leaking["testCase"]["assert"][0]["provider"] = grader
    config = {"temperature": 0, "myGatewayPass": "FAKE-PLACEHOLDER-custom"}
    run = imported(saved(file_of([leaking], providers=[{"id": "lab:m0", "config": config}])))
    assert run["identity"]["runtime"]["settings"] == {"temperature": 0, "graders": ["lab:judge"]}
    assert b"It is [REDACTED]." in stored_bytes(".evalledger")
    assert b"FAKE-" not in stored_bytes(".evalledger")


def test_graders_pass_marks_and_limits_enter_the_identity():
    def with_test(**members):
        one = row(0, True)
        return file_of([one | {"testCase": one["testCase"] | members}])

    files = [
        with_test(),
        with_test(threshold=0.5),
        with_test(options={"rubricPrompt": "Be kind."}),
        with_test(options={"provider": "lab:strict"}),
        with_test(options={"provider": {"text": {"id": "lab:lenient"}}}),
        file_of([row(0, True)], defaultTest={"options": {"provider": "lab:other"}}),
        with_test() | {"runtimeOptions": {"timeoutMs": 100}},
    ]
    assert len({imported(saved(file))["qualification_id"] for file in files}) == len(files)


@pytest.mark.parametrize(
    "output",
    [
        [{"type": "thinking", "thinking": "Let me see"}, {"type": "text", "text": "kept"}],
        {"role": "assistant", "content": "kept", "reasoning_content": "Let me see"},
        "Thinking: Hm.\n\nLet me see\nSignature: abc=\n\nkept",
    ],
)
def test_blocks_of_reasoning_are_not_stored(output):
    imported(saved(file_of([row(0, False, response={"output": output})])))
    stored = stored_bytes(".evalledger")
    assert (b"kept" in stored, b"Let me see" in stored) == (True, False)


def test_a_run_that_promptfoo_gave_up_is_incomplete_and_not_contradicted():
    file = file_of([row(0, True), row(0, True, 1)])
    file["results"]["results"].append(error(1, status=403))
    runs = ok("import", saved(file), *policy("pass_rate", min=0.5))["runs"]
    assert [run["verdict"] for run in runs] == ["INSUFFICIENT_EVIDENCE"] * 2
    assert ["RUN_INCOMPLETE" in codes(run) for run in runs] == [True, True]


TESTS = [{"vars": {"q": f"Question {number}"}} for number in range(3)]


@pytest.mark.parametrize(
    ("config", "is_whole"),
    [
        ({"tests": TESTS[:2]}, True),
        ({"tests": ["file://tests.csv"]}, True),
        ({"tests": [*TESTS[:2], TESTS[2] | {"providers": ["other"]}]}, True),
        ({"tests": TESTS}, False),
        ({"tests": TESTS[:2], "evaluateOptions": {"repeat": 2}}, False),
        ({"tests": [{"vars": {"q": ["a", "b", "c"]}}]}, False),
        ({"scenarios": [{"config": [{}, {}], "tests": TESTS[:2]}]}, False),
    ],
)
def test_fewer_rows_than_tests_are_an_incomplete_run(config, is_whole):
    run = imported(saved(file_of([row(0, True), row(1, True)], **config)))
    assert codes(run) == ["RUN_INCOMPLETE"] * (not is_whole)


def test_a_pass_under_older_rules_gives_way_to_a_new_import_of_its_file(monkeypatch):
    stopped = saved(file_of([row(0, True), row(1, True)], tests=TESTS))
    with monkeypatch.context() as older:
        older.setattr("evalledger.recording.declaration.FORMAT", 1)
        older.setattr("evalledger.integrations.promptfoo.plan.Plan.least_rows", lambda _: 0)
        wanted = imported(stopped, *policy("pass_rate", min=1))["qualification_id"]
    assert ok("check", "--id", wanted)["status"] == "QUALIFIED_WITH_LIMITATIONS"
    imported(stopped, *policy("pass_rate", min=1))
    assert ok("check", "--id", wanted, status=1)["status"] == "INSUFFICIENT_EVIDENCE"


def test_a_gap_shows_even_without_totals():
    path = write_lines(Path("results.jsonl"), [row(0, True), row(2, True)])
    assert codes(imported(path)) == ["RUN_INCOMPLETE"]


def rated(original, *, by_component=True):
    grading = original["gradingResult"] or {"componentResults": []}
    if by_component:
        grading["componentResults"].append(
            {"pass": True, "score": 1, "assertion": {"type": "human"}}
        )
    else:
        grading["reason"] = "Manual result (overrides all other grading results)"
    return original | {"success": True, "score": 1, "gradingResult": grading}


@pytest.mark.parametrize("metric", ["pass_rate", "score"])
@pytest.mark.parametrize(
    "overridden",
    [
        rated(row(1, False)),
        rated(row(1, False, failureReason=0)),
        rated(row(1, False, failureReason=0), by_component=False),
        rated(error(1)),
    ],
)
def test_a_threshold_must_hold_before_a_rating(overridden, metric):
    path = saved(file_of([rated(row(0, True)), overridden]))
    held, missed = (imported(path, *policy(metric, min=limit)) for limit in (0.5, 0.6))
    assert (values(held)[metric], held["verdict"]) == (1, "QUALIFIED_WITH_LIMITATIONS")
    assert {each["code"]: each["count"] for each in held["limitations"]}["SCORES_EDITED"] == 1
    assert missed["failed_gates"] == {"THRESHOLDS_HOLD_BEFORE_EDITS": ["2"]}


@pytest.mark.parametrize("options", [{"repeat": 3}, None])
def test_repeats_are_repeats_of_a_case(options):
    once = imported(saved(file_of([row(0, True), row(1, False)])))
    rows = [row(number, number < 3, question=number // 3) for number in range(6)]
    often = imported(saved(file_of(rows[::-1]) | {"runtimeOptions": options}))
    for name in ("pass_rate", "right"):
        assert often["metrics"][name]["interval"] == once["metrics"][name]["interval"]
    assert often["metrics"]["pass_rate"]["denominator"] == 6
    assert often["identity"]["dataset"] == once["identity"]["dataset"]


def test_uneven_repeats_do_not_narrow_the_interval():
    rows = [row(number, True, question=min(number, 1)) for number in range(20)]
    run = imported(saved(file_of(rows)))
    assert (codes(run), run["metrics"]["pass_rate"]["interval"][0] < 0.3) == ([], True)
