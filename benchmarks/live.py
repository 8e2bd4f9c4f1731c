"""A live run against a loopback server, beside the same client recording nothing."""

import asyncio
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.inputs import write_evaluation
from benchmarks.measure import Bench, cli, comparisons, faster, in_turns, timed
from evalledger import Ledger
from evalledger.inputs.suites import load_suite
from evalledger.providers.client import Client
from evalledger.providers.endpoints import Endpoint
from support.provider import Provider, Reply, Seen, completion, message

_IN_FLIGHT = 32
LATENCY_SECONDS = 0.05
OUTPUT = '{"label": "bug", "quote": "the"}'


def _serve(parent: Connection) -> None:
    def answer(seen: Seen) -> Reply:
        time.sleep(LATENCY_SECONDS)
        reply = message(OUTPUT) if seen.path.endswith("/messages") else completion(OUTPUT)
        return reply._replace(headers={"content-type": "application/json"})

    with Provider(answer) as provider:
        parent.send(provider.url)
        parent.recv()


@contextmanager
def slow_server() -> Iterator[str]:
    """In a process of its own, so that it takes no time from the client's."""
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("fork").Process(target=_serve, args=[theirs])
    server.start()
    try:
        yield ours.recv()
    finally:
        ours.send("stop")
        server.join()


async def _ask_and_forget(url: str, suite_file: Path) -> None:
    source = load_suite(suite_file)
    suite, dataset = source.suite, source.dataset
    assert dataset
    requests = (suite.request(suite.case(row.id, row.parse(), None)) for row in dataset.rows)

    async def work() -> None:
        for request in requests:
            assert (await client.ask(request)).answer.error is None

    async with Client(Endpoint(url), "m", concurrency=_IN_FLIGHT) as client:
        await asyncio.gather(*(work() for _ in range(_IN_FLIGHT)))


def measure(bench: Bench) -> None:
    comparisons("A live run", "The same client, recording nothing")
    calls = bench.scaled(6000)
    suite, _ = write_evaluation(Path("live"), calls)
    with slow_server() as url, Ledger.create() as ledger:
        flags = ("--endpoint", url, "--model", "m", "--concurrency", _IN_FLIGHT)
        by_call, by_command, alone = in_turns(
            lambda: timed(
                lambda: ledger.run(suite, endpoint=url, model="m", concurrency=_IN_FLIGHT)
            ),
            lambda: cli("run", suite, *flags).seconds,
            lambda: timed(lambda: asyncio.run(_ask_and_forget(url, suite))),
        )
        assert {run.counts.answered for run in ledger.runs()} == {calls}
    faster(f"{calls:,} calls of 50 ms, {_IN_FLIGHT} in flight; API", by_call, alone, 0.9)
    faster("The same, whole process", by_command, alone, 0.9)
