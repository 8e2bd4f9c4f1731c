"""The terms of whoever relies on the gate."""

from pathlib import Path

import pytest

from evalledger.projections.run import RecordedRun
from support.attempts import quiz
from support.cli import ask, fails, ok, text


def release(*runs, terms="", table=""):
    tables = [f'[[suite]]\nid = "{run.qualification_id}"\n{table}' for run in runs]
    Path("release.toml").write_text("\n".join([terms, *tables]), encoding="utf-8")
    return "check", "--release", "release.toml"


def answer(*arguments):
    data = ask(*arguments).data
    return data["status"], [each["term"] for each in data["terms"] if not each["met"]]


@pytest.mark.parametrize(
    ("terms", "unmet"),
    [
        ('require_level = "rederived"\nrequire_complete = true\nmax_age_days = 1', None),
        ('require_source = "live"', "require_source"),
        ("max_age_days = 0", "max_age_days"),
        ("max_earlier_failures = 1", None),
        ("max_earlier_failures = 0", "max_earlier_failures"),
        ("allow_limitations = false", "allow_limitations"),
        ('allow_limitations = ["OTHER"]', "allow_limitations"),
        ('allow_limitations = ["PASSED_AFTER_FAILURE"]', None),
    ],
)
def test_each_term(files, terms, unmet):
    files.run(quiz(), missed=(1, 2, 3))
    asked = release(files.run(quiz(), subject={"commit": "b"}), terms=terms)
    met = ("QUALIFIED_WITH_LIMITATIONS", [])
    assert answer(*asked) == (("INSUFFICIENT_EVIDENCE", [unmet]) if unmet else met)
    assert "History: 1 other attempt, of which 1 failed." in text(*asked).stdout


def test_a_bundle_must_be_complete_and_disclose(files, verifier_key):
    asked = release(files.run(quiz()), terms='require_complete = true\nrequire_level = "rederived"')
    ok("export", "latest", "--out", "b.zip")
    unmet = ["require_level", "require_complete"]
    assert answer(*asked, "--bundle", "b.zip", "--key", verifier_key)[1] == unmet


def test_each_signer_must_have_signed_the_deciding_run(files):
    first = files.run(quiz())
    other = files.run(quiz(), model="other")
    for name in ("qa", "lead"):
        key = files.ledger.sign_off(other.run_id, signer=name).key
        Path(f"{name}.vkey").write_text(key, encoding="utf-8")
    asked = release(first, terms='signers = ["qa.vkey", "lead.vkey"]')
    files.ledger.sign_off(first.run_id, signer="qa")
    assert answer(*asked) == ("INSUFFICIENT_EVIDENCE", ["signers"])
    files.ledger.sign_off(first.run_id, signer="lead")
    files.run(quiz())
    assert (ok(*asked)["status"], ok(*asked)["run_id"]) == ("QUALIFIED", first.run_id)


def test_the_weakest_suite_decides_and_options_reach_each_path(ledger):
    for name, model in (("a", "m"), ("b", "own")):
        ok("new", name)
        ok("run", name, "--responses", f"{name}/responses.jsonl", "--model", model)
    Path("ops").mkdir()
    tables = '[[suite]]\npath = "../a/suite.toml"\n[[suite]]\npath = "../b"\nmodel = "own"'
    Path("ops/release.toml").write_text(tables, encoding="utf-8")
    asked = ("check", "--release", "ops/release.toml", "--model")
    assert ok(*asked, "m")["status"] == "QUALIFIED"
    data = ok(*asked, "other", status=1)
    assert [each["status"] for each in (data, *data["suites"])] == [
        *["IDENTITY_MISMATCH"] * 2,
        "QUALIFIED",
    ]


@pytest.mark.parametrize(
    ("cases", "missed", "margin", "status"),
    [
        (300, 0, 0.02, "QUALIFIED"),
        (20, 0, 0.02, "INSUFFICIENT_EVIDENCE"),
        (300, 30, 0.02, "NOT_QUALIFIED"),
        (300, 30, 0.2, "QUALIFIED"),
    ],
)
def test_a_baseline_with_a_margin(files, cases, missed, margin, status):
    suite = quiz(cases, 0.5)
    files.run(suite, model="old", label="production")
    table = f'baseline = {{ run = "production", metric = "correct", margin = {margin} }}'
    data = ask(*release(files.run(suite, range(1, missed + 1)), table=table)).data
    assert data["status"] == status
    if status == "INSUFFICIENT_EVIDENCE":
        assert 150 < data["terms"][0]["cases_needed"] < 250


