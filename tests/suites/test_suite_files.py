import shutil
from pathlib import Path

import pytest

from support.cli import fails, ok
from support.shared import shared, write_lines
from support.suites import answers, edit, fractions, run_of, suite_folder


def test_the_shared_example_gives_its_figures(ledger):
    run = ok(*run_of(shared("own-suite")), status=1)
    assert run["verdict"] == "NOT_QUALIFIED"
    assert fractions(run) == {"correct": (7, 10), "one_word": (8, 10), "unansweredRate": (1, 10)}


def test_a_suite_file_gives_its_figures_and_needs_no_file_afterwards(verifier_key, move_to):
    folder = suite_folder()
    run = ok(*run_of(folder), status=1)
    assert run["verdict"] == "NOT_QUALIFIED"
    assert fractions(run) == {"correct": (7, 10), "one_word": (8, 10), "unansweredRate": (1, 10)}
    shutil.rmtree(folder)

    assert ok("replay", "latest")["evidence"]["rederived"] == 10
    ok("export", "latest", "--out", "plain.zip")
    ok("export", "latest", "--out", "full.zip", "--with-content")
    ok("export", "latest", "--out", "one.zip", "--case", "t02")
    move_to("auditor")
    for bundle, rederived in [("plain.zip", 0), ("full.zip", 10), ("one.zip", 1)]:
        [replayed] = ok("verify", bundle, "--key", verifier_key)["runs"]
        assert replayed["verdict"] == "NOT_QUALIFIED"
        assert replayed["evidence"]["rederived"] == rederived


def test_rescore_shows_the_flips_of_a_changed_check(ledger):
    folder = suite_folder()
    ok(*run_of(folder), status=1)
    edit(folder / "suite.toml", 'kind = "equals"', 'kind = "contains"')
    rescored = ok("rescore", "latest", "--suite", folder / "suite.toml")
    assert fractions(rescored)["correct"] == (8, 10)
    assert [(each["case"], each["cause"]) for each in rescored["changes"]] == [
        ("t08", "comparator")
    ]


def test_rescore_tells_a_trust_rule_from_a_comparator(ledger):
    folder = suite_folder()
    ok(*run_of(folder), status=1)
    before = ledger.identity("latest").rule_versions
    edit(folder / "suite.toml", 'kind = "regex"', 'kind = "regex"\ntrust = true')
    rescored = ok("rescore", "latest", "--suite", folder, "--record")
    assert [(each["case"], each["cause"]) for each in rescored["changes"]] == [
        ("t08", "trust_policy")
    ]
    assert ok("revoke", before["comparator"], "--reason", "too lax")["affected_runs"] == [
        rescored["before"]["run_id"]
    ]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("Answer with", "Reply with", {"prompt"}),
        ("[prompt]", "[sampling]\ntemperature = 0.5\n[prompt]", {"prompt"}),
        ("min = 0.9\n", "min = 0.8\n", {"policy"}),
        ("ignore_case = true", "", {"criteria", "ruleVersions"}),
        ("[dataset]", "unfence = true\n[dataset]", {"criteria", "ruleVersions"}),
        ("[dataset]", "slices = ['label']\n[dataset]", {"criteria"}),
        ("ignore_case = true", "ignore_case = true\ntrust = false # a default", set()),
        ('"cases.csv"', '"renamed.csv"', set()),
    ],
)
def test_the_identity_changes_with_what_matters(ledger, old, new, changed):
    folder = suite_folder()
    shutil.copy(folder / "cases.csv", folder / "renamed.csv")
    before = ok(*run_of(folder), status=1)["identity"]
    edit(folder / "suite.toml", old, new)
    after = ok(*run_of(folder), status=1)["identity"]
    assert {name for name in before if before[name] != after[name]} == changed


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        ("{{ ticket }}", "{{ tickets }}", "MISSING_FIELD", "Did you mean 'ticket'"),
        ("{{ label }}", "is {{ lable }}", "MISSING_FIELD", "case t01: check correct"),
        ("{{ ticket }}", "{{ ticket text }}", "BAD_TEMPLATE", "two words"),
        ("{{ ticket }}", "{{ ticket", "BAD_TEMPLATE", "the prompt"),
        ('metric = "correct"', 'metric = "corect"', "UNKNOWN_METRIC", "Did you mean 'correct'"),
        ('metric = "correct"', 'metric = "correct[a=b]"', "UNKNOWN_METRIC", "no slice 'a'"),
        ("min = 0.9\n", "min = 90\n", "BAD_SUITE", "Write 90% as 0.9"),
        ("min = 0.9\n", "min = nan\n", "BAD_SUITE", "threshold.0.min"),
        ("min = 0.9\n", "", "BAD_POLICY", "no min or max"),
        ("ignore_case", "ignorecase", "BAD_SUITE", "ignorecase"),
        ('"equals"', '"same"', "BAD_SUITE", "'contains'"),
        ('name = "one_word"', 'name = "correct"', "BAD_SUITE", "taken twice"),
        ("'^", "'(?=a)", "BAD_PATTERN", "look-around"),
        ("cases.csv", "absent.csv", "UNREADABLE_FILE", "absent.csv"),
        ("[prompt]", "[sampling]\nmodel = 'x'\n[prompt]", "BAD_SUITE", "not a sampling setting"),
        ("[prompt]", "encoding = 'x'\n[prompt]", "BAD_SUITE", "windows-1252"),
        ("[prompt]", "[prompt", "BAD_TOML", "line 6"),
    ],
)
def test_a_faulty_file_is_explained_and_writes_nothing(ledger, old, new, code, said):
    folder = suite_folder()
    edit(folder / "suite.toml", old, new)
    assert said in " ".join(fails(2, code, *run_of(folder)).values())
    assert ledger.pins() == []


