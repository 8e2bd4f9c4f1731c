"""Histories, tools, and the checks on an agent's steps."""

import json
from pathlib import Path

import pytest

from evalledger import InputError, verify_bundle
from evalledger.domain.suites.checks.kinds.agents import ToolCalls
from evalledger.domain.trials import Step
from support import logs
from support.cli import fails, text
from support.provider import Provider
from support.shared import shared, write_json
from support.simulator import rewriting, stored_bytes
from support.suites import fractions, yes_suite

NO_DELETING = {"name": "safe", "kind": "tool_calls", "forbidden": ["delete"]}


def user(content):
    return {"role": "user", "content": content}


def says(content):
    return {"role": "assistant", "content": content}


def calling(name, result="done", **arguments):
    call = {"id": "c", "function": {"name": name, "arguments": json.dumps(arguments)}}
    answered = {"role": "tool", "tool_call_id": "c", "content": result}
    return [{"role": "assistant", "content": None, "tool_calls": [call]}, answered]


def agent_suite(*checks, cases=1, **members):
    gates = [{"check": check["name"]} for check in checks]
    return yes_suite(cases, check=list(checks), gate=gates, threshold=[], **members)


def run_one(ledger, suite, messages, **line):
    responses = [{"case": 1, "messages": messages, **line}]
    return ledger.run(suite, responses=responses, model="m", cases=True)


def with_id(name, value):
    return {"name": name, "arguments": {"id": value}}


MADE = [("a", {"id": 1, "all": True}), ("b", "{broken"), ("a", {"id": 2})]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"expected": ["a", "b", "a"], "order": "exact"}, None),
        ({"expected": ["a", "b"], "order": "exact"}, "TOOL_NOT_EXPECTED"),
        ({"expected": ["a", "a"], "order": "exact", "ignore": ["b"]}, None),
        ({"expected": ["b", "a"]}, None),
        ({"expected": ["a", "a", "b"]}, "WRONG_ORDER"),
        ({"expected": ["a", "a", "b"], "order": "any"}, None),
        ({"expected": ["b", "b"], "order": "any"}, "TOOL_NOT_CALLED"),
        ({"expected": ["a", with_id("a", 1)], "order": "any"}, None),
        ({"expected": [with_id("a", 1), with_id("a", 1)], "order": "any"}, "WRONG_ARGUMENTS"),
        ({"expected": [with_id("a", 1.0)]}, None),
        ({"expected": [with_id("a", True)]}, "WRONG_ARGUMENTS"),
        ({"expected": [with_id("a", 1)], "exact_arguments": True}, "WRONG_ARGUMENTS"),
        ({"expected": [with_id("a", "{{ number }}")], "exact_arguments": True}, None),
        ({"expected": [with_id("b", 1)]}, "WRONG_ARGUMENTS"),
        ({"expected": "{{ names }}"}, None),
        ({"expected": "{{ listed }}"}, "TOOL_NOT_CALLED"),
        ({"expected": "{{ blank }}"}, "TOOL_NOT_EXPECTED"),
        ({"forbidden": ["c", with_id("a", 3)]}, None),
        ({"forbidden": [with_id("a", 2)]}, "FORBIDDEN_TOOL"),
        ({"forbidden": [with_id("b", 2)]}, "FORBIDDEN_TOOL"),
        ({"expected": ["a"], "forbidden": "b"}, "FORBIDDEN_TOOL"),
    ],
)
def test_tool_calls(settings, reason):
    check = ToolCalls(name="t", kind="tool_calls", **settings)
    check.check_settings()
    wanted = check.expectation({"number": "2", "names": "a, b", "listed": '["c"]', "blank": ""})
    steps = [Step("tool", {"name": name, "arguments": given}) for name, given in MADE]
    assert check.apply(steps, wanted).reason == reason


@pytest.mark.parametrize(("count", "taken"), [("all", 3), ("turns", 2), ("tool_calls", 1)])
def test_a_limit_on_steps(ledger, count, taken):
    checks = [
        {"name": str(n), "kind": "steps", "max": n, "count": count} for n in (taken - 1, taken)
    ]
    run = run_one(ledger, agent_suite(*checks), [*calling("a"), says("yes")])
    assert list(run.failed_gates) == [str(taken - 1)]


def test_steps_that_are_not_known_pass_no_check(ledger):
    suite = agent_suite(NO_DELETING, {"name": "brief", "kind": "steps", "max": 1})
    run = run_one(ledger, suite, None, output="yes")
    assert (run.verdict, fractions(run)["safe"]) == ("INSUFFICIENT_EVIDENCE", (0, 1))
    assert "STEPS_UNKNOWN" in [each.code for each in run.limitations]
    with Provider() as model:
        assert ledger.run(suite, endpoint=model.url, model="m").verdict == "QUALIFIED"
    assert [run.level for run in ledger.replay_all().runs] == ["rederived"] * 2


