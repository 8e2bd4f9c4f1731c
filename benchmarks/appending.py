"""Appending the same events, with the same content and durability, on both databases."""

import json
import random
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

from benchmarks import stock
from benchmarks.inputs import sentence
from benchmarks.measure import Bench, comparisons, faster, in_turns, timed
from evalledger import Ledger
from evalledger.domain.entries import Draft
from evalledger.domain.events import EVENT_TYPES
from support.postgres import OWNER, PASSWORD, Cluster

# How many events, in commits of how many, and the target. A trial is two events on both sides.
_WORK = [(100_000, 1000, 2.5), (3000, 1, 0.8)]
_NAMES = (f"ledger-{number}" for number in count())


def _steps() -> Iterator[stock.Step]:
    for number in count():
        trial = {"case": f"ticket-{number}", "repeat": 0}
        call = {"provider": "openai-compatible", "model": "bench-model", "latency_ms": 412.5}
        usage = {"input_tokens": random.randint(50, 500), "output_tokens": 40}
        yield "ProviderCalled.v1", trial | call | {"usage": usage}, json.dumps(sentence(30))
        results = [{"check": check, "passed": True} for check in ("correct", "grounded")]
        yield "ComparatorJudged.v2", trial | {"results": results}, None


def _ours(location: str, steps: list[stock.Step], batch: int) -> float:
    def append() -> None:
        for start in range(0, len(steps), batch):
            # The application, as a live run uses it. The public API has no bare append.
            with ledger._app.commit(routine=True) as commit:
                commit.add(
                    Draft(
                        "run/bench", EVENT_TYPES[name].model_validate(data), text and text.encode()
                    )
                    for name, data, text in steps[start : start + batch]
                )

    with Ledger.create(location) as ledger:
        seconds = timed(append)
        assert ledger.verify().events == len(steps) + 1
    return seconds


def _theirs(application: Any, steps: list[stock.Step], batch: int) -> float:
    with application:
        return timed(lambda: stock.append(application, steps, batch))


def _compare(
    bench: Bench, database: str, place: Callable[[], str], peer: Callable[[], Any]
) -> None:
    for events, batch, target in _WORK:
        steps = list(islice(_steps(), bench.scaled(events)))
        ours, theirs = in_turns(
            lambda: _ours(place(), steps, batch),  # noqa: B023
            lambda: _theirs(peer(), steps, batch),  # noqa: B023
            rounds=5,
        )
        faster(
            f"{database}: {len(steps) // 2:,} trials, in commits of {batch:,}",
            ours,
            theirs,
            target,
        )


def measure(bench: Bench) -> None:
    comparisons("Appending", "Stock eventsourcing")
    _compare(bench, "SQLite", lambda: next(_NAMES), lambda: stock.on_sqlite(next(_NAMES)))
    with Cluster() as cluster, cluster.connect() as admin:
        # The tests' cluster has careless defaults, which the peer would inherit.
        admin.execute(f"ALTER ROLE {OWNER} SET synchronous_commit = on")
        admin.execute(f"ALTER ROLE {OWNER} SET default_transaction_isolation = 'read committed'")

        def peer() -> Any:
            admin.execute(f"CREATE SCHEMA {(schema := cluster.new_name())} AUTHORIZATION {OWNER}")
            login = {"user": OWNER, "password": PASSWORD, "dbname": "evals"}
            return stock.on_postgres(host="127.0.0.1", port=cluster.port, schema=schema, **login)

        _compare(bench, "PostgreSQL", cluster.url, peer)
