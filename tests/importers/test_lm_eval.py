import math
import shutil
from pathlib import Path

import pytest

from support import harness
from support.cli import fails, ok, text
from support.logs import codes, imported, level, policy, values
from support.shared import read_json, read_lines, write_json, write_lines

pytestmark = pytest.mark.usefixtures("ledger")


@pytest.fixture
def results():
    scores = {"raw": [1, 0, 0, 0, 0, 1], "upper": [1, 1, 0, 0, 0, 1]}
    rows = [row for name in scores for row in harness.rows(scores[name], "exact_match", name)]
    figures = {f"exact_match,{name}": sum(each) / 6 for name, each in scores.items()}
    listed = [{"metric": "exact_match", "aggregation": "mean"}]
    return harness.write({"gen_two_filters": rows}, {"gen_two_filters": figures}, listed)


@pytest.fixture
def samples(results):
    return next(Path("out").glob("samples_gen_*"))


@pytest.mark.parametrize(
    "change", [{"exact_match": 0.0}, {"target": "other"}, {"doc_hash": "0" * 64}]
)
def test_an_edited_row_is_caught_even_after_an_honest_import(samples, change):
    honest = imported(samples)
    first, *rest = read_lines(samples)
    write_lines(samples, [first | change, *rest])
    edited = imported(samples, status=3)
    assert (codes(honest), codes(edited)) == ([], ["TOTALS_CONTRADICT_SAMPLES"])


def test_the_order_of_rows_does_not_matter(samples):
    write_lines(samples, read_lines(samples)[::-1])
    run = imported(samples)
    assert (codes(run), level(run)) == ([], "recomputed")


def test_old_rows_take_the_filters_in_order(samples):
    rows = [row | {"filter": None, "metrics": None} for row in read_lines(samples)]
    run = imported(write_lines(samples, rows))
    assert (values(run)["exact_match,upper"], level(run)) == (0.5, "recomputed")


@pytest.mark.parametrize("kept", [1, 6, 11])
def test_trimmed_samples_are_kept_and_only_reported(samples, kept):
    run = imported(write_lines(samples, read_lines(samples)[:kept]))
    assert (codes(run), level(run)) == (["SAMPLES_MISSING"], "reported")
    assert (run["counts"]["judged"], values(run)["exact_match,upper"]) == (min(kept, 6), 0.5)


@pytest.mark.parametrize(
    ("aggregation", "scores", "figure"),
    [
        ("median", [0, 0, 0, 1, 1, 1], 1),
        ("mean", ["True", "False", "0.5", 1, 0, 0.5], 0.5),
        ("nanmean", [math.nan, 1, 1, 1, 0, 0], 0.6),
        ("perplexity", [-1, -3] * 3, math.exp(2)),
        ("weighted_perplexity", [[-1, 1], [-8, 2]] * 3, math.exp(3)),
        ("bits_per_byte", [[-1, 1], [-8, 2]] * 3, 3 / math.log(2)),
        ("mean", [math.nan, 1, 1, 1, 0, 0], None),
        ("def agg_inst_level_acc(items): ...", [[True], [True, False, True], []] * 2, 0.75),
        ("bleu", [["a", "b"]] * 6, None),
        ("def own(items): ...", [1] * 6, None),
    ],
)
def test_aggregations(results, samples, aggregation, scores, figure):
    document = read_json(results)
    document["configs"]["gen_two_filters"]["metric_list"][0]["aggregation"] = aggregation
    figures = dict.fromkeys(("exact_match,raw", "exact_match,upper"), figure or 0.3)
    document["results"]["gen_two_filters"] = figures
    write_json(results, document)
    write_lines(samples, [r | {"exact_match": scores[r["doc_id"]]} for r in read_lines(samples)])
    run = imported(samples)
    assert values(run) == pytest.approx(figures)
    assert level(run) == ("recomputed" if figure else "reported")


def test_renamed_results_add_nothing_with_or_without_their_samples(results):
    first = ok("import", "out")
    for path in ("out/renamed.json", "alone.json"):
        again = ok("import", shutil.copy(results, path))
        assert (again["added"], again["runs"]) == ([], first["runs"])


def test_samples_that_turn_up_later_make_a_fuller_run(results):
    alone = ok("import", shutil.copy(results, "alone.json"))["runs"]
    whole = ok("import", results)["runs"]
    assert [set(map(level, runs)) for runs in (alone, whole)] == [{"reported"}, {"recomputed"}]


def test_samples_without_their_results_cannot_qualify(results, samples):
    results.unlink()
    run = imported(samples)
    assert (codes(run), values(run)["exact_match,upper"]) == (["RUN_INCOMPLETE"], 0.5)
    assert ok("import", shutil.copy(samples, "renamed.jsonl"))["added"] == []


def test_a_truncated_sample_file_is_named(results, samples):
    samples.write_bytes(samples.read_bytes()[:-40])
    message = fails(2, "TRUNCATED_FILE", "import", results)["message"]
    assert message.startswith(f"{samples}: line 12:")
    assert ok("runs")["runs"] == []


