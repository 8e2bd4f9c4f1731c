"""Inspect's conventions, on logs small enough to work out on paper."""

import json
from math import inf, nan
from pathlib import Path

import pytest

from support.cli import fails, ok
from support.logs import (
    codes,
    entry,
    failed,
    imported,
    inspect_log,
    level,
    policy,
    sample,
    values,
    write_eval,
)
from support.shared import write_json
from support.simulator import stored_bytes

pytestmark = pytest.mark.usefixtures("ledger")


def run_of(log, *more, status=0):
    return imported(write_json(Path("log.json"), log), *more, status=status)


def graded(*scores):
    return [sample(number, value) for number, value in enumerate(scores)]


def epochs(*cases):
    return [sample(n, v, epoch) for n, each in enumerate(cases) for epoch, v in enumerate(each, 1)]


def test_values_are_read_as_inspect_reads_them():
    samples = graded("C", "P", "I", "N", "YES", "false", True, "0.25", "what?", 2, nan)
    run = run_of(inspect_log(samples, entry(accuracy=0.575)))
    assert (values(run), codes(run)) == ({"s/accuracy": 0.575}, ["SAMPLES_UNSCORED"])


@pytest.mark.parametrize(
    ("reducer", "wanted"),
    [
        ("mean", (2 / 3 + 1 / 3) / 2),
        ("median", 0.5),
        ("mode", 0.5),
        ("majority", 0.5),
        ("max", 1),
        ("min", 0),
        ("at_least_2", 0.5),
        ("pass_at_2", (1 + 2 / 3) / 2),
        ("pass_k_2", (1 / 3 + 0) / 2),
    ],
)
def test_reducers(reducer, wanted):
    run = run_of(inspect_log(epochs("CCI", "IIC"), entry(reducer, accuracy=wanted)))
    assert (values(run), level(run)) == ({"s/accuracy": pytest.approx(wanted)}, "recomputed")
    run_of(inspect_log(epochs("CCI", "IIC"), entry(reducer, accuracy=0.99)), status=3)


def test_epochs_that_are_not_reduced_count_one_by_one():
    log = inspect_log(epochs("CC", "II"), entry(var=1 / 3), config={"epochs_reducer": []})
    assert values(run_of(log)) == {"s/var": pytest.approx(1 / 3)}


def test_epochs_do_not_narrow_the_interval():
    once = run_of(inspect_log(epochs("C", "I"), entry(accuracy=0.5)))["metrics"]["s/accuracy"]
    often = run_of(inspect_log(epochs("CCC", "III"), entry(accuracy=0.5)))["metrics"]["s/accuracy"]
    assert (often["denominator"], often["interval"]) == (6, once["interval"])


def test_groups_and_clusters():
    samples = [
        sample(number, value, metadata={"kind": kind})
        for number, (kind, value) in enumerate(zip("aaab", "CCIC", strict=True))
    ]
    params = {"metric": {"name": "accuracy", "params": {}}, "group_key": "kind", "all": "groups"}
    wanted = {"a": 2 / 3, "b": 1, "all": 5 / 6}
    grouped = {n: {"value": v, "group": "grouped", "params": params} for n, v in wanted.items()}
    clustered = {"value": 0.125, "params": {"cluster": "kind"}}
    run = run_of(inspect_log(samples, entry(**grouped, stderr=clustered)))
    assert values(run) == pytest.approx(
        {f"s/{n}": v for n, v in wanted.items()} | {"s/stderr": 0.125}
    )
    assert level(run) == "recomputed"


def test_two_scorers_with_one_key_are_told_apart():
    samples = [sample(1, None, scores={"x": {"value": {"k": 1}}, "y": {"value": {"k": 0}}})]
    entries = [entry(mean=v) | {"name": "k", "scorer": s} for s, v in (("x", 1), ("y", 0))]
    assert values(run_of(inspect_log(samples, *entries))) == {"x/k/mean": 1, "y/k/mean": 0}


