import json

import pytest

from evalledger import verify_bundle
from support.provider import Provider, Reply, completion
from support.suites import answers, fractions, yes_suite


def judged_suite(url, rubric="Is it a polite reply to {{ question }}?", **judge):
    return yes_suite(
        judge={"endpoint": url, "model": "judge", **judge},
        check=[
            {"name": "correct", "kind": "contains", "expected": "yes"},
            {"name": "polite", "kind": "judge", "rubric": rubric},
        ],
        threshold=[{"metric": "correct", "min": 0.9}, {"metric": "polite", "min": 0.9}],
    )


def grade(seen):
    verdict = "pass" if "please" in json.loads(seen.question)["answer"] else "fail"
    return completion(json.dumps({"reason": "…", "verdict": verdict}), model="judge")


def test_a_judged_run_replays_and_verifies_with_no_judge(ledger):
    with Provider(grade) as judge:
        suite = judged_suite(judge.url)
        run = ledger.run(suite, responses=answers("yes please", "yes", ("TIMEOUT",)), model="m")
    assert (fractions(run)["polite"], run.verdict) == ((1, 3), "NOT_QUALIFIED")
    assert sorted(json.loads(each)["rubric"][-3:] for each in judge.questions) == ["q1?", "q2?"]
    assert run.identity["runtime"]["observedModels"] == ["m"]
    assert ledger.replay("latest").level == "rederived"
    ledger.export("cases.zip", ["latest"], cases=["1", "2", "3"])
    assert verify_bundle("cases.zip").runs[0].evidence["recomputed"] == 0

    suite["check"][0]["expected"] = "please"
    assert fractions(ledger.rescore("latest", suite))["polite"] == (1, 3)


@pytest.mark.parametrize("reply", [Reply(503), completion("Looks fine to me.", model="judge")])
def test_a_judge_that_gives_no_verdict_does_not_fail_the_model(ledger, provider, reply):
    provider.answer = lambda seen: reply
    run = ledger.run(judged_suite(provider.url), responses=answers(*["yes"] * 3), model="m")
    assert (fractions(run)["polite"], run.verdict) == ((0, 3), "INSUFFICIENT_EVIDENCE")


def test_the_judge_is_in_the_identity_and_another_one_shows(ledger, provider):
    provider.answer = grade
    polite = answers(*["yes please"] * 3)
    first, second = (
        ledger.run(judged_suite(provider.url, model=model), responses=polite, model="m")
        for model in ("judge", "other")
    )
    assert [each.code for each in first.limitations] == ["JUDGE_NOT_VALIDATED"]
    assert first.identity["judge"] != second.identity["judge"]
    assert "JUDGE_IDENTITY_MISMATCH" in [each.code for each in second.limitations]


def test_each_key_goes_to_its_own_endpoint(ask_live, provider, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "first-key")
    monkeypatch.setenv("JUDGE_KEY", "second-key")
    with Provider(grade) as judge:
        ask_live(judged_suite(judge.url), api_key_env="MODEL_KEY")
        ask_live(judged_suite(judge.url), api_key_env="MODEL_KEY", judge_api_key_env="JUDGE_KEY")
    assert {seen.headers.get("authorization") for seen in provider.seen} == {"Bearer first-key"}
    assert {seen.headers.get("authorization") for seen in judge.seen} == {None, "Bearer second-key"}
