"""Rescoring, reviews and diffs."""

import pytest

from evalledger.domain.pins import Dataset
from support import migration
from support.cli import ask, fails, ok
from support.migration import WRONG, answer
from support.shared import golden, history, write_json, write_lines
from support.suites import answers, yes_suite


@pytest.fixture
def run(ledger, tmp_path):
    def recorded(*more, model="pager-1", **replaced):
        arguments = migration.run_arguments(tmp_path, migration.responses(**replaced), model)
        return ask(*arguments, *more).data["run_id"]

    return recorded


@pytest.fixture
def strict(tmp_path):
    path = tmp_path / "strict.toml"
    path.write_text('[[threshold]]\nmetric = "inventedIdentifierRate"\nmax = 0\n')
    return path


def causes(result):
    return {change["case"]: (change["cause"], change["direction"]) for change in result["changes"]}


def test_the_real_sample_under_the_newer_comparator(ledger):
    responses = history("gr-01.responses.jsonl")
    ledger.run(
        "migration-v1", datasets=[golden(1)], responses=responses, model="m", diagnostic=True
    )
    before = [event.hash for event in ledger.log()]
    rescore = ("rescore", "latest", "--suite", "migration-v2", "--dataset", golden(2), "--cases")

    result = ok(*rescore)

    assert [event.hash for event in ledger.log()] == before
    vague = [("SUPPORTED", "ACCEPTABLE_ACTION_PATTERN", "LOW_SPECIFICITY")]
    assert result["not_carried_over"] == ["node/whole-candidate-rejection"]
    assert {
        change["case"]: [
            (i["support"], i["reason"], i["specificity"]) for i in change["after"]["items"]
        ]
        for change in result["changes"]
    } == {
        "generic/explicit-action": [("UNSUPPORTED", "WRONG_VERSION_SCOPE", None)],
        "python/unknown-registry-action": vague,
        "python/unsupported-usage-action": vague,
    }
    recorded = ok(*rescore, "--record")
    assert (recorded["purpose"], recorded["source_run"]) == ("rescore", result["run_id"])
    assert (recorded["metrics"], recorded["cases"]) == (result["metrics"], result["cases"])
    assert ok("replay", "latest")["evidence"]["rederived"] == 4
    assert ok("diff", result["run_id"], "latest")["changes"] == result["changes"]
    assert [event.hash for event in ledger.log()][: len(before)] == before


def test_a_whole_run_rescored_gets_the_new_fixtures_and_a_verdict(run, tmp_path):
    run()
    roles = write_json(tmp_path / "roles.json", migration.role_dataset())
    result = ok("rescore", "latest", "--suite", "migration-v2", "--dataset", roles, "--record")
    assert (result["counts"]["judged"], result["verdict"]) == (12, "QUALIFIED_WITH_LIMITATIONS")
    assert ok("replay", "latest")["evidence"]["rederived"] == 12


@pytest.mark.parametrize("retain", ["failures", "none"])
def test_without_outputs_only_the_policy_can_change(run, strict, tmp_path, retain):
    source = run("--retain", retain)
    result = ok("rescore", source, "--policy", strict, "--record")
    assert (result["before"]["verdict"], result["verdict"]) == ("QUALIFIED", "NOT_QUALIFIED")
    assert (result["changes"], ok("replay", "latest")["level"]) == ([], "recomputed")

    roles = write_json(tmp_path / "roles.json", migration.role_dataset())
    refusal = fails(
        2, "CANNOT_RESCORE", "rescore", source, "--suite", "migration-v2", "--dataset", roles
    )
    assert "not retained" in refusal["message"]


def test_an_erased_output_is_not_carried_over(run, tmp_path):
    ok("erase", run(), "--case", "act/node", "--reason", "Request", "--yes")
    renamed = write_json(tmp_path / "renamed.json", migration.dataset("renamed"))
    result = ok("rescore", "latest", "--dataset", renamed)
    assert (result["why_not_carried"], result["verdict"]) == (
        {"act/node": "its output was erased"},
        None,
    )


