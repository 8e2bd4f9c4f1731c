import shutil
from pathlib import Path

import pytest

from support import routing
from support.cli import fails, ok, text
from support.logs import codes
from support.shared import read_json, read_lines, shared, write_json, write_lines

REPORTS = ["k5", "k10", "k15", "k20", "old_clean", "rerank_fail"]
pytestmark = pytest.mark.usefixtures("ledger")


def report(name):
    others = {"old_clean": routing.old_report(), "rerank_fail": routing.report(10, fails=True)}
    return write_json(Path(f"{name}.json"), others.get(name) or routing.report(int(name[1:])))


def cases():
    return write_lines(Path("labels.jsonl"), routing.cases())


def imported(path, *more, status=0):
    return ok("import", path, "--dataset", cases(), *more, status=status)["runs"][0]


def policy(recall, latency):
    Path("policy.toml").write_text(
        f'[[threshold]]\nmetric = "poolRecall"\nmin = {recall}\n'
        f'[[threshold]]\nmetric = "latencyP95Ms"\nmax = {latency}\n'
    )
    return "--policy", "policy.toml"


def edited(change, name="k5"):
    document = read_json(report(name))
    change(document["data"])
    return write_json(Path("edited.json"), document)


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_gives_the_expected_figures_and_is_rederived(name):
    path, labels = shared("skillmux", "reports", f"{name}.json"), shared("skillmux", "cases.jsonl")
    (run,) = ok("import", path, "--dataset", labels)["runs"]
    for metric, wanted in read_json(shared("skillmux", "expected.json"))[f"{name}.json"].items():
        found = run["metrics"][metric]
        if isinstance(wanted, list):
            assert [found["numerator"], found["denominator"]] == wanted, metric
        else:
            assert found["value"] == pytest.approx(wanted), metric
            assert found["reported"] == (wanted if "/" in metric else None)
    assert (run["suite"], run["verdict"], run["failed_gates"]) == ("routing", "NOT_QUALIFIED", {})
    assert ok("replay", "latest")["level"] == "rederived"


def test_without_a_dataset_the_reports_own_labels_serve():
    metrics = ok("import", report("k10"))["runs"][0]["metrics"]
    assert (metrics["poolRecall"]["numerator"], metrics["poolRecall"]["denominator"]) == (4, 5)
    assert ok("replay", "latest")["level"] == "rederived"


def test_no_query_or_skill_reaches_an_event():
    imported(report("k5"))
    events = text("log", "--json").stdout
    assert "q001" in events
    assert "Private query" not in events
    assert "skill-1" not in events


def test_diff_names_the_setting():
    before, after = (imported(report(name))["run_id"] for name in ("k5", "k10"))
    changes = ok("diff", before, after)["identity_changes"]
    assert changes == [{"field": "runtime.settings.k_rerank", "before": 5, "after": 10}]


@pytest.mark.parametrize("is_capped", [False, True])
def test_slower_routing_is_a_regression_only_under_a_cap(is_capped):
    def slow_down(data):
        for case in data["cases"]:
            case["latency_ms"] += 1000

    cap = policy(0, 5000) if is_capped else ()
    before, after = (imported(each, *cap)["run_id"] for each in (report("k5"), edited(slow_down)))
    latency = ok("diff", before, after, status=int(is_capped))["metrics"]["latencyP95Ms"]
    assert (latency["paired"]["p_value"] < 0.05, latency["regression"]) == (True, is_capped)


def keep_the_easy_cases(data, outcome):
    """A correct case and a non-match, without figures of Skillmux's own."""
    easy = next(
        case
        for case in data["cases"]
        for each in case["candidates"]
        if each["reranked_rank"] == 1 and each["skill_id"] in case["relevant_skill_ids"]
    )
    data["cases"] = [easy, data["cases"][-1] | {"outcome": outcome}]
    data.update(queries=2, judged_queries=1, lexical={}, hybrid={})


