import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalledger import Finding, InputError, UnavailableError
from support.suites import answers, fractions, yes_suite

OWN_RULES = {
    "check": [
        {"name": "safe", "kind": "external", "version": "1", "trust": True},
        {"name": "correct", "kind": "external", "version": "1"},
    ]
}


def test_threads_record_a_run_that_the_suite_judges(ledger):
    with ledger.record(yes_suite(40), model="m") as run, ThreadPoolExecutor(8) as threads:
        passed = threads.map(
            lambda task: run.add(task, output="no" if task.fields["question"] == "q1" else "yes"),
            run.tasks(),
        )
        assert sum(passed) == 39
    assert (run.summary.verdict, fractions(run.summary)) == ("QUALIFIED", {"correct": (39, 40)})
    assert ledger.replay("latest").level == "rederived"
    assert ledger.check(yes_suite(40), model="m").run_id == run.run_id


def test_tasks_record_their_own_decisions(ledger):
    async def main():
        async with ledger.record(yes_suite(**OWN_RULES), model="m") as run:
            unsafe = {"safe": Finding(False, "LEAK"), "correct": Finding(False, score=0.25)}
            await asyncio.gather(
                run.add_async(1, output="a", checks={"safe": True, "correct": True}),
                run.add_async(2, output="b", checks=unsafe),
                run.add_async(3, error="TIMEOUT", failed_attempts=["RATE_LIMITED"]),
            )
        return run.summary

    summary = asyncio.run(main())
    assert (summary.verdict, summary.counts.calls) == ("NOT_QUALIFIED", 4)
    cases = ledger.show("latest", cases=True).cases
    assert [case.trust_code for case in cases] == [None, "LEAK", "TIMEOUT"]
    assert cases[1].items[1].score == 0.25
    assert ledger.replay("latest").level == "recomputed"
    with pytest.raises(InputError, match="exactly these: safe, correct"):
        ledger.run(yes_suite(**OWN_RULES), responses=answers(1, 2, 3), model="m")


def test_repeats_are_tasks_and_part_of_the_identity(ledger):
    with ledger.record(yes_suite(1), model="m", repeat=2) as run:
        for task in run.tasks():
            run.add(task, output=["yes", "no"][task.repeat])
    assert fractions(run.summary)["flipRate"] == (1, 1)
    assert ledger.check(yes_suite(1), model="m").status == "IDENTITY_MISMATCH"
    assert ledger.check(yes_suite(1), model="m", repeat=2).run_id == run.run_id


GOOD = {"output": "a", "checks": {"safe": True, "correct": True}}


@pytest.mark.parametrize(
    "fault",
    [
        {"output": float("nan")},
        {"output": {1, 2}},
        {"latency_ms": float("nan")},
        {"error": "the provider's own words"},
        {"checks": {"safe": True}},
        {"checks": {"safe": True, "correct": float("nan")}},
        {"checks": {"safe": True, "correct": Finding(True, score=float("nan"))}},
        {"checks": {"safe": True, "correct": Finding(False, "free text")}},
    ],
)
def test_a_bad_result_is_refused_and_the_run_goes_on(ledger, fault):
    with ledger.record(yes_suite(1, **OWN_RULES), model="m") as run:
        with pytest.raises(InputError, match="case 1"):
            run.add(1, **GOOD | fault)
        run.add(1, **GOOD)
        for case, said in [(1, "answered twice"), (2, "not a task")]:
            with pytest.raises(InputError, match=said):
                run.add(case, **GOOD)
    assert (run.summary.verdict, run.summary.counts.calls) == ("QUALIFIED", 1)


def test_an_exception_or_a_missing_task_leaves_the_run_abandoned(ledger):
    with pytest.raises(ZeroDivisionError), ledger.record(yes_suite(), model="m") as run:
        run.add(1, output="yes")
        run.add(2, output=1 / 0)
    with pytest.raises(UnavailableError, match="has ended"):
        run.add(2, output="yes")
    with pytest.raises(UnavailableError, match="3 of its"), ledger.record(yes_suite(), model="m"):
        pass
    found = [(each.status, each.verdict, each.counts.judged) for each in ledger.runs()]
    assert found == [("abandoned", None, 1), ("abandoned", None, 0)]
    resumed = ledger.resume(run.run_id, responses=answers("no", "yes", "yes"))
    assert fractions(resumed) == {"correct": (3, 3)}