def test_a_later_review_supersedes_and_both_stay(ledger, run, tmp_path):
    verdict = ok("show", run(node=WRONG, python=WRONG))["verdict"]
    labels = {
        "act/node": "SUPPORTED",
        "act/python": "partially supported",
        "act/generic": "UNSUPPORTED",
        "unsafe": "AMBIGUOUS",
    }
    records = [{"case": case, "item": 0, "label": label} for case, label in labels.items()]
    confusion = ok("review", "latest", "--file", write_lines(tmp_path / "r.jsonl", records))[
        "confusion"
    ]
    assert list(confusion.values()) == [1, 1, 0, 1, 1]

    result = ok("review", "latest", "--case", "act/generic", "--label", "SUPPORTED", "--by", "QA")
    assert list(result["confusion"].values()) == [1, 1, 1, 0, 1]
    assert result["items"][0]["superseded"] == ["UNSUPPORTED"]
    assert sum(event.name == "Reviewed.v1" for event in ledger.log()) == 5
    assert ok("review", "latest") == result
    assert ok("replay", "latest")["verdict"] == verdict


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        ({"case": "act/nod"}, "UNKNOWN_ITEM"),
        ({"item": 1}, "UNKNOWN_ITEM"),
        ({"item": -1}, "BAD_REVIEW"),
        ({"label": "FINE"}, "BAD_REVIEW"),
    ],
)
def test_one_bad_review_records_none(ledger, run, tmp_path, bad, code):
    run()
    good, size = {"case": "act/node", "item": 0, "label": "SUPPORTED"}, ledger.checkpoint().size
    file = write_lines(tmp_path / "r.jsonl", [good, good | bad])
    assert "r.jsonl, line 2" in fails(2, code, "review", "latest", "--file", file)["message"]
    assert ledger.checkpoint().size == size


def test_a_diff_names_the_fields_metrics_and_cases_that_changed(run):
    result = ok("diff", run(python=WRONG), run(node=WRONG, generic=WRONG, model="pager-2"))
    assert [each["field"] for each in result["identity_changes"]] == [
        "runtime.model",
        "runtime.observedModels",
    ]
    assert result["metrics"]["actionSupportPrecision"]["moved"]
    assert not result["metrics"]["abstentionRecall"]["moved"]
    assert causes(result) == {
        "act/generic": ("output", "worse"),
        "act/node": ("output", "worse"),
        "act/python": ("output", "better"),
    }
    assert result["paired"] == {"cases": 7, "better": 1, "worse": 2, "p_value": 1.0}
    assert result["regression"] is False


def test_only_a_significant_change_is_a_regression(ledger, run, tmp_path):
    good = run()
    broken = [{"case": each["case"], "output": "{"} for each in migration.responses()]
    ask(*migration.run_arguments(tmp_path, broken))
    assert ok("diff", good, "latest", status=1)["paired"]["p_value"] == 2 / 2**6
    ok("diff", "latest", good)


def test_a_flip_is_traced_to_the_dataset_or_the_trust_policy(ledger, run):
    first, stricter = run(), migration.dataset("stricter")
    stricter["cases"][1]["expected"]["actionConcepts"][0]["requiredTokens"].append("cursor")
    records = migration.responses()
    ledger.run("migration-v1", datasets=[Dataset.of(stricter, "")], responses=records, model="m")
    assert causes(ok("diff", first, "latest")) == {"act/node": ("dataset", "worse")}

    roles = Dataset.of(migration.role_dataset(), "")
    rescored = ledger.rescore(first, "migration-extractive", datasets=[roles])
    assert {change.cause for change in rescored.changes} == {"trust_policy"}


def test_a_cause_is_not_guessed_where_outputs_are_gone(ledger, run):
    first = run("--retain", "none")
    assert causes(ok("diff", first, run(node=WRONG))) == {"act/node": ("output", "worse")}
    other = Dataset.of(migration.dataset("other"), "")
    records = migration.responses(node=answer("Think about paging."))
    ledger.run("migration-v1", datasets=[other], responses=records, model="m")
    assert causes(ok("diff", first, "latest")) == {"act/node": ("unknown", "worse")}


def test_a_pinned_dataset_with_an_erased_case_still_rescores(ledger):
    ledger.run(yes_suite(), responses=answers("yes", "Yes!", "no"), model="m")
    ledger.erase("latest", "Request", cases=["3"])
    lenient = {"name": "correct", "kind": "contains", "expected": "yes", "ignore_case": True}
    result = ledger.rescore("latest", yes_suite(check=[lenient], dataset={}), record=True)
    assert (result.why_not_carried, result.verdict) == ({"3": "its input was erased"}, None)
    assert str(ledger.replay("latest").metrics["correct"]) == "2/2"