@pytest.mark.parametrize(
    ("outcome", "verdict"),
    [(None, "QUALIFIED_WITH_LIMITATIONS"), ("no_match", "QUALIFIED"), ("matched", "NOT_QUALIFIED")],
)
def test_false_matches_that_were_not_measured_are_a_limitation(outcome, verdict):
    run = ok("import", edited(lambda data: keep_the_easy_cases(data, outcome)))["runs"][0]
    assert run["verdict"] == verdict
    assert codes(run) == (["FALSE_MATCHES_NOT_MEASURED"] if outcome is None else [])


@pytest.mark.parametrize(
    ("gate", "change"),
    [
        ("RERANK_BUDGET_RESPECTED", lambda case: case["candidates"][7].update(reranked_rank=6)),
        ("SETTINGS_CONSTANT", lambda case: case["recall_settings"].update(k_vector=3)),
    ],
)
def test_gates_name_the_case(gate, change):
    run = imported(edited(lambda data: change(data["cases"][-1])), *policy(0.1, 100))
    assert (run["verdict"], run["failed_gates"]) == ("NOT_QUALIFIED", {gate: ["q006"]})


@pytest.mark.parametrize(
    "change", [lambda data: data["hybrid"].update(mrr=0.9), lambda data: data["cases"].pop()]
)
def test_edited_totals_are_caught(change):
    assert "TOTALS_CONTRADICT_SAMPLES" in codes(imported(edited(change), status=3))


def test_a_report_on_part_of_the_dataset_has_no_verdict():
    path = edited(lambda data: keep_the_easy_cases(data, "no_match"))
    assert imported(path)["verdict"] is None


@pytest.mark.parametrize("change", [{"query": "another"}, {"relevant_skill_ids": ["another"]}])
def test_another_dataset_is_refused(change):
    first, *rest = read_lines(cases())
    other = write_lines(Path("cases.jsonl"), [first | change, *rest])
    assert (
        "case 1" in fails(2, "WRONG_DATASET", "import", report("k5"), "--dataset", other)["message"]
    )


def test_an_unknown_degradation_is_refused():
    path = edited(lambda data: data["cases"][0].update(degradation_reason="it said: 503"))
    assert "cases.0.degradation_reason" in fails(2, "BAD_IMPORT", "import", path)["message"]


@pytest.mark.parametrize(("recall", "latency", "choice"), [(0.7, 50, 10), (0.9, 25, None)])
def test_the_smallest_k_that_meets_the_policy_is_named(recall, latency, choice):
    Path("sweep").mkdir()
    for name in REPORTS[:4]:
        shutil.copy(report(name), "sweep")
    old = imported(report("old_clean"))["run_id"]
    imported("sweep", *policy(recall, latency))
    data = ok("rerank", status=0 if choice else 1)
    assert (data["k_rerank"], data["left_out"]) == (choice, [old])
    assert [row["k_rerank"] for row in data["rows"]] == [5, 10, 15, 20]
    assert ("is 10." if choice else "No k_rerank") in text("rerank").stdout
    assert "policy" in fails(2, "NOT_COMPARABLE", "rerank", old, "latest")["message"]


def test_rerank_says_that_it_needs_imported_runs():
    assert "no imported routing run" in fails(2, "NO_ROUTING_RUN", "rerank")["message"]


def test_a_failed_attempt_stands_against_its_k_until_it_is_voided():
    for name in ("k10", "k15", "rerank_fail"):
        imported(report(name), *policy(0.7, 50))
    assert ok("rerank")["k_rerank"] == 15
    ok("void", "latest", "--reason", "The reranker was being restarted.")
    assert ok("rerank")["k_rerank"] == 10


def test_the_suite_can_be_named_to_rescore():
    assert "routing" in [suite["name"] for suite in ok("suites")["suites"]]
    assert imported(report("k5"), *policy(0.4, 100))["verdict"] != "NOT_QUALIFIED"
    assert ok("rescore", "latest", "--suite", "routing")["verdict"] == "NOT_QUALIFIED"
