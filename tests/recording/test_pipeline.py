"""Every source feeds one pipeline, so each can do what the others can."""

import json
from contextlib import suppress

import pytest

from evalledger import InputError, verify_bundle
from evalledger.domain import entries
from evalledger.domain.pins import Dataset
from support.provider import Provider
from support.simulator import stored_bytes
from support.suites import answers, fractions, yes_suite

TURNS = [
    {"role": "user", "content": "PRIVATE question"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "a", "function": {"name": "lookup", "arguments": '{"q": 1}'}}],
    },
    {"role": "tool", "tool_call_id": "a", "content": "PRIVATE result"},
    {"role": "assistant", "content": "yes"},
]


def judged_suite(url, cases=2):
    suite = yes_suite(cases, judge={"endpoint": url, "model": "m"})
    suite["check"].append({"name": "kind", "kind": "judge", "rubric": "It is kind."})
    return suite


def grader(seen):
    return json.dumps({"reason": "r", "verdict": "fail" if "rude" in seen.question else "pass"})


def names(ledger):
    return [event.name.partition(".")[0] for event in ledger.log("latest")][1:-2]


def test_a_plain_trial_has_no_trust_decision_and_reads_passed_or_failed(ledger):
    run = ledger.run(yes_suite(2), responses=answers("yes", "no"), model="m", cases=True)
    assert names(ledger) == ["ProviderCalled", "ComparatorJudged"] * 2
    assert [case.findings for case in run.cases] == [
        ["correct: passed"],
        ["correct: failed (NO_MATCH)"],
    ]
    scripted = [(case.outcome, case.published, case.items[0].support) for case in run.cases]
    assert scripted == [
        ("ACTIONABLE", "generated", "SUPPORTED"),
        ("ACTIONABLE", "generated", "UNSUPPORTED"),
    ]


def test_a_transcript_becomes_steps_with_content_of_their_own(ledger, verifier_key):
    run = ledger.run(yes_suite(1), responses=[{"case": 1, "messages": TURNS}], model="m")
    steps = ["ProviderCalled", "ToolCalled", "ProviderCalled", "OutputRecorded"]
    assert names(ledger) == [*steps, "ComparatorJudged"]
    assert (run.verdict, run.counts.calls) == ("QUALIFIED", 2)
    assert stored_bytes(".evalledger").count(b"PRIVATE question") >= 1
    assert "PRIVATE" not in str([event.data for event in ledger.log()])
    assert ledger.export("all.zip", with_content=True).discloses["outputs"] == 4
    assert verify_bundle("all.zip", keys=[verifier_key]).runs[0].level == "rederived"
    stricter = yes_suite(1, check=[{"name": "correct", "kind": "equals", "expected": "no"}])
    ledger.rescore("latest", stricter, record=True)
    assert names(ledger) == [*steps, "ComparatorJudged"]
    ledger.erase(run.run_id, "Asked for.")
    assert b"PRIVATE" not in stored_bytes(".evalledger")


@pytest.mark.parametrize(
    ("messages", "said"),
    [
        ("text", "not a list"),
        ([{"content": "a"}], "message 1 .* has no role"),
        ([{"role": "tool", "tool_call_id": "a"}], "result of no tool call"),
        ([{"role": "assistant", "tool_calls": [{"id": "a"}]}], "tool call with no name"),
        ([{"role": "assistant", "content": [{"type": "tool_use"}]}], "in another form"),
        ([{"role": "assistant", "toolCalls": [{"name": "a"}]}], "in another form"),
    ],
)
def test_a_broken_transcript_is_refused(ledger, messages, said):
    with pytest.raises(InputError, match=said):
        ledger.run(yes_suite(1), responses=[{"case": 1, "messages": messages}], model="m")
    assert ledger.runs() == []


def test_a_responses_file_holds_repeats_and_external_results(ledger):
    suite = yes_suite(1, check=[{"name": "correct", "kind": "external", "version": "1"}])
    lines = [
        {"case": 1, "repeat": 1, "output": "a", "checks": {"correct": {"passed": False}}},
        {"case": 1, "repeat": 0, "output": "b", "checks": {"correct": True}},
    ]
    run = ledger.run(suite, responses=lines, model="m", repeat=2, cases=True)
    assert [case.passed for case in run.cases] == [True, False]
    with pytest.raises(InputError, match="no answer for 1 #3"):
        ledger.run(suite, responses=lines, model="m", repeat=3)
    with pytest.raises(InputError, match="answered twice"):
        ledger.run(suite, responses=lines, model="m")