UNKNOWN = {
    "metric": inspect_log(graded("C", "I"), entry(f1=0.9)),
    "parameter": inspect_log(
        graded("C", "I"), entry(accuracy={"value": 0.9, "params": {"to_float": "f"}})
    ),
    "reducer": inspect_log(epochs("CI"), entry("weighted", accuracy=0.9)),
    "list": inspect_log(graded([1, 0]), entry(accuracy=0.9)),
    "own accuracy": inspect_log(
        graded("C", "I"),
        entry(accuracy=0.9),
        scorers=[{"name": "s", "metrics": [{"name": "accuracy"}]}],
    ),
    "pass mark": inspect_log(epochs([0.6, 0.7]), entry("at_least_2", accuracy=1))
    | {
        "reductions": [
            {"scorer": "s", "reducer": "at_least_2", "samples": [{"sample_id": 0, "value": 1}]}
        ]
    },
}


@pytest.mark.parametrize("log", UNKNOWN.values(), ids=UNKNOWN)
def test_what_the_log_does_not_determine_is_reported_and_accuses_nobody(log):
    run = run_of(log)
    assert (codes(run), level(run)) == (["AGGREGATION_UNKNOWN"], "reported")
    assert run["counts"]["judged"] == len(log["samples"])


def test_an_unlogged_pass_mark_does_not_excuse_a_score_that_differs_from_its_transcript():
    log = json.loads(json.dumps(UNKNOWN["pass mark"]))
    log["samples"][0]["scores"]["s"]["value"] = 0.1
    run_of(log, status=3)


def test_known_figures_are_checked_beside_an_unknown_one():
    run = run_of(inspect_log(graded("C", "I"), entry(accuracy=0.9, f1=0.9)), status=3)
    assert values(run)["s/accuracy"] == 0.5


def test_only_a_recomputed_figure_can_qualify():
    log = inspect_log(graded("C", "I"), entry(accuracy=0.5, f1=0.9))
    known = run_of(log, *policy("s/accuracy", min=0.5))
    assert (known["metrics"]["s/f1"]["value"], known["metrics"]["s/f1"]["reported"]) == (None, 0.9)
    assert codes(known) == ["POLICY_CHOSEN_AFTER_RESULTS"]
    assert ok("check", "--id", known["qualification_id"])["status"] == "QUALIFIED_WITH_LIMITATIONS"
    assert run_of(log, *policy("s/f1", min=0.5))["verdict"] == "INSUFFICIENT_EVIDENCE"
    assert run_of(log, *policy("s/f1", min=0.95))["verdict"] == "NOT_QUALIFIED"
    error = fails(2, "UNKNOWN_METRIC", "import", "log.json", *policy("accuracy", min=0.5))
    assert "s/accuracy" in error["hint"]


@pytest.mark.parametrize("dropped", [failed, lambda name: sample(name, nan)])
@pytest.mark.parametrize(
    ("limit", "verdict"),
    [
        ({"min": 0.8}, "QUALIFIED_WITH_LIMITATIONS"),
        ({"min": 0.85}, "NOT_QUALIFIED"),
        ({"min": 0.85, "critical": False}, "QUALIFIED_WITH_LIMITATIONS"),
        ({"max": 0.9}, "QUALIFIED_WITH_LIMITATIONS"),
        ({"max": 0.89}, "NOT_QUALIFIED"),
    ],
)
def test_dropped_samples_count_against_a_threshold(dropped, limit, verdict):
    log = inspect_log([*graded(*"CCCCCCCCI"), dropped("last")], entry(accuracy=8 / 9))
    run = run_of(log, *policy("s/accuracy", **limit))
    assert (run["verdict"], values(run)) == (verdict, {"s/accuracy": 8 / 9})
    assert list(run["failed_gates"].values()) == [["last"]] * (verdict == "NOT_QUALIFIED")


@pytest.mark.parametrize(("counted", "accuracy"), [(2, 0.5), (1, 1)])
def test_the_score_of_a_failed_sample_counts_where_inspect_counted_it(counted, accuracy):
    samples = [sample(1, "C"), failed(2, scores={"s": {"value": "I"}})]
    run = run_of(inspect_log(samples, entry(accuracy=accuracy) | {"scored_samples": counted}))
    assert (values(run), level(run)) == ({"s/accuracy": accuracy}, "recomputed")


def test_a_log_that_lost_a_sample_is_only_reported():
    log = inspect_log(graded("C", "C"), entry(accuracy=1), dataset={"sample_ids": [0, 1, 2]})
    run = run_of(log, *policy("s/accuracy", min=0.5))
    assert (run["verdict"], level(run)) == ("INSUFFICIENT_EVIDENCE", "reported")


