"""Every known way of trying again after a failure, and what the gate makes of it."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest

from evalledger import InputError, check_bundle
from support import logs
from support.attempts import codes, quiz, stopped
from support.cli import ok, text
from support.shared import write_json

MISSED = (1, 2, 3)
REFUSED = "NOT_QUALIFIED", []
UNEARNED = "QUALIFIED_WITH_LIMITATIONS", ["PASSED_AFTER_FAILURE"]


class Route(NamedTuple):
    """The second attempt's `suite` and `options`, and how the `first` differed from the usual."""

    answer: tuple
    suite: dict = quiz()
    options: dict = {}
    first: dict = {}
    missed: tuple = ()
    is_live_only: bool = False


def with_cases(numbers, **members):
    return quiz([{"question": f"q{number}"} for number in numbers], **members)


ROUTES = {
    "the same again": Route(REFUSED),
    "another seed": Route(REFUSED, options={"seed": 2}, is_live_only=True),
    "a seed in the suite": Route(REFUSED, quiz(sampling={"seed": 2})),
    "retries": Route(REFUSED, options={"retries": 1}, is_live_only=True),
    "repeats": Route(REFUSED, options={"repeat": 2}),
    "a version": Route(REFUSED, quiz(version="2")),
    "reordered rows": Route(REFUSED, with_cases(range(20, 0, -1))),
    "another name": Route(REFUSED, quiz(name="fresh")),
    "the model in capitals": Route(REFUSED, options={"model": "M"}),
    "the model in wide letters": Route(REFUSED, options={"model": "\uff4d"}),
    "a restated setting": Route(
        REFUSED,
        quiz(sampling={"temperature": 0}),
        first={"temperature": 0},
        is_live_only=True,
    ),
    "a diagnostic run first": Route(REFUSED, first={"diagnostic": True}),
    "no policy first": Route(REFUSED, first={"suite": quiz() | {"threshold": []}}),
    "errors after the misses": Route(REFUSED, first={"lost": range(4, 21)}),
    "a lower threshold that still fails": Route(REFUSED, quiz(least=0.89)),
    "a lower threshold": Route(
        ("QUALIFIED_WITH_LIMITATIONS", ["POLICY_CHOSEN_AFTER_RESULTS"]),
        quiz(least=0.8),
        missed=MISSED,
    ),
    "dropping the failing cases": Route(UNEARNED, with_cases(range(4, 21))),
    "a space in the prompt": Route(UNEARNED, quiz(prompt={"user": "{{ question }} "})),
    "another name and prompt": Route(UNEARNED, quiz(name="b", prompt={"user": " {{ question }}"})),
    "another adapter": Route(UNEARNED, options={"adapter": "other"}),
    "a subject": Route(UNEARNED, options={"subject": {"commit": "b"}}),
    "a laxer check": Route(
        UNEARNED,
        quiz(check=[{"name": "correct", "kind": "contains", "expected": ["yes", "no"]}]),
        first={"missed": range(1, 15)},
    ),
}


def assert_named_everywhere(ledger, verifier_key, passed, failed, status):
    wanted = ("check", "--id", passed.qualification_id)
    said = text(*wanted).stdout
    assert said.startswith(f"{status} ")
    assert f"Run {failed} failed" in said
    data = ok(*wanted, status=int(status == "NOT_QUALIFIED"))
    assert [each["run_id"] for each in data["history"]] == [failed, passed.run_id]
    assert data["earlier_failures"] == 1
    for name in ("r.html", "r.md", "r.xml"):
        ledger.report(name, passed.run_id)
        assert f"Run {failed} failed" in Path(name).read_text(encoding="utf-8"), name
    assert ledger.export("b.zip", [passed.run_id]).history == [failed]
    with zipfile.ZipFile("b.zip") as bundle:
        assert f"Run {failed} failed" in bundle.read("report.html").decode()
    found = check_bundle("b.zip", qualification_id=passed.qualification_id, keys=[verifier_key])
    assert (found.status, found.history[0].ending) == (status, "failed")


