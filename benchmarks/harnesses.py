"""pytest and Inspect as whole processes, with recording and without, at 50 ms a call."""

import os
import sys
from pathlib import Path

from benchmarks.measure import Bench, comparisons, in_turns, no_slower, process
from evalledger import Ledger

_TESTS = """
import time
import pytest

@pytest.mark.parametrize("number", range({count}))
def test_answer(evalledger, number):
    time.sleep(0.05)
    evalledger.output(f"The answer is {{number}}.")
"""
_TASK = """
import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelAPI, ModelOutput, modelapi
from inspect_ai.scorer import match

@modelapi(name="slow")
class Slow(ModelAPI):
    async def generate(self, input, tools, tool_choice, config):
        await anyio.sleep(0.05)
        return ModelOutput.from_content("slow", input[-1].text)

@task
def echo():
    samples = [Sample(input=f"Say {{n}}", target=str(n + (n % 10 == 0))) for n in range({count})]
    return Task(dataset=samples, scorer=match(), model="slow/model")
"""


def _compare(work: str, recorded: list[object], plain: list[object]) -> None:
    times = in_turns(lambda: process(*recorded).seconds, lambda: process(*plain).seconds)
    no_slower(work, times[0], times[1], 1.05)


def measure(bench: Bench) -> None:
    comparisons("Recording from a harness", "The harness alone")
    count, programs = bench.scaled(1000), Path(sys.executable).parent
    Path("test_answers.py").write_text(_TESTS.format(count=count))
    Path("echo.py").write_text(_TASK.format(count=count))
    os.environ["XDG_DATA_HOME"] = str(Path("data").absolute())
    with Ledger.create() as ledger:
        for how, flags in (("one at a time", []), ("under xdist, 2 workers", ["-n", 2])):
            plain = [programs / "pytest", "-q", *flags]
            _compare(f"pytest, {count:,} tests, {how}", [*plain, "--evalledger", "bench"], plain)
        for flight in (1, 10):
            plain = [programs / "inspect", "eval", "echo.py", "--display", "none"]
            plain += ["--max-connections", flight]
            recorded = ["env", "EVALLEDGER_RECORD=1", *plain]
            _compare(f"Inspect, {count:,} samples, {flight} in flight", recorded, plain)
        assert {run.counts.answered for run in ledger.runs()} == {count}