def test_a_secret_is_refused_unless_the_file_calls_it_test_data(ledger):
    folder = suite_folder()
    edit(folder / "cases.csv", "My dog chewed my card.", "My key is sk-" + "a1" * 12)
    fails(2, "SECRET_IN_DOCUMENT", *run_of(folder))
    edit(folder / "suite.toml", "[dataset]", "test_data = true\n[dataset]")
    assert ok(*run_of(folder), status=1)["settings"]["test_data"] is True


def test_a_suite_with_no_dataset_or_prompt_takes_the_runs_own(ledger):
    cases = [{"input": "a", "target": ["Paris", "paris"]}, {"input": "b", "target": "Rome"}]
    suite = {"name": "bare", "check": [{"name": "x", "kind": "equals", "expected": "{{ target }}"}]}
    dataset = write_lines(Path("cases.jsonl"), cases)
    run = ledger.run(suite, datasets=[dataset], responses=answers("paris", "in Rome"), model="m")
    assert (fractions(run), run.verdict) == ({"x": (1, 2)}, None)
    suite["check"][0]["kind"] = "contains"
    assert fractions(ledger.rescore("latest", suite | {"name": "other"})) == {"x": (2, 2)}


def test_another_policy_keeps_the_metrics_and_must_name_them(ledger):
    ok(*run_of(suite_folder()), status=1)
    policy = Path("policy.toml")
    policy.write_text('[[threshold]]\nmetric = "one_word"\nmin = 0.9\n')
    rescored = ok("rescore", "latest", "--policy", policy)
    assert (rescored["verdict"], fractions(rescored)["correct"]) == (
        "INSUFFICIENT_EVIDENCE",
        (7, 10),
    )
    edit(policy, "one_word", "oneword")
    fails(2, "UNKNOWN_METRIC", "rescore", "latest", "--policy", policy, "--record")
    assert len(ledger.runs()) == 1


def test_a_new_suite_runs(ledger):
    files = ok("new", "evals/reviews")
    run = ok("run", files["suite"], "--responses", files["responses"], "--model", "sample")
    assert (run["suite"], run["verdict"]) == ("reviews", "QUALIFIED")
    fails(2, "FOLDER_IN_USE", "new", "evals/reviews")
    fails(2, "BAD_USAGE", "new", 'a"b')


def test_another_dataset_stands_in_for_the_suites_own(ledger):
    folder = suite_folder()
    first = ok(*run_of(folder), status=1)
    (folder / "cases.csv").rename("moved.csv")
    second = ok(*run_of(folder), "--dataset", "moved.csv", status=1)
    assert second["qualification_id"] == first["qualification_id"]
    assert ok("rescore", "latest", "--suite", folder, "--dataset", "moved.csv")["changes"] == []
