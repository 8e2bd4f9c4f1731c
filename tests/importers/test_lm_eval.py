import math
import shutil
from pathlib import Path

import pytest

from support.cli import fails, ok
from support.logs import codes, generated, imported, level, values
from support.shared import read_json, read_lines, write_json, write_lines

pytestmark = pytest.mark.usefixtures("ledger")


@pytest.fixture
def results():
    shutil.copytree(generated("lm-eval", "dummy"), "out", copy_function=shutil.copyfile)
    Path("out").chmod(0o700)
    return next(Path("out").glob("results_*"))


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
