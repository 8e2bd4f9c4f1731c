"""A normal week needs no `void`."""

import random

import pytest

from support import migration
from support.attempts import codes, quiz, stopped
from support.cli import ask, ok
from support.suites import yes_suite

POOLED = quiz(100, attempts="pooled")


def commit(name):
    return {"subject": {"commit": name}}


def test_a_real_fix_under_a_new_commit_is_a_plain_pass(team):
    team.run(quiz(), missed=range(1, 9), **commit("broken"))
    team.run(quiz(), **commit("fixed"))
    check = team.check(quiz(), **commit("fixed"))
    assert (check.status, check.failures_elsewhere) == ("QUALIFIED", 1)
    assert "Changed since: subject.commit." in check.history_lines()[1]
    assert team.check(quiz(), **commit("broken")).status == "NOT_QUALIFIED"


def test_a_small_fix_is_cleared_by_a_second_pass(files):
    files.run(quiz(), missed=(1, 2, 3), **commit("a"))
    files.run(quiz(), **commit("b"))
    assert codes(files.check(quiz(), **commit("b"))) == ["PASSED_AFTER_FAILURE"]
    files.run(quiz(), **commit("c"))
    assert [files.check(quiz(), **commit(each)).status for each in "bc"] == ["QUALIFIED"] * 2


def test_a_broken_commit_blocks_no_other_and_an_unrun_one_inherits_nothing(files):
    files.run(quiz(), **commit("main"))
    files.run(quiz(), missed=range(9), **commit("branch"))
    assert files.check(quiz(), **commit("main")).status == "QUALIFIED"
    unrun = files.check(quiz(), **commit("next"))
    assert (unrun.status, len(unrun.history)) == ("IDENTITY_MISMATCH", 2)
    assert "--subject" in files.check(quiz()).advice[0]


def test_other_models_and_other_suites_are_no_history(files):
    files.run(quiz(), missed=range(9), model="other")
    files.run(quiz([{"question": f"q{n}"} for n in range(30, 50)], name="b"), missed=range(50))
    files.run(quiz())
    check = files.check(quiz())
    assert (check.status, check.earlier_attempts) == ("QUALIFIED", 0)


@pytest.mark.parametrize("lost", [range(1, 21), range(10, 21)])
def test_an_outage_and_a_rerun(team, lost):
    team.run(quiz(), missed=(1,), lost=lost)
    check = team.check(quiz())
    assert (check.status, bool(check.advice)) == ("INSUFFICIENT_EVIDENCE", True)
    team.run(quiz(), missed=(1, 20))
    assert team.check(quiz()).status == "QUALIFIED"


def test_an_outage_under_rules_that_count_it_as_failure(ledger, tmp_path):
    check = ("check", "migration-v1", "--model", "pager-1")
    lost = [{"case": each["case"], "error": "AUTH_ERROR"} for each in migration.responses()]
    ask(*migration.run_arguments(tmp_path, lost))
    assert ok(*check, status=1)["status"] == "NOT_QUALIFIED"
    ok(*migration.run_arguments(tmp_path))
    assert ok(*check)["status"] == "QUALIFIED"


def test_a_cancelled_job(files):
    cancelled = stopped(files.ledger, quiz(), ["yes", "no", "yes"])
    check = files.check(quiz())
    assert (check.status, f"resume {cancelled}" in check.advice[0]) == ("INSUFFICIENT_EVIDENCE", 1)
    files.run(quiz(), missed=(2, 9))
    assert files.check(quiz()).status == "QUALIFIED"


def test_two_overlapping_jobs(files):
    with files.ledger.record(quiz(), model="m") as slow:
        slow.add(1, output="yes")
        files.run(quiz())
        assert files.check(quiz()).status == "QUALIFIED"
        for case in range(2, 21):
            slow.add(case, output="yes")
    assert files.check(quiz()).status == "QUALIFIED"


def test_one_run_with_repeats_is_not_refused_for_its_first_repeat(ledger):
    stopped(ledger, quiz(10), [], repeat=3)
    with ledger.record(quiz(10), model="m", repeat=3) as run:
        for task in run.tasks():
            run.add(task, output="no" if task[:2] in [("1", 0), ("2", 0)] else "yes")
    assert ledger.check(quiz(10), model="m", repeat=3).status == "QUALIFIED"


def test_a_month_of_nightly_runs(live):
    draw, suite = random.Random(5), quiz(40, attempts="pooled")
    nights = [[number for number in range(1, 41) if draw.random() < 0.06] for _ in range(30)]
    assert "NOT_QUALIFIED" in [live.run(suite, missed).verdict for missed in nights]
    check = live.check(suite)
    assert (check.status, "outweighed" in check.reasons[0]) == ("QUALIFIED", True)


def test_a_failure_mentions_subjects_and_pooling_where_they_apply(team):
    team.run(quiz(), missed=(1, 2, 3))
    advice = " ".join(team.check(quiz()).advice)
    assert ("--subject" in advice, "pooled" in advice) == (True, team.source == "live")


def test_only_runs_recorded_as_they_happened_outweigh_a_failure(team):
    team.run(POOLED, missed=range(1, 12))
    for _ in range(3):
        team.run(POOLED)
    assert team.check(POOLED).passed == (team.source == "live")


def test_a_broken_gate_is_never_outweighed(live):
    suite = yes_suite(100, attempts="pooled", gate=[{"check": "correct"}])
    for missed in ((1,), (), (), ()):
        live.run(suite, missed)
    assert live.check(suite).status == "NOT_QUALIFIED"


def test_runs_that_were_cut_short_weigh_in_the_pool(live):
    live.run(POOLED, missed=range(1, 12))
    for _ in range(3):
        live.run(POOLED, missed=range(1, 11), lost=range(11, 101))
        live.run(POOLED)
    assert live.check(POOLED).status == "NOT_QUALIFIED"