def test_a_name_that_the_harness_made_up_is_not_the_models(results, samples):
    document = read_json(results) | {"model_name": "hm047gy8"}
    document["config"]["model_args"] = "api_key=FAKE-PLACEHOLDER,temperature=0.5"
    write_json(results, document)
    runtime = imported(samples)["identity"]["runtime"]
    assert (runtime["model"], runtime["settings"]["temperature"]) == ("dummy", 0.5)


def test_other_things_beside_a_samples_file_are_no_matter(samples):
    Path("out/x.json").mkdir()
    Path("out/broken.json").write_text('{"results": {')
    Path("out/samples_gen_two_filters_2020-01-01T00-00-00.jsonl").mkdir()
    assert codes(imported(samples)) == []
    next(Path("out").glob("results_*")).rename("out/z.json")
    assert codes(imported(samples)) == []


def test_an_infinite_error_is_shown_and_misses_a_max():
    listed = [{"metric": "mae", "aggregation": "mean"}]
    figures = {"a": {"mae,none": math.inf, "mae_stderr,none": math.nan}}
    path = harness.write({"a": harness.rows([1, math.inf], "mae")}, figures, listed)
    run = imported(path, *policy("mae,none", max=300))
    metric = run["metrics"]["mae,none"]
    assert (metric["value"], metric["reported"]) == ("Infinity", "Infinity")
    assert (run["verdict"], level(run)) == ("NOT_QUALIFIED", "recomputed")
    assert "Infinity" in text("show", "latest").stdout
    assert values(ok("runs")["runs"][0])["mae,none"] == "Infinity"
    ok("report", "latest", "--out", "report.html")
    assert "Infinity" in Path("report.html").read_text(encoding="utf-8")
    figures["a"]["mae,none"] = 1
    imported(harness.write({"a": harness.rows([1, math.inf], "mae")}, figures, listed), status=3)


def test_a_functions_scores_are_averaged_under_their_own_name():
    listed = [{"metric": "def pass_at_k(references, predictions):\n    ...", "aggregation": "mean"}]
    rows, figures = harness.rows([1.0, 0.0, 0.0], "pass@1"), {"code": {"pass@1,none": 1 / 3}}
    run = imported(harness.write({"code": rows}, figures, listed))
    assert (run["metrics"]["pass@1,none"]["denominator"], level(run)) == (3, "recomputed")


def test_samples_inside_the_results_file_are_read():
    tasks = {"a": harness.rows([0, 1, 1, 1])}
    run = imported(write_json(Path("a.json"), harness.results(tasks) | {"samples": tasks}))
    assert (run["metrics"]["acc,none"]["numerator"], level(run)) == (3, "recomputed")


def test_a_limit_is_a_limitation(results):
    document = read_json(results)
    document["n-samples"]["gen_two_filters"]["original"] = 1319
    (limitation,) = imported(write_json(results, document))["limitations"]
    assert "6 of 1,319" in limitation["message"]


def grouped(figure):
    scores = {"a": [1, 1], "b": [1, 0, 0, 0], "c": [0, 1]}
    figures = {"all": {"acc,none": figure, "acc_stderr,none": 0.1}, "ab": {"acc,none": 0.5}}
    groups = {"tag": ["all"], "all": ["ab", "c"], "ab": ["a", "b"]}
    tasks = {task: harness.rows(each) for task, each in scores.items()}
    return harness.write(tasks, figures | {"tag": {"alias": "tag"}}, groups=groups)


@pytest.mark.parametrize(("figure", "verdict"), [(0.5, "NOT_"), (1.75 / 3, "QUALIFIED")])
def test_a_group_is_one_run_and_is_weighted_as_the_harness_did(figure, verdict):
    run = imported(grouped(figure).parent, *policy("acc,none", min=0.55))
    wanted = {"ab/acc,none": 0.5, "a/acc,none": 1, "b/acc,none": 0.25, "c/acc,none": 0.5}
    assert values(run) == {"acc,none": pytest.approx(figure), "acc_stderr,none": None} | wanted
    assert (run["suite"], next(iter(run["metrics"])), level(run)) == (
        "all",
        "acc,none",
        "recomputed",
    )
    assert run["verdict"].startswith(verdict)


def test_a_groups_figure_is_held_to_its_tasks():
    assert values(imported(grouped(0.9), status=3))["acc,none"] == 0.5


def test_a_group_that_lacks_a_tasks_samples_is_only_reported():
    path = grouped(0.5)
    next(Path("out").glob("samples_b_*")).unlink()
    run = imported(path)
    assert (codes(run), values(run)["acc,none"]) == (["SAMPLES_MISSING"], 0.5)


def test_a_named_samples_file_gives_its_task_alone():
    grouped(0.5)
    run = imported(next(Path("out").glob("samples_b_*")))
    assert (run["suite"], values(run)) == ("b", {"acc,none": 0.25})
