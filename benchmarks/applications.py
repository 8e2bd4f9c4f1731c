"""A function that is recorded through `target`, beside the same function recording nothing."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.inputs import write_evaluation
from benchmarks.live import LATENCY_SECONDS, OUTPUT, slow_server
from benchmarks.measure import Bench, comparisons, in_turns, no_slower, timed
from evalledger import Ledger, Task
from evalledger.inputs.suites import load_suite
from evalledger.recording.tasks import Tasks

_IN_FLIGHT = 8

Function = Callable[[Task], object]


def _sleeping(task: Task) -> str:
    time.sleep(LATENCY_SECONDS)
    return OUTPUT


def _through_openai(url: str, *, recorded: bool) -> Function:
    import openai

    from evalledger.integrations.openai import http_client

    through = (http_client if recorded else openai.DefaultHttpxClient)(trust_env=False)
    create = openai.OpenAI(
        base_url=url, api_key="none", http_client=through
    ).chat.completions.create
    return lambda task: create(model="m", messages=task.messages).choices[0].message.content


def _through_anthropic(url: str, *, recorded: bool) -> Function:
    import anthropic

    from evalledger.integrations.anthropic import http_client

    through = (http_client if recorded else anthropic.DefaultHttpxClient)(trust_env=False)
    base = url.removesuffix("/v1")
    create = anthropic.Anthropic(base_url=base, api_key="none", http_client=through).messages.create
    return lambda task: create(model="m", max_tokens=9, messages=task.messages[1:]).content[0].text


def _compare(ledger: Ledger, suite_file: Path, name: str, ours: Function, bare: Function) -> None:
    source = load_suite(suite_file)
    suite, dataset = source.suite, source.dataset
    assert dataset
    maker = Tasks(suite, dataset)
    tasks = [maker.of(suite.case(row.id, row.parse(), None), 0) for row in dataset.rows]

    def recorded() -> None:
        run = ledger.run(suite_file, target=ours, model="m", concurrency=_IN_FLIGHT)
        assert run.counts.answered == run.counts.calls == len(tasks)

    def alone() -> None:
        with ThreadPoolExecutor(_IN_FLIGHT) as pool:
            assert set(pool.map(bare, tasks)) == {OUTPUT}

    times = in_turns(lambda: timed(recorded), lambda: timed(alone))
    no_slower(f"{len(tasks):,} calls of 50 ms, {_IN_FLIGHT} in flight; {name}", *times, 1.05)


def measure(bench: Bench) -> None:
    comparisons("Recording an application", "The same function, recording nothing")
    suite, _ = write_evaluation(Path("applications"), bench.scaled(1200))
    with slow_server() as url, Ledger.create() as ledger:
        _compare(ledger, suite, "a plain function", _sleeping, _sleeping)
        for name, through in (("openai", _through_openai), ("anthropic", _through_anthropic)):
            sides = (through(url, recorded=recorded) for recorded in (True, False))
            _compare(ledger, suite, f"the {name} SDK", *sides)
