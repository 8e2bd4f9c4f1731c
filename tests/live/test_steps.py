import asyncio

import pytest

from evalledger import InputError, current_steps, gather_steps
from support.simulator import stored_bytes
from support.suites import yes_suite

SYSTEM = {"role": "system", "content": "Be brief."}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def converse(steps, messages, reply):
    steps.end_call(steps.begin_call(messages), reply)
    return [*messages, reply]


def test_each_task_has_its_own_trial_and_outside_there_is_none():
    async def trial(name):
        with gather_steps() as steps:
            await asyncio.sleep(0)
            await asyncio.to_thread(lambda: current_steps().add_tool(name))
        return [step.content["name"] for step in steps]

    async def main():
        return await asyncio.gather(trial("a"), trial("b"))

    assert (asyncio.run(main()), current_steps()) == ([["a"], ["b"]], None)


def test_history_is_kept_once_even_if_it_is_trimmed_or_a_question_comes_twice():
    with gather_steps() as steps:
        history = converse(steps, [SYSTEM, user("go on")], assistant("<think>hm</think>one"))
        history = converse(steps, [*history, user("go on")], assistant("two"))
        converse(steps, [SYSTEM, *history[3:], user("stop")], assistant("three"))
    assert [step.content for step in steps] == [
        {"messages": [SYSTEM, user("go on")], "reply": "one"},
        {"messages": [user("go on")], "reply": "two"},
        {"messages": [user("stop")], "reply": "three"},
    ]


def test_a_call_that_never_ends_is_a_failed_step():
    with gather_steps() as steps:
        steps.begin_call([user("hello")])
    assert [step.failed for step in steps] == [True]


def test_a_step_that_is_not_json_is_refused():
    with gather_steps() as steps, pytest.raises(InputError, match="search is not JSON"):
        steps.add_tool("search", result=object())
    assert list(steps) == []


def test_the_recorder_takes_gathered_steps_and_stores_none_of_their_keys(ledger):
    with ledger.record(yes_suite(1), model="m") as run:
        with gather_steps() as steps:
            steps.secrets.add("Zq9marker41xKe7")
            steps.add_tool("search", {"for": "rain"}, ["Zq9marker41xKe7"])
        run.add(1, output="it is Zq9marker41xKe7", steps=steps)
    assert sum(each.name == "ToolCalled.v1" for each in ledger.log("latest")) == 1
    assert b"rain" in stored_bytes(".")
    assert b"Zq9marker41xKe7" not in stored_bytes(".")