@pytest.mark.parametrize(
    ("team", "route"),
    [
        pytest.param(source, route, id=f"{name}, {source}")
        for name, route in ROUTES.items()
        for source in ["live", "responses"][: 2 - route.is_live_only]
    ],
    indirect=["team"],
)
def test_trying_again(team, route, verifier_key):
    failed = team.run(**{"suite": quiz(), "missed": MISSED, **route.first})
    passed = team.run(route.suite, route.missed, **route.options)
    assert passed.verdict == "QUALIFIED"
    check = team.check(route.suite, **route.options)
    assert (check.status, codes(check)) == route.answer
    assert check.advice or "POLICY_CHOSEN_AFTER_RESULTS" in codes(check)
    assert_named_everywhere(team.ledger, verifier_key, passed, failed.run_id, check.status)


def test_killing_a_bad_run_and_changing_a_flag(files, verifier_key):
    killed = stopped(files.ledger, quiz(), ["no"] * 3)
    passed = files.run(quiz(), repeat=2)
    assert_named_everywhere(files.ledger, verifier_key, passed, killed, "NOT_QUALIFIED")


def test_killing_it_before_it_fails_and_changing_the_prompt(files):
    stopped(files.ledger, quiz(), ["no"])
    files.run(other := quiz(prompt={"user": "{{ question }}?"}))
    assert codes(files.check(other)) == ["PASSED_AFTER_FAILURE"]


def test_importing_the_bad_log_with_no_policy(ledger, verifier_key, tmp_path):
    def log(name, values):
        samples = [logs.sample(number, value) for number, value in enumerate(values, 1)]
        figures = logs.entry(accuracy=values.count("C") / len(values))
        return write_json(tmp_path / name, logs.inspect_log(samples, figures))

    (bad,) = ledger.import_files(log("bad.json", "CIII")).runs
    policy = logs.policy(next(iter(bad.metrics)), min=0.9)[1]
    (good,) = ledger.import_files(log("good.json", "CCCC"), policy=policy).runs
    assert_named_everywhere(ledger, verifier_key, good, bad.run_id, "NOT_QUALIFIED")
    model = good.identity["runtime"]["model"]
    assert ledger.check(good.suite, model=model).qualification_id == good.qualification_id
    assert ledger.check(good.suite, model="other").status == "IDENTITY_MISMATCH"
    unrun = ledger.check(good.suite, model=model, subject={"commit": "b"})
    assert (unrun.status, unrun.earlier_failures) == ("IDENTITY_MISMATCH", 1)
    assert [each.field for each in unrun.identity_changes] == ["runtime.subject.commit"]


@pytest.mark.parametrize("second", [quiz(), with_cases(range(20, 0, -1))])
def test_first_answers_count_across_runs_that_end_in_errors(team, second):
    team.run(quiz(), missed=(1, 2), lost=range(3, 21))
    assert team.run(second, missed=(3,)).verdict == "QUALIFIED"
    check = team.check(second)
    assert (check.status, "first answers" in check.reasons[0]) == ("NOT_QUALIFIED", True)


def test_many_repeats_do_not_drown_the_first_answers(files):
    stopped(files.ledger, quiz(), ["no", "no"])
    files.run(quiz(), missed=(3,), repeat=5)
    assert files.check(quiz(), repeat=5).status == "NOT_QUALIFIED"


def test_a_run_that_was_started_first_does_not_override_earlier_answers(ledger):
    with ledger.record(quiz(), model="m") as slow:
        stopped(ledger, quiz(), ["no", "no"])
        for task in slow.tasks():
            slow.add(task, output="no" if task.id == "3" else "yes")
    assert ledger.check(quiz(), model="m").status == "NOT_QUALIFIED"