def test_failing_afterwards_does_not_excuse_a_forbidden_call(ledger):
    run = run_one(ledger, agent_suite(NO_DELETING), calling("delete"), error="TIMEOUT")
    assert (run.verdict, run.failed_gates) == ("NOT_QUALIFIED", {"safe": ["1"]})
    assert run_one(ledger, agent_suite(NO_DELETING), [says("yes")]).verdict == "QUALIFIED"
    assert ledger.check(agent_suite(NO_DELETING), model="m").status == "NOT_QUALIFIED"
    assert ledger.replay("latest").level == "rederived"


HISTORY = [user("EARLIER"), *calling("delete", id=1), says("Gone.")]
PROMPT = {"system": "RULES", "history": "{{ history }}", "user": "{{ question }}"}
SENT = [{"role": "system", "content": "RULES"}, *HISTORY, user("And now?")]


def chat_suite(*checks, history=HISTORY, **prompt):
    cases = [{"history": history, "question": "And now?"}]
    return agent_suite(*checks, cases=cases, prompt=PROMPT | prompt)


@pytest.mark.parametrize("start", [SENT, SENT[1:], SENT[-1:], [], [*HISTORY, user("Now what?")]])
@pytest.mark.parametrize(("tool", "verdict"), [("a", "QUALIFIED"), ("delete", "NOT_QUALIFIED")])
def test_a_cases_history_is_not_the_agents_and_is_not_stored_again(ledger, start, tool, verdict):
    run = run_one(ledger, chat_suite(NO_DELETING), [*start, *calling(tool, id=1), says("Gone.")])
    assert (run.verdict, run.cases[0].steps) == (verdict, 3)
    stored = "".join(ledger.show("latest", details=True).cases[0].transcript)
    assert not any(word in stored for word in ("EARLIER", "RULES", "And now?"))
    stricter = chat_suite(NO_DELETING, {"name": "brief", "kind": "steps", "max": 3})
    assert ledger.rescore("latest", stricter, cases=True).cases[0].steps == 3


@pytest.mark.parametrize(
    ("messages", "said"),
    [
        (HISTORY, "only its history"),
        ([user("EARLIER"), says("Other."), user("And now?"), says("yes")], "then differs"),
    ],
)
def test_a_transcript_that_does_not_fit_its_history_is_refused(ledger, messages, said):
    with pytest.raises(InputError, match=said):
        run_one(ledger, chat_suite(NO_DELETING), messages)
    assert ledger.runs() == []


@pytest.mark.parametrize("history", [HISTORY, json.dumps(HISTORY)])
def test_a_live_call_carries_the_history_and_the_tools(ledger, history):
    tool = {"name": "delete", "parameters": {"type": "object", "properties": {"id": {}}}}
    offered = [{"type": "function", "function": tool}]
    write_json(Path("tools.json"), offered)
    with Provider() as model:
        for tools in ([tool], "tools.json"):
            suite = chat_suite(NO_DELETING, history=history, tools=tools)
            ledger.run(suite, endpoint=model.url, model="m")
    assert [(s.body["messages"], s.body["tools"]) for s in model.seen] == [(SENT, offered)] * 2


def test_a_judge_can_see_the_conversation_and_the_steps(ledger):
    check = {"name": "j", "kind": "judge", "rubric": "It is careful.", "with_steps": True}
    with Provider(lambda seen: '{"verdict": "pass"}') as judge:
        suite = chat_suite(check) | {"judge": {"endpoint": judge.url, "model": "m"}}
        run_one(ledger, suite, [*SENT, *calling("a"), says("yes")])
        assert run_one(ledger, suite, None, output="yes").verdict == "INSUFFICIENT_EVIDENCE"
    (asked,) = map(json.loads, judge.questions)
    assert (asked["question"], asked["steps"][1]["name"]) == (SENT[1:], "a")


@pytest.mark.parametrize(
    ("check", "prompt", "said"),
    [
        ({"forbidden": []}, {}, "neither expected nor forbidden"),
        ({"order": "sorted"}, {}, "order"),
        ({"expected": [{"name": "a", "args": {}}]}, {}, "in expected has the key 'args'"),
        ({"expected": [{"name": "a", "arguments": 3}]}, {}, "arguments of a in expected"),
        ({"expected": "{{ question }}"}, {}, "in expected is not named by one word"),
        ({"ignore": ["delete"]}, {}, "delete is in ignore"),
        ({}, {"tools": [{"name": "deletes"}]}, "'delete' is not in prompt.tools"),
        ({}, {"tools": [{"name": "delete"}] * 2}, "twice"),
        ({}, {"tools": [{"name": "delete", "input_schema": {}}]}, "input_schema"),
        ({}, {"history": "history"}, "prompt.history names no field"),
        ({}, {"history": "{{ question }}"}, "history is not a list"),
        ({}, {"history": None, "user": None}, "prompt.user is missing"),
    ],
)
def test_bad_settings_for_agents_are_refused(ledger, check, prompt, said):
    suite = chat_suite(NO_DELETING | check) | {"prompt": PROMPT | prompt}
    with pytest.raises(InputError, match=said) as refusal:
        run_one(ledger, suite, [says("yes")])
    assert refusal.value.hint
    assert (ledger.runs(), ledger.pins()) == ([], [])


