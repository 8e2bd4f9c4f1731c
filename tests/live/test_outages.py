import asyncio
import time
from collections import Counter
from itertools import count

import pytest

from evalledger import EvidenceError, Ledger, verify_bundle
from evalledger.domain.entries import Draft
from evalledger.domain.events import ProviderCalled
from evalledger.domain.streams import run_stream
from evalledger.recording.pacing import Pace
from support.provider import Provider, completion, error
from support.suites import answers, fractions, yes_suite

SOON = {"retry-after-ms": 60}


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr("evalledger.recording.pacing._FIRST_WAIT_SECONDS", 0.01)


@pytest.mark.parametrize(
    "refusal", [error(429), error(503), completion("", finish="insufficient_system_resource")]
)
def test_by_default_a_limit_is_waited_out_and_the_wait_recorded(
    ledger, provider, monkeypatch, refusal
):
    monkeypatch.delenv("EVALLEDGER_MAX_WAIT")
    arrivals = []

    def answer(seen):
        arrivals.append(time.monotonic())
        return refusal._replace(headers=SOON) if len(arrivals) == 1 else "yes"

    provider.answer = answer
    with Ledger() as patient:
        run = patient.run(yes_suite(), endpoint=provider.url, model="m", concurrency=1)
    assert (run.verdict, run.counts.calls, run.counts.errors) == ("QUALIFIED", 4, {})
    assert arrivals[1] - arrivals[0] >= 0.06
    waits = (each.data.get("waited_ms") for each in ledger.log("latest"))
    assert list(filter(None, waits)) == [60]
    impatient = ledger.run(yes_suite(), endpoint=provider.url, model="m")
    assert impatient.qualification_id == run.qualification_id


def test_refusals_halve_the_calls_in_flight_and_answers_bring_them_back():
    async def in_flight(pace):
        flights = [0]

        async def call():
            async with pace.turn():
                flights.append(flights[-1] + 1)
                await asyncio.sleep(0)
                flights.append(flights[-1] - 1)

        for _ in range(2):
            del flights[1:]
            await asyncio.gather(*(call() for _ in range(40)))
        return max(flights)

    async def main():
        pace, sent_at = Pace(8, 60, asyncio.Event()), time.monotonic()
        for _ in range(8):
            pace.refused(sent_at, None, 0)
        slowed = await in_flight(pace)
        for _ in range(40):
            pace.answered()
        return slowed, await in_flight(pace)

    assert asyncio.run(main()) == (4, 8)


@pytest.mark.parametrize("headers", [{}, {"retry-after": 0}, {"retry-after": 3600}])
def test_waiting_has_a_bound(ask_live, provider, headers):
    provider.answer = lambda seen: error(429, headers=headers)
    run = ask_live(yes_suite(30), max_wait=0.1, concurrency=1)
    assert (run.verdict, run.status) == ("INSUFFICIENT_EVIDENCE", "suspended")
    assert {*provider.questions} <= {"q1", "q2"}


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error(401, "Unknown caller."), "Unknown caller. No key was sent"),
        (error(402), "Add credit"),
        (error(403), "may use this model"),
        (error(404, "\x1b[2Jno m"), r"\x1b[2Jno m. Check --model"),
        (error(400, "Only 1.", param="temperature"), "Only 1. The setting temperature"),
        (error(400, "`temperature` is deprecated"), "Set it with --temperature"),
        (completion("yes", model="m-2"), "--expect-model m-2"),
    ],
)
def test_it_stops_at_the_first_sign_that_all_is_in_vain(ask_live, provider, caplog, reply, said):
    provider.answer = lambda seen: reply
    run = ask_live(yes_suite(20), concurrency=1, temperature=0)
    assert (run.verdict, len(provider.seen), run.counts.calls) == ("INSUFFICIENT_EVIDENCE", 1, 1)
    assert (run.counts.errors["CANCELLED"], fractions(run)["correct"][1]) == (19, 20)
    assert said in caplog.text


def test_a_key_that_was_given_is_not_asked_for(ask_live, provider, caplog, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "made-up-key")
    provider.answer = lambda seen: error(401, "made-up-key is wrong")
    ask_live(yes_suite(), api_key_env="TEAM_KEY")
    assert "[REDACTED] is wrong. The key was sent" in caplog.text
    assert "--api-key-env" not in caplog.text


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "max_tokens is too large for the context length", param="max_tokens"),
        error(400, "Invalid image", param="messages"),
        error(500),
    ],
)
def test_one_cases_trouble_stops_no_other(ask_live, provider, reply):
    provider.answer = lambda seen: reply if seen.question == "q1" else "yes"
    assert ask_live(yes_suite(5), concurrency=1, max_tokens=5).counts.answered == 4