def test_the_recorder_calls_a_judge(ledger):
    with Provider(grader) as judge, ledger.record(judged_suite(judge.url), model="m") as run:
        assert [run.add(1, output="yes"), run.add(2, output="rude")] == [True, False]
    assert fractions(run.summary) == {"correct": (1, 2), "kind": (1, 2)}
    assert ledger.replay("latest").level == "rederived"


@pytest.mark.parametrize("by", ["recorder", "file"])
def test_a_recorded_run_with_repeats_is_resumed(ledger, by):
    with suppress(KeyError), ledger.record(yes_suite(2), model="m", repeat=2) as run:
        run.add(next(run.tasks()), output="no")
        raise KeyError
    left = [("1", 1), ("2", 0), ("2", 1)]
    if by == "file":
        lines = [{"case": case, "repeat": repeat, "output": "yes"} for case, repeat in left]
        summary = ledger.resume("latest", responses=lines)
    else:
        with ledger.resume_recording("latest") as rest:
            assert [task[:2] for task in rest.tasks()] == left
            for task in rest.tasks():
                rest.add(task, output="yes")
        summary = rest.summary
    assert (summary.run_id, fractions(summary)["correct"]) == (run.run_id, (3, 4))
    assert ledger.replay("latest").level == "rederived"


def test_an_oversized_output_is_refused_and_the_recorder_goes_on(ledger, monkeypatch):
    monkeypatch.setattr(entries, "MAX_CONTENT_BYTES", 10_000)
    with ledger.record(yes_suite(2), model="m") as run:
        with pytest.raises(InputError) as refusal:
            run.add(1, output="y" * 20_000)
        assert refusal.value.code == "CONTENT_TOO_LARGE"
        run.add(1, error="RESPONSE_TOO_LARGE")
        run.add(2, output="yes")
    assert fractions(run.summary)["correct"] == (1, 2)


def routed(skill, k_rerank=5):
    ranks = {"skill_id": skill, "lexical_rank": 1, "fused_rank": 1, "reranked_rank": 1}
    settings = {"k_lexical": 5, "k_vector": 5, "k_rerank": k_rerank}
    members = {"retrieval": "reranked", "latency_ms": 7, "recall_settings": settings}
    return members | {"candidates": [ranks]}


@pytest.mark.parametrize(
    ("last", "verdict", "gates"),
    [
        (routed("a"), "QUALIFIED_WITH_LIMITATIONS", {}),
        (routed("b"), "NOT_QUALIFIED", {}),
        (routed("a", k_rerank=9), "NOT_QUALIFIED", {"SETTINGS_CONSTANT": ["3"]}),
        (("TIMEOUT",), "INSUFFICIENT_EVIDENCE", {}),
    ],
)
def test_routing_takes_answers_from_a_file(ledger, last, verdict, gates):
    rows = [{"id": n, "query": f"q{n}", "relevant_skill_ids": ["a"]} for n in (1, 2, 3)]
    given = answers(routed("a"), json.dumps(routed("a")), last)
    run = ledger.run("routing", datasets=[Dataset.of(rows, "asks")], responses=given, model="r")
    assert (run.verdict, run.failed_gates) == (verdict, gates)
    assert run.metrics["latencyP95Ms"].value == 7
    assert ledger.replay("latest").level == "rederived"
    assert ledger.check("routing", model="r").status == verdict


def test_structural_action_runs_live_and_hides_what_is_expected(ledger):
    cases = [Dataset.of([{"id": 1, "answer": "No more.", "expect_change": True}], "updates")]
    proposal = json.dumps({"structuralActionRequired": True, "addedNodes": [1]})
    with Provider(lambda seen: proposal) as model:
        run = ledger.run("structural-action", datasets=cases, endpoint=model.url, model="m")
    assert model.questions == ['{"answer":"No more."}']
    assert fractions(run)["expectedChangeAgreementRate"] == (1, 1)
    assert ledger.replay("latest").level == "rederived"


@pytest.mark.parametrize(
    ("band", "verdict"),
    [((0.5, 0.7), "INSUFFICIENT_EVIDENCE"), ((0.52, 0.58), "NOT_QUALIFIED")],
)
def test_unanswered_calls_fail_a_band_only_if_no_answers_could_meet_it(ledger, band, verdict):
    suite = yes_suite(10, threshold=[{"metric": "correct", "min": band[0], "max": band[1]}])
    given = answers(*["yes"] * 4, "no", *[("TIMEOUT",)] * 5)
    assert ledger.run(suite, responses=given, model="m").verdict == verdict