def test_an_unfinished_log_cannot_qualify():
    log = inspect_log(epochs("CC", "C"), entry(accuracy=1)) | {"status": "cancelled"}
    run = run_of(log, *policy("s/accuracy", min=0.5))
    assert (run["verdict"], run["counts"]["errors"]) == ("INSUFFICIENT_EVIDENCE", {"NOT_RUN": 1})
    del log["results"]
    assert run_of(log, *policy("s/accuracy", min=0.5))["verdict"] == "INSUFFICIENT_EVIDENCE"


def test_another_model_in_mid_run_shows():
    samples = graded("C", "C", "C")
    samples[0]["output"]["model"] = "smaller"
    assert codes(run_of(inspect_log(samples, entry(accuracy=1)))) == ["RUNTIME_IDENTITY_MISMATCH"]


def test_a_fraction_of_a_token_is_rounded_up():
    usage = {"m": {"input_tokens": 7.2, "output_tokens": 0.5}}
    run = run_of(inspect_log([sample(1, "C", model_usage=usage)], entry(accuracy=1)))
    assert run["counts"]["usage"] == {"prompt_tokens": 8, "completion_tokens": 1}


def test_odd_text_and_numbers_are_recorded():
    odd = "\x00\ud800\u2028"
    samples = [sample(name, "C", output=odd, target=10**30, input=odd) for name in ("007", odd, "")]
    samples += [sample(name, "C") for name in (7, 10**30, "a/" * 200, "a/" * 201)]
    run = run_of(inspect_log(samples, entry(accuracy=1)))
    ids = {case["id"] for case in ok("show", "latest", "--cases")["cases"]}
    assert (len(ids), level(run)) == (7, "recomputed")
    assert {"007", "7", str(10**30)} < ids


def test_secrets_paths_and_reasoning_are_not_stored():
    secret, thought = "FAKE-PLACEHOLDER-gateway", {"type": "reasoning", "reasoning": "Let me see"}
    output = [thought, {"type": "text", "text": f"kept {secret} /Users/someone/notes"}]
    samples = [sample(1, "I", output=output, input=f"Use {secret}"), failed(2)]
    log = inspect_log(
        samples, entry(accuracy=0), model="hf//data/someone/m", model_args={"gw": secret}
    )
    log["plan"] = {"config": {"temperature": 0.5, "extra_headers": {"X": "FAKE-PLACEHOLDER-2"}}}
    runtime = imported(write_eval("log.eval", log))["identity"]["runtime"]
    assert (runtime["model"], runtime["settings"]["temperature"]) == ("m", 0.5)
    stored = stored_bytes(".evalledger")
    assert b"kept [REDACTED] [PRIVATE_PATH]" in stored
    assert not [word for word in (b"FAKE-", b"/someone/", b"Let me see", b"down") if word in stored]
    assert ok("replay", "latest")["unchecked"]["output redacted"] == 1


def test_two_models_pair_up_and_rescore_under_a_suite_file():
    def log(model, order, answer):
        samples = [sample(n, "C" if answer == "yes" else "I", output=answer) for n in order]
        for each in samples:
            each["input"] = [{"id": model, "role": "user", "content": each["input"]}]
        return inspect_log(samples, entry(accuracy=answer == "yes"), model=model)

    before, after = run_of(log("a/x", range(8), "yes")), run_of(log("b/y", range(8)[::-1], "Yes"))
    changed = ok("diff", before["run_id"], after["run_id"], status=1)
    assert (changed["paired"]["worse"], {c["cause"] for c in changed["changes"]}) == (8, {"output"})
    assert all(change["field"].startswith("runtime.") for change in changed["identity_changes"])
    Path("suite.toml").write_text(
        'name = "lenient"\n[[check]]\nname = "right"\nkind = "equals"\n'
        'expected = "{{ target }}"\nignore_case = true\n'
    )
    assert values(ok("rescore", "latest", "--suite", "suite.toml"))["right"] == 1


def test_an_agents_answer_is_what_it_submitted():
    agent = sample(1, "C", output="Let me submit.")
    agent["output"]["completion"] = "attachment://a"
    run_of(inspect_log([agent | {"attachments": {"a": "yes"}}], entry(accuracy=1)))
    Path("suite.toml").write_text(
        'name = "s"\n[[check]]\nname = "right"\nkind = "equals"\nexpected = "{{ target }}"\n'
    )
    assert values(ok("rescore", "latest", "--suite", "suite.toml"))["right"] == 1