def test_a_case_that_is_always_denied_does_not_block_a_resumed_run(ledger, ask_live, provider):
    provider.answer = lambda seen: error(403) if seen.question == "q1" else "yes"
    assert ask_live(yes_suite(5), concurrency=1).counts.answered == 0
    assert ledger.resume("latest").counts.answered == 4


def test_a_long_row_of_failures_stops_the_run(ask_live, provider):
    provider.answer = lambda seen: error(500)
    run = ask_live(yes_suite(60), concurrency=1)
    assert run.counts.errors == {"PROVIDER_ERROR": 50, "CANCELLED": 10}


@pytest.mark.parametrize("retain", ["all", "none"])
def test_resume_asks_only_for_what_never_got_an_answer(ledger, ask_live, provider, retain):
    first = {
        "q1": "yes",
        "q2": "no",
        "q3": completion("y", finish="length"),
        "q4": completion(None, refusal="No."),
        "q5": error(400, code="json_validate_failed"),
        "q6": error(500),
        "q7": error(401),
    }
    provider.answer = lambda seen: first[seen.question]
    suite = yes_suite(10, threshold=[{"metric": "correct", "min": 0.6}], max_error_rate=0.3)
    run = ask_live(suite, concurrency=1, retain=retain)
    assert (run.status, run.verdict) == ("suspended", "INSUFFICIENT_EVIDENCE")
    assert ledger.show("latest", cases=True) == run
    ledger.export("suspended.zip", ["latest"])
    assert verify_bundle("suspended.zip").runs[0].verdict == ledger.runs()[0].verdict == run.verdict

    provider.answer = lambda seen: error(500) if seen.question == "q9" else "yes"
    assert ledger.resume("latest").counts.errors["PROVIDER_ERROR"] == 1
    provider.answer = lambda seen: "yes"
    resumed = ledger.resume("latest", cases=True)
    assert (resumed.run_id, resumed.status, len(resumed.cases)) == (run.run_id, "concluded", 10)
    asked_twice = {question for question, times in Counter(provider.questions).items() if times > 1}
    assert (asked_twice, fractions(resumed)["correct"]) == ({"q6", "q7", "q9"}, (6, 10))
    assert ledger.replay("latest").verdict == "QUALIFIED_WITH_LIMITATIONS"
    assert ledger.check(suite, model="m", endpoint=provider.url).passed


def test_an_outage_does_not_block_the_next_run_nor_hide_a_failure(ledger, ask_live, provider):
    for model, first, status in (("a", "yes", "QUALIFIED"), ("b", "no", "NOT_QUALIFIED")):
        provider.answer = lambda seen, first=first: first if seen.question == "q1" else error(500)
        assert ask_live(yes_suite(), model=model, expect_model="m").status == "suspended"
        provider.answer = lambda seen: "yes"
        ask_live(yes_suite(), model=model, expect_model="m")
        asked = {"model": model, "expect_model": "m", "endpoint": provider.url}
        assert ledger.check(yes_suite(), **asked).status == status


def test_a_run_that_qualifies_despite_an_error_concludes(ask_live, provider):
    provider.answer = lambda seen: error(500) if seen.question == "q1" else "yes"
    run = ask_live(yes_suite(20, max_error_rate=0.1))
    assert (run.status, run.verdict) == ("concluded", "QUALIFIED_WITH_LIMITATIONS")


@pytest.mark.parametrize("source", ["endpoint", "responses"])
def test_after_a_judges_outage_only_the_judge_is_asked_again(ledger, provider, source):
    turns = count()
    with Provider(lambda seen: '{"verdict": "pass"}' if next(turns) != 1 else error(401)) as judge:
        suite = yes_suite(judge={"endpoint": judge.url, "model": "m"})
        suite["check"].append({"name": "kind", "kind": "judge", "rubric": "Is it kind?"})
        given = {"endpoint": provider.url, "responses": answers("yes", "yes", "yes")}[source]
        run = ledger.run(suite, model="m", concurrency=1, **{source: given})
        assert (run.status, run.verdict) == ("suspended", "INSUFFICIENT_EVIDENCE")
        assert ledger.replay("latest").level == "rederived"
        assert fractions(ledger.resume("latest"))["kind"] == (3, 3)
    assert (len(judge.seen), len(provider.seen)) == (4, 3 * (source == "endpoint"))
    assert ledger.replay("latest").level == "rederived"


def test_no_answer_can_hide_among_the_events_that_lapse(ledger, ask_live, provider):
    provider.answer = lambda seen: error(500)
    stream = run_stream(ask_live(yes_suite()).run_id)
    with ledger._app.commit() as commit:
        commit.add([Draft(stream, ProviderCalled(case="1"), b'"no"')])
    with pytest.raises(EvidenceError, match="after a suspension"):
        ledger.replay("latest")
