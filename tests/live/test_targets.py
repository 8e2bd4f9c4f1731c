import asyncio
import json
import sys
import threading
from pathlib import Path

import pytest
from pydantic import BaseModel

from evalledger import InputError, current_steps
from support.cli import fails, ok, spawn
from support.simulator import stored_bytes
from support.suites import suite_folder, yes_suite

APP = """
import os

def answer(task):
    print("thinking")
    if os.path.exists("down") and "atlas" in task.prompt:
        raise RuntimeError("index " + "offline, api_key=Zq9marker41xKe7")
    return task.fields["label"]

def other(task):
    return "loans"

def needs_two(task, more): ...
"""


@pytest.fixture
def app(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = suite_folder()
    Path("triage_app.py").write_text(APP)
    yield folder
    sys.modules.pop("triage_app", None)


def test_a_function_is_run_resumed_and_checked_by_name(ledger, app):
    flags = [app, "--target", "triage_app:answer"]
    Path("down").touch()
    process = spawn("run", *flags, "--json")
    run = json.loads(process.stdout)["data"]
    assert (run["source"], run["counts"]["errors"]) == ("target", {"TARGET_ERROR": 1})
    assert b"RuntimeError: index offline, api_key=[REDACTED] (triage_app.py" in process.stderr
    assert b"index offline" not in stored_bytes(".evalledger") + stored_bytes("home")
    Path("down").unlink()
    fails(2, "IDENTITY_CHANGED", "resume", "latest", "--target", "triage_app:other")
    run = ok("resume", "latest")
    assert (run["verdict"], run["counts"]["calls"]) == ("QUALIFIED", 11)
    assert ok("check", *flags, "--require-source", "target")["run_id"] == run["run_id"]
    assert ok("check", app, "--target", "triage_app:other", status=1)["run_id"] is None
    ok("check", *flags, "--require-source", "live", status=1)
    ok("verify", "--require", "rederived")


@pytest.mark.parametrize(
    "target",
    ["triage_app", "triage_app.py:answer", "absent:f", "triage_app:os", "triage_app:needs_two"],
)
def test_a_bad_target_writes_nothing(ledger, app, target):
    fails(2, "BAD_TARGET", "run", app, "--target", target)
    assert ledger.runs() == []


def test_a_run_has_one_source(ledger, app, provider):
    flags = ["run", app, "--target", "triage_app:answer"]
    fails(2, "BAD_USAGE", *flags, "--endpoint", provider.url)
    fails(2, "BAD_USAGE", *flags, "--fake")
    Path("evalledger.toml").write_text(f'endpoint = "{provider.url}"')
    assert (ok(*flags)["source"], provider.seen) == ("target", [])


def test_the_task_has_the_prompt_and_its_call_is_announced_first(ledger):
    tasks = []

    def answer(task):
        tasks.append(
            (task.id, task.repeat, task.prompt, task.fields["question"], dict(task.settings))
        )
        task.messages.append({"role": "user", "content": "changed"})
        calls = (each.data for each in ledger.log("latest") if "CallStarted" in each.name)
        return "yes" if task.repeat in [call["repeat"] for call in calls] else "no"

    run = ledger.run(yes_suite(1), target=answer, model="m", repeat=2, concurrency=1, seed=3)
    assert run.verdict == "QUALIFIED"
    assert tasks == [("1", repeat, "q1", "q1", {"seed": 3}) for repeat in (0, 1)]


def test_a_suite_needs_no_prompt(ledger):
    suite = {name: value for name, value in yes_suite().items() if name != "prompt"}

    def answer(task):
        return "yes" if task.prompt is None else "no"

    assert ledger.run(suite, target=answer).verdict == "QUALIFIED"
    assert ledger.check(suite, target=answer).passed


def test_calls_of_either_kind_overlap_and_keep_their_own_steps(ledger):
    threads, tasks = threading.Barrier(4, timeout=20), asyncio.Barrier(4)

    def plain(task):
        threads.wait()
        current_steps().add_tool("search")
        return "yes"

    async def awaiting(task):
        await tasks.wait()
        current_steps().add_tool("search")
        return "yes"

    for target in (plain, awaiting, lambda task: awaiting(task)):
        assert ledger.run(yes_suite(8), target=target, concurrency=4).verdict == "QUALIFIED"
        steps = [each.data["case"] for each in ledger.log("latest") if "ToolCalled" in each.name]
        assert sorted(steps) == list("12345678")


def test_a_call_that_never_returns_times_out_and_is_resumed(ledger):
    released = threading.Event()

    async def blocking(task):
        return released.wait() and "yes"

    for target in (lambda task: released.wait() and "yes", blocking):
        released.clear()
        run = ledger.run(yes_suite(2), target=target, timeout=0.05)
        released.set()
        assert (run.counts.errors, run.verdict) == ({"TIMEOUT": 2}, "INSUFFICIENT_EVIDENCE")
        with pytest.raises(InputError, match="the run asked"):
            ledger.resume("latest")
        assert ledger.resume("latest", target=target, timeout=20).verdict == "QUALIFIED"


@pytest.mark.parametrize("raised", [SystemExit, TimeoutError, asyncio.CancelledError])
def test_any_exception_is_an_error_code(ledger, raised):
    def plain(task):
        raise raised

    async def awaiting(task):
        raise raised

    for target in (plain, awaiting):
        assert ledger.run(yes_suite(1), target=target).counts.errors == {"TARGET_ERROR": 1}


def test_an_output_is_json_or_a_pydantic_model(ledger):
    class Said(BaseModel):
        word: str

    outputs = {"1": Said(word="yes"), "2": {"word": "yes"}, "3": object(), "4": float("nan")}
    check = {"name": "correct", "kind": "equals", "field": "word", "expected": "yes"}
    run = ledger.run(yes_suite(4, check=[check]), target=lambda task: outputs[task.id])
    assert (str(run.metrics["correct"]), run.counts.errors) == ("2/4", {"OUTPUT_MALFORMED": 2})


def test_a_forbidden_call_is_not_undone_by_failing_and_being_asked_again(ledger):
    tried = []

    def agent(task):
        tried.append(task.id)
        is_first = tried.count(task.id) == 1
        current_steps().add_tool("delete" if task.id == "1" and is_first else "search")
        if task.id != "3" and tried.count(task.id) < 3:
            raise RuntimeError
        return "yes"

    suite = yes_suite(gate=[{"check": "safe"}])
    suite["check"].append({"name": "safe", "kind": "tool_calls", "forbidden": ["delete"]})
    assert ledger.run(suite, target=agent, retries=1).status == "suspended"
    run = ledger.resume("latest", target=agent)
    assert (run.verdict, run.failed_gates) == ("NOT_QUALIFIED", {"safe": ["1"]})
    assert sorted(tried) == list("12223")


def test_an_application_may_rework_the_history_that_it_is_given(ledger):
    roles = ["user", "assistant"] * 2
    history = [{"role": role, "content": f"turn {n}"} for n, role in enumerate(roles)]
    suite = yes_suite([{"question": "q1", "history": history}])
    suite["prompt"]["history"] = "{{ history }}"

    def shortening(task):
        steps = current_steps()
        call = steps.begin_call([task.messages[0], task.messages[-1]])
        steps.end_call(call, {"role": "assistant", "content": "yes"})
        return "yes"

    run = ledger.run(suite, target=shortening)
    assert (run.verdict, run.counts.calls) == ("QUALIFIED", 1)
