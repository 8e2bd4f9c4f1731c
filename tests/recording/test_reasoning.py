"""Reasoning is neither scored nor stored, whatever the source."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.domain.reasoning import answer_in
from support import logs
from support.provider import Provider
from support.shared import read_lines, shared, write_json
from support.simulator import stored_bytes
from support.suites import answers, fractions, yes_suite

THOUGHTS = [
    "<think>HIDDEN</think>\nyes",
    "HIDDEN, so no.\n</think>\n\nyes",
    "[THINK]HIDDEN[/THINK]yes",
    "  <THINKING>HIDDEN `odd</Thinking> <think>HIDDEN</think>yes",
    "<reasoning>HIDDEN</reasoning>yes",
    "◁think▷HIDDEN◁/think▷yes",
    "<|channel|>analysis<|message|>HIDDEN<|end|><|start|>assistant<|channel|>final<|message|>yes",
    "yes<think>HIDDEN</think>",
    "HIDDEN <think> again</think>HIDDEN</think>yes",
    [{"type": "thinking", "thinking": "HIDDEN"}, {"type": "text", "text": "yes"}],
]
TALK = [
    "Close it with `</think>`.",
    "```\n<think>a</think>\n```",
    '{"reason": "It has a stray </think> tag.", "verdict": "fail"}',
    "<result><reasoning>a</reasoning></result>",
    "The <think> tag opens it.",
    {"reasoning": "Asked for.", "answer": 1},
]


@pytest.mark.parametrize("output", THOUGHTS)
def test_reasoning_is_taken_out(output):
    assert answer_in(output) == "yes"


@pytest.mark.parametrize("output", TALK)
def test_talk_about_tags_stays(output):
    assert answer_in(output) == output


@given(st.lists(st.sampled_from(["<think>", "</think>", "[THINK]", "[/THINK]", "a", " "])))
def test_no_closing_tag_survives_outside_an_open_one(pieces):
    left = answer_in("".join(pieces)) or ""
    assert "</think>" not in left.partition("[THINK]")[0]


def record(ledger, source, suite, outputs):
    if source == "file":
        return ledger.run(suite, responses=answers(*outputs), model="m")
    if source == "live":
        with Provider(lambda seen: outputs[int(seen.question[1:]) - 1]) as model:
            return ledger.run(suite, endpoint=model.url, model="m")
    with ledger.record(suite, model="m") as run:
        for number, output in enumerate(outputs, 1):
            run.add(number, output=output)
    return run.summary


@pytest.mark.parametrize("source", ["file", "live", "recorder"])
def test_every_source_follows_one_rule_that_a_suite_can_switch_off(ledger, source):
    outputs = [*THOUGHTS[:3], "<think>HIDDEN, or maybe"]
    run = record(ledger, source, yes_suite(4), outputs)
    assert (fractions(run)["correct"], run.counts.errors) == ((3, 4), {"OUTPUT_TRUNCATED": 1})
    assert b"HIDDEN" not in stored_bytes(".evalledger")
    assert ledger.replay("latest").level == "rederived"
    kept = record(ledger, source, yes_suite(4, strip_reasoning=False), outputs)
    assert (fractions(kept)["correct"], kept.counts.errors) == ((0, 4), {})
    assert kept.qualification_id != run.qualification_id


def test_a_judge_and_a_transcript_follow_it(ledger):
    grade = "HIDDEN\n</think>\n" + json.dumps({"reason": "Fine.", "verdict": "pass"})
    turn = {"role": "assistant", "content": THOUGHTS[0], "reasoning_content": "HIDDEN"}
    with Provider(lambda seen: grade) as judge:
        suite = yes_suite(1, judge={"endpoint": judge.url, "model": "m"})
        suite["check"].append({"name": "kind", "kind": "judge", "rubric": "It is kind."})
        run = ledger.run(suite, responses=[{"case": 1, "messages": [turn]}], model="m")
    assert fractions(run) == {"correct": (1, 1), "kind": (1, 1)}
    assert "HIDDEN" not in judge.questions[0]
    assert b"HIDDEN" not in stored_bytes(".evalledger")


def test_an_import_keeps_its_scores_and_drops_the_reasoning(ledger, tmp_path):
    samples = [logs.sample(1, "C"), logs.sample(2, "I")]
    for sample, text in zip(samples, [THOUGHTS[1], "<think>HIDDEN"], strict=True):
        sample["output"] = {"choices": [{"message": {"content": text}, "stop_reason": "stop"}]}
    log = write_json(tmp_path / "log.json", logs.inspect_log(samples, logs.entry(accuracy=0.5)))
    (run,) = ledger.import_files(log).runs
    assert (run.counts.answered, run.is_contradicted) == (2, False)
    assert b"HIDDEN" not in stored_bytes(".evalledger")


def test_the_shared_replies():
    lines = read_lines(shared("faults", "replies.jsonl"))[:4]
    texts = [line["body"]["choices"][0]["message"]["content"] for line in lines]
    assert list(map(answer_in, texts)) == ["Oslo", "Oslo", "Oslo", None]