def test_graders_and_limits_enter_the_identity():
    def called(model):
        events = [{"event": "span_begin", "type": "scorers"}, {"event": "model", "model": model}]
        return inspect_log([sample(1, "C", events=events)], entry(accuracy=1))

    specs = [
        {},
        {"model_roles": {"grader": {"model": "lab/strict", "args": {"key": "FAKE-PLACEHOLDER-1"}}}},
        {"model_roles": {"grader": {"model": "lab/lenient"}}},
        {"model_roles": {"grader": [{"model": "lab/lenient", "config": {"temperature": 1}}]}},
        *({"config": {f"{kind}_limit": n}} for kind in ("message", "token") for n in (5, 6)),
    ]
    logs = [inspect_log(graded("C"), entry(accuracy=1), **spec) for spec in specs]
    logs += [called("lab/strict"), called("lab/lenient")]
    assert len({run_of(log)["qualification_id"] for log in logs}) == len(logs)
    assert b"FAKE-" not in stored_bytes(".evalledger")


def test_a_run_on_part_of_its_dataset_says_so():
    log = inspect_log(epochs("CC", "CC"), entry(accuracy=1), dataset={"samples": 100})
    (limitation,) = run_of(log)["limitations"]
    assert (limitation["code"], "2 of 100" in limitation["message"]) == ("SAMPLES_LEFT_OUT", True)


def test_excluded_epochs_are_dropped_before_reducing_and_count_against_a_threshold():
    samples = epochs("CII", "CCI")
    for each in samples[1:3]:
        each["scores"]["s"] = {"value": nan, "reason": "excluded"}
    log = inspect_log(samples, entry("majority", accuracy=1))
    assert values(run_of(log)) == {"s/accuracy": 1}
    assert run_of(log, *policy("s/accuracy", min=0.5))["failed_gates"] == {}
    assert run_of(log, *policy("s/accuracy", min=0.6))["verdict"] == "NOT_QUALIFIED"


@pytest.mark.parametrize(
    "score",
    [
        {"value": "C"},
        {"value": "C", "history": [{"value": "I"}, {"value": "C", "provenance": {"author": "a"}}]},
        {"value": "C", "history": [{"value": "C", "provenance": {"author": "a"}}]},
    ],
    ids=["silently", "with a history", "added"],
)
def test_a_threshold_must_hold_before_an_edit(score):
    log = inspect_log([sample(1, "C"), sample(2, "I", scores={"s": score})], entry(accuracy=1))
    held = run_of(log, *policy("s/accuracy", min=0.5))
    assert (held["verdict"], "SCORES_EDITED" in codes(held)) == ("QUALIFIED_WITH_LIMITATIONS", True)
    missed = run_of(log, *policy("s/accuracy", min=0.6))
    assert missed["failed_gates"] == {"THRESHOLDS_HOLD_BEFORE_EDITS": ["2"]}
    assert (missed["verdict"], level(missed)) == ("NOT_QUALIFIED", "recomputed")


@pytest.mark.parametrize(
    ("scores", "mean", "shown"),
    [((1, inf), inf, "Infinity"), ((1, 1e200), 5e199, 5e199), ((inf, -inf), nan, None)],
)
def test_a_huge_error_is_not_dropped(scores, mean, shown):
    run = run_of(inspect_log(graded(*scores), entry(mean=mean)), *policy("s/mean", max=300))
    assert (values(run), run["verdict"]) == ({"s/mean": shown}, "NOT_QUALIFIED")
    assert level(run) == "recomputed"


def test_unreduced_epochs_of_unequal_number_do_not_narrow_the_interval():
    samples = [*epochs("CCCCCCCCC"), sample("other", "C")]
    log = inspect_log(samples, entry(accuracy=1), config={"epochs_reducer": []})
    assert run_of(log)["metrics"]["s/accuracy"]["interval"][0] < 0.3


def test_vitals_reports_percent_and_has_no_true_grading_events():
    events = [{"event": "score", "score": {"value": "C"}}]
    samples = [each | {"events": events} for each in graded("C", "P", "I", "I", "I", "C")]
    accuracy = {"value": 41.6667, "params": {"1": "numeric_scores"}}
    run = run_of(inspect_log(samples, entry(accuracy=accuracy)))
    assert (values(run), codes(run)) == ({"s/accuracy": 2.5 / 6}, [])