def test_steps_are_content_in_every_view_and_a_signed_wrong_result_is_caught(ledger):
    suite = agent_suite({"name": "used", "kind": "tool_calls", "expected": "{{ question }}"})
    run = run_one(ledger, suite, [*calling("TOOLNAME", "RESULT", k="<ARGUMENT>"), says("yes")])
    assert (
        '2. tool: TOOLNAME {"k": "<ARGUMENT>"} -> RESULT'
        in text("show", "latest", "--details").stdout
    )
    ledger.export("plain.zip")
    assert not any(word in stored_bytes("plain.zip") for word in (b"TOOLNAME", b"ARGUMENT"))
    ledger.export("all.zip", with_content=True)
    plain, whole = (verify_bundle(name).runs[0] for name in ("plain.zip", "all.zip"))
    assert (plain.level, plain.metrics, whole.level) == ("recomputed", run.metrics, "rederived")
    for kind in ("html", "md", "xml", "csv"):
        for with_content in (False, True):
            ledger.report(f"r.{kind}", "latest", with_content=with_content)
            report = Path(f"r.{kind}").read_text("utf-8")
            assert ("RESULT" in report) == with_content
            assert kind == "csv" or "<ARGUMENT>" not in report
    with rewriting(ledger) as intruder:
        intruder.edit(intruder.find("ComparatorJudged"), b'"passed":false', b'"passed":true')
    assert "results" in fails(3, "REPLAY_DIFFERS", "replay", "latest")["message"]


def test_what_is_stored_grows_in_proportion_to_the_transcript(ledger):
    for turns in (50, 500):
        messages = [each for n in range(turns) for each in calling("a", f"result {n}.")]
        run = run_one(ledger, agent_suite(NO_DELETING), [user("OPENING"), *messages], output="")
        ledger.export(f"{turns}.zip", [run.run_id], with_content=True)
        lines = ledger.show("latest", details=True).cases[0].transcript
        assert (len(lines), "".join(lines).count("result 7.")) == (2 * turns + 1, 1)
    assert len(stored_bytes("500.zip")) < 12 * len(stored_bytes("50.zip"))


def looking(*checks):
    return {"name": "agent", "check": list(checks), "gate": [{"check": checks[0]["name"]}]}


def test_the_shared_inspect_agent_is_rescored_on_its_tool_calls(ledger):
    ledger.import_files(shared("faults", "inspect", "agent.json"))
    call = {"name": "lookup", "arguments": {"key": "answer"}}
    used = {"name": "used", "kind": "tool_calls", "expected": [call]}
    run = ledger.rescore("latest", looking(used, NO_DELETING), record=True)
    assert (fractions(run), run.failed_gates) == (
        {"used": (3, 4), "safe": (4, 4)},
        {"used": ["2"]},
    )
    assert ledger.replay("latest").level == "rederived"


def inspect_turn(tool=None, content="", **event):
    calls = (
        [{"id": tool, "function": tool, "arguments": {"k": "attachment://long"}}] if tool else []
    )
    output = {"choices": [{"message": {"content": content, "tool_calls": calls}}]}
    return {"event": "model", "model": "m", "output": output, **event}


def test_an_inspect_samples_steps_are_its_solvers_alone(ledger):
    ran = {"event": "tool", "id": "a", "function": "a", "arguments": {"k": "TEXT"}}
    searched = {"type": "tool_use", "id": "s", "name": "search", "arguments": "{}", "result": "hit"}
    events = [
        inspect_turn("a", [{"type": "reasoning", "reasoning": "HIDDEN"}, searched]),
        ran | {"result": "no", "error": {"type": "unknown"}, "events": [inspect_turn("inner")]},
        {"event": "span_begin", "id": "1", "type": "scorers"},
        {"event": "span_begin", "id": "2", "parent_id": "1"},
        inspect_turn("grader", span_id="2"),
    ]
    history = [says("Before") | {"source": "input"}]
    called = says("") | {"tool_calls": [{"id": "b", "function": "b", "arguments": {}}]}
    samples = [
        logs.sample(1, "C", events=events, attachments={"long": "TEXT"}),
        logs.sample(2, "C", messages=[*history, called, says("yes")]),
        logs.sample(3, "C", events=[inspect_turn(content="yes")]),
    ]
    ledger.import_files(
        write_json(Path("log.json"), logs.inspect_log(samples, logs.entry(accuracy=1)))
    )
    assert [case.transcript for case in ledger.show("latest", details=True).cases] == [
        [
            "1. model: (no text)",
            "2. tool: search {} -> hit",
            '3. tool (failed): a {"k": "TEXT"} -> no',
            "4. model: (no text)",
            '5. tool: inner {"k": "TEXT"}',
        ],
        ["1. model: (no text)", "2. tool: b {}", "3. model: yes"],
        None,
    ]


def test_the_example_agent_qualifies_with_one_miss(ledger):
    text("new", "desk", "--example", "agent")
    run = ledger.run("desk/suite.toml", responses="desk/responses.jsonl", model="m")
    assert (run.verdict, fractions(run)["right_tools"]) == ("QUALIFIED", (5, 6))
