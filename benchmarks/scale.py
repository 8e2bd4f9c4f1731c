"""A ledger of a million events, all from one run, which is the worst case for memory.

And a ledger of many small runs, which is the worst case for finding and listing them.
"""

import random
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks import scoring_alone, stock
from benchmarks.inputs import write_evaluation
from benchmarks.measure import (
    PEER_SCRIPTS,
    Bench,
    cli,
    comparisons,
    duration,
    faster,
    heading,
    in_turns,
    no_slower,
    process,
    row,
    timed,
    verdict,
)
from evalledger import Ledger

_EVENTS_PER_CASE = 4
_STOCK_EVENTS_PER_AGGREGATE = 10_000


def _record(name: str, cases: int) -> tuple[Path, Path]:
    suite, responses = write_evaluation(Path(f"{name}-files"), cases)
    cli("init", "--ledger", name)
    cli("run", suite, "--responses", responses, "--model", "m", "--label", "big", "--ledger", name)
    return suite, responses


def _as_stock_steps(ledger: Ledger) -> Iterator[stock.Step]:
    with ledger._app.snapshot() as snapshot:
        for _, entry in snapshot.indexed(None):
            yield entry.name, entry.member("data"), entry.body.decode() if entry.body else None


def _verifying(ledger: Ledger, events: int) -> None:
    comparisons("Verifying", "Stock eventsourcing, reading them back")
    application, steps, runs = stock.on_sqlite("stock.sqlite"), _as_stock_steps(ledger), []
    for _ in range(0, events, _STOCK_EVENTS_PER_AGGREGATE):
        runs.append(stock.append(application, islice(steps, _STOCK_EVENTS_PER_AGGREGATE), 1000))

    def read_back() -> None:
        assert sum(application.repository.get(run).steps for run in runs) == events

    by_call, by_command, theirs = in_turns(
        lambda: timed(ledger.verify),
        lambda: cli("verify", "--ledger", "large").seconds,
        lambda: timed(read_back),
    )
    faster(f"Verify {events:,} events and their content, API", by_call, theirs, 12)
    faster("The same, whole process", by_command, theirs, 12)


def _proving(bench: Bench, events: int) -> None:
    comparisons("Proving", "pymerkle's SQLite tree")
    tree = (bench.peers / "python", PEER_SCRIPTS / "merkle_tree.py")
    process(*tree, "fill", "tree.sqlite", "large/ledger.sqlite")

    def prove() -> None:
        with Ledger("large") as ledger:
            ledger.prove(random.randrange(events))

    times = in_turns(
        lambda: timed(prove),
        lambda: float(process(*tree, "prove", "tree.sqlite", random.randrange(events)).output),
    )
    faster(f"Open, and prove one of {events:,} events", *times, 20)


def _replaying(cases: int) -> None:
    comparisons("Replaying", "The same rules with no ledger")
    files = _record("replayed", cases)
    times = in_turns(
        lambda: cli("replay", "big", "--ledger", "replayed").seconds,
        lambda: process(sys.executable, scoring_alone.__file__, *files).seconds,
    )
    no_slower(f"`replay` of {cases:,} cases, whole process", *times, 2)
    with Ledger("replayed") as ledger:
        times = in_turns(
            lambda: timed(lambda: ledger.replay("big")),
            lambda: timed(lambda: scoring_alone.score(*files)),
        )
    no_slower("The same, API", *times, 2)


def _growth(events: int) -> None:
    heading("Growth", "Command", f"{events // 10:,} events", f"{events:,}", "Peak memory", "Target")
    for command in (
        "verify",
        "replay big",
        "export big --out run.zip",
        "export --all --with-content --out all.zip",
        "verify all.zip",
    ):
        small, large = (
            cli(*command.replace("all.zip", f"{name}.zip").split(), "--ledger", name)
            for name in ("tenth", "large")
        )
        growth = large.seconds / small.seconds
        aim = verdict("12x, 200 MB", growth <= 12 and large.megabytes < 200)
        taken = f"{duration(large.seconds)} ({growth:.1f}x)"
        row(f"`{command}`", duration(small.seconds), taken, f"{large.megabytes:.0f} MB", aim)


def _everyday_commands(place: str, others: str) -> None:
    """`place` holds the others, and an empty ledger is its baseline."""
    comparisons(f"Everyday commands beside {others}", "In a ledger that was empty")
    suite, responses = write_evaluation(Path(f"{place}-small"), 20)
    cli("init", "--ledger", empty := f"{place}-empty")
    for words in (
        "run SUITE --responses RESPONSES --model m --label mine",
        "show mine",
        "runs",
        "runs --limit 7",
        "runs --json",
        "check SUITE --model m",
        "report mine --out mine.html",
        "export mine --out mine.zip",
    ):
        command = [{"SUITE": suite, "RESPONSES": responses}.get(w, w) for w in words.split()]
        times = in_turns(
            lambda: cli(*command, "--ledger", place).seconds,  # noqa: B023
            lambda: cli(*command, "--ledger", empty).seconds,  # noqa: B023
            rounds=7,
        )
        name = words if command[0] == "runs" else command[0]
        no_slower(f"`{name}`, with runs of 20 cases; whole process", *times, 1.5)


def measure_many_runs(bench: Bench) -> None:
    runs = bench.scaled(5000)
    suite, responses = write_evaluation(Path("many-files"), 20)
    with Ledger.create("many") as ledger:
        for number in range(runs):
            ledger.run(suite, responses=responses, model=f"m{number % 50}", label=f"run-{number}")
    _everyday_commands("many", f"{runs:,} runs")


def measure(bench: Bench) -> None:
    cases = bench.scaled(1_000_000) // _EVENTS_PER_CASE
    _record("large", cases)
    _record("tenth", cases // 10)
    with Ledger("large") as ledger:
        events = ledger.checkpoint().size
        _verifying(ledger, events)
    _proving(bench, events)
    _replaying(bench.scaled(100_000))
    _growth(events)
    _everyday_commands("large", f"{events:,} events")