@pytest.mark.parametrize(
    ("missed", "status"), [(30, "NOT_QUALIFIED"), (9, "INSUFFICIENT_EVIDENCE"), (0, "QUALIFIED")]
)
def test_trying_again_does_not_meet_a_baseline(files, missed, status):
    suite = quiz(200, 0.5)
    files.run(suite, model="old", label="production")
    files.run(suite, range(1, missed + 1))
    table = 'baseline = { run = "production", metric = "correct", margin = 0.03 }'
    assert ask(*release(files.run(suite), table=table)).data["status"] == status


@pytest.mark.parametrize(("attempts", "most_folds"), [(2, 1), (5, 2)])
def test_a_baseline_is_compared_from_the_replays(files, monkeypatch, attempts, most_folds):
    suite = quiz(200, 0.5)
    old = files.run(suite, model="old", label="production")
    worse = files.run(suite, range(1, 31))
    *_, newest = [files.run(suite) for _ in range(attempts - 1)]
    folded, trials = [], RecordedRun.trials
    monkeypatch.setattr(RecordedRun, "trials", lambda run: folded.append(run.id) or trials(run))
    table = 'baseline = { run = "production", metric = "correct", margin = 0.03 }'
    data = ask(*release(newest, table=table)).data
    assert data["status"] == "NOT_QUALIFIED"
    assert f"in run {worse.run_id}" in data["terms"][0]["message"]
    assert [folded.count(run.run_id) for run in (old, newest, worse)] == [1, 1, most_folds]


@pytest.mark.parametrize(
    ("metric", "mistaken", "margin", "status"),
    [
        ("topic.macroF1", 0, 0.15, "QUALIFIED"),
        ("topic.macroF1", 60, 0.02, "NOT_QUALIFIED"),
        ("topic.f1[class=common]", 0, 0.05, "QUALIFIED"),
        ("topic.precision[class=rare]", 60, 0.1, "NOT_QUALIFIED"),
        # Twenty cases of a class say less than two hundred would.
        ("topic.precision[class=rare]", 0, 0.05, "INSUFFICIENT_EVIDENCE"),
        ("totalCost", 60, 10, "NOT_QUALIFIED"),
        ("totalCost", 60, 100, "QUALIFIED"),
    ],
)
def test_a_baseline_on_a_ratio_or_a_total(ledger, metric, mistaken, margin, status):
    labels = ["common"] * 180 + ["rare"] * 20
    suite = quiz(
        [{"question": f"q{n}", "label": label} for n, label in enumerate(labels)],
        check=[{"name": "topic", "kind": "class", "expected": "{{ label }}"}],
        prices={"input": 10**6, "output": 0},
    ) | {"threshold": [{"metric": "topic", "min": 0.5}]}

    def run(wrong, **options):
        lines = [
            {"case": n + 1, "output": "rare" if n < wrong else label}
            | {"usage": {"prompt_tokens": 1 + (n < wrong), "completion_tokens": 0}}
            for n, label in enumerate(labels)
        ]
        return ledger.run(suite, responses=lines, **options)

    run(0, model="old", label="production")
    table = f'baseline = {{ run = "production", metric = "{metric}", margin = {margin} }}'
    assert ask(*release(run(mistaken, model="new"), table=table)).data["status"] == status


@pytest.mark.parametrize(
    ("run", "metric"), [("absent", "correct"), ("new", "correct"), ("old", "x")]
)
def test_a_baseline_that_cannot_be_compared_is_not_met(files, run, metric):
    files.run(quiz(300), model="old", label="old")
    table = f'baseline = {{ run = "{run}", metric = "{metric}", margin = 0.5 }}'
    asked = release(files.run(quiz(300), label="new"), table=table)
    assert answer(*asked) == ("INSUFFICIENT_EVIDENCE", ["baseline"])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("max_age_days = 1", "suite: is missing"),
        ('max_age = 1\n[[suite]]\npath = "a"', "max_age: is not a known key"),
        ("[[suite]]", "either a path or an id"),
        ('[[suite]]\npath = "a"\nmodle = "m"', "modle is not a known key"),
        ('[[suite]]\nid = "a"\nmodel = "m"', "takes no other option"),
    ],
)
def test_a_bad_file_is_refused(ledger, content, said):
    Path("release.toml").write_text(content, encoding="utf-8")
    assert said in fails(2, "BAD_RELEASE", "check", "--release", "release.toml")["message"]


def test_a_name_too_long_for_a_file_is_a_name(files):
    asked = release(files.run(quiz()), terms=f'signers = ["{"é" * 200}"]')
    fails(2, "UNREADABLE_FILE", *asked)