@pytest.mark.parametrize(
    "cases",
    [
        [{"question": f"q{number}"} for number in range(4, 21)],
        [{"question": f"q{number}"} for number in range(16, 21)],
        [{"question": f"q{number}"} for number in range(1, 101)],
        [{"question": f"q{number}", "note": "new"} for number in range(1, 21)],
    ],
    ids=["failing ones dropped", "most dropped", "easy ones added", "a column added"],
)
def test_a_new_name_with_edited_cases(files, cases):
    failed = files.run(quiz(), MISSED)
    files.run(easier := quiz(cases, name="fresh"))
    check = files.check(easier)
    assert (codes(check), check.history[0].run_id) == (["PASSED_AFTER_FAILURE"], failed.run_id)


def test_another_suite_with_the_same_labels_has_its_own_history(files):
    files.run(quiz([{"question": f"q{n}", "label": "a"} for n in range(1, 21)]), MISSED)
    other = quiz([{"question": f"q{n}", "label": "a", "x": 1} for n in range(21, 41)], name="b")
    files.run(other)
    assert files.check(other).earlier_attempts == 0


def test_a_file_is_no_second_pass_for_a_live_one(live, files):
    live.run(quiz(), MISSED)
    files.run(quiz())
    live.run(quiz(), subject={"commit": "b"})
    assert codes(live.check(quiz(), subject={"commit": "b"})) == ["PASSED_AFTER_FAILURE"]


@pytest.mark.parametrize("change", ["subject", "cases"])
def test_a_refused_retry_is_no_first_pass(team, change):
    team.run(quiz(), MISSED)
    team.run(quiz())
    suite = with_cases(range(4, 21)) if change == "cases" else quiz()
    options = {"subject": {"commit": "b"}} if change == "subject" else {}
    team.run(suite, **options)
    assert codes(team.check(suite, **options)) == ["PASSED_AFTER_FAILURE"]
    team.run(suite, **options)
    assert team.check(suite, **options).status == "QUALIFIED"


def test_a_pass_on_an_easy_suite_clears_nothing(files):
    files.run(quiz(), MISSED)
    files.run(with_cases([20]))
    files.run(other := quiz(prompt={"user": "{{ question }} "}))
    assert codes(files.check(other)) == ["PASSED_AFTER_FAILURE"]


def test_a_file_does_not_earn_a_pass_over_a_live_failure(live, files):
    live.run(quiz(), missed=range(1, 15))
    files.run(quiz())
    assert codes(files.check(quiz())) == ["PASSED_AFTER_FAILURE"]


def test_revoking_or_voiding_does_not_make_a_failure_vanish(files):
    failed = files.run(quiz(), MISSED)
    files.ledger.revoke(failed.identity["policy"]["digest"], "To be rid of it.")
    files.run(renamed := quiz(name="fresh"))
    assert files.check(renamed).status == "NOT_QUALIFIED"
    files.ledger.void(failed.run_id, "To be rid of it.")
    assert codes(files.check(renamed)) == ["ATTEMPT_VOIDED", "PASSED_AFTER_FAILURE"]


def test_a_seed_does_not_shed_a_limitation(live):
    suite = quiz(least=0.5)
    suite["threshold"].append({"metric": "correct", "min": 1, "critical": False})
    live.run(suite, missed=(1,))
    live.run(suite, seed=2)
    assert codes(live.check(suite, seed=2)) == ["QUALITY_THRESHOLD_NOT_MET"]


def test_a_failure_stands_though_another_model_answered(ledger, files):
    lines = [{"case": case, "output": "no", "model": "m-2027"} for case in range(1, 21)]
    ledger.run(quiz(), responses=lines, model="m")
    for options in ({}, {"expect_model": "m-2027"}):
        files.run(quiz(), **options)
        assert files.check(quiz(), **options).status == "NOT_QUALIFIED"


@pytest.mark.parametrize("name", ["m\u200b", "m\u3164", "m\ufe0f", "\u202em"])
def test_an_invisible_character_in_a_model_is_refused(files, name):
    with pytest.raises(InputError, match="invisible character"):
        files.run(quiz(), model=name)
