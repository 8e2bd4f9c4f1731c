"""The viewer's pages and a whole ledger's report: at 5,000 runs, and on runs of 100,000 cases."""

import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.inputs import write_evaluation
from benchmarks.measure import Bench, cli, duration, heading, row, verdict
from evalledger import Ledger

_SUITES, _MODELS, _CASES = 5, 8, 20
_POLL_SECONDS = 0.5


def record_many(runs: int) -> None:
    """Each run is of a commit of its own, so the gate has as many identities to weigh."""
    with Ledger.create("many") as ledger:
        for number in range(runs):
            suite = {
                "name": f"suite-{number % _SUITES}",
                "dataset": {"cases": [{"q": f"{number % _SUITES}.{n}"} for n in range(_CASES)]},
                "check": [{"name": "correct", "kind": "equals", "expected": "yes"}],
                "threshold": [{"metric": "correct", "min": 0.8}],
            }
            outputs = random.choices(["yes", "no"], [9, 1], k=_CASES)
            ledger.run(
                suite,
                responses=[{"case": n, "output": each} for n, each in enumerate(outputs, 1)],
                model=f"model-{number % _MODELS}",
                label=f"build-{number}",
                subject={"commit": f"{random.getrandbits(28):07x}"},
            )


def record_large(cases: int) -> None:
    suite, responses = write_evaluation(Path("tickets"), cases)
    with Ledger.create("large") as ledger:
        ledger.run(suite, responses=responses, model="m", label="strict")
        ledger.run(suite.with_name("lenient.toml"), responses=responses, model="m", label="lenient")


@contextmanager
def _viewer(ledger: str) -> Iterator[httpx.Client]:
    command = [Path(sys.executable).with_name("evalledger"), "view", "--ledger", ledger]
    began = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            url = server.stdout.readline().strip()
            row(
                "Starting, until the URL is printed",
                duration(time.perf_counter() - began),
                *[""] * 4,
            )
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.send_signal(signal.SIGTERM)


def _visit(client: httpx.Client, page: str) -> None:
    """Ask again, as the page's script does, until nothing on it is still being checked."""
    times, began = [], time.perf_counter()
    while True:
        answer = client.get(page).raise_for_status()
        times.append(answer.elapsed.total_seconds())
        if 'id="pending"' not in answer.text:
            break
        time.sleep(_POLL_SECONDS)
    checked = time.perf_counter() - began
    times.append(client.get(page).elapsed.total_seconds())
    figures = map(duration, (times[0], max(times), checked, times[-1]))
    row(f"`/{page}`", *figures, verdict("1 s", max(times) < 1))


def view(title: str, ledger: str, *pages: str) -> None:
    heading(title, "Page", "First answer", "Slowest", "All checked after", "Then", "Target")
    with _viewer(ledger) as client:
        for page in pages:
            _visit(client, page)


def view_many(runs: int) -> None:
    view(
        f"The viewer at {runs:,} runs",
        "many",
        *("runs", "runs?q=model-3+qualified&page=2", "runs/build-7", "runs/build-7/case?id=3"),
        *("compare?run=build-0&run=build-5", "compare?run=build-0&run=build-5&run=build-10"),
        *("model?name=model-1", "suite?name=suite-2", "", "?q=model-4"),
    )


def view_large(cases: int) -> None:
    view(
        f"The viewer on runs of {cases:,} cases",
        "large",
        *("runs/strict", "runs/strict?show=passed&page=2000", "runs/strict?q=senor+invoice+twice"),
        *(f"runs/strict/case?id=ticket-{cases - 1}", "", "compare?run=strict&run=lenient"),
        "compare?run=strict&run=lenient&q=billing&page=3",
    )


def measure(bench: Bench) -> None:
    runs, cases = bench.scaled(5000), bench.scaled(100_000)
    record_many(runs)
    view_many(runs)
    heading(f"The report of {runs:,} runs", "Command", "Time", "File")
    taken = cli("report", "--all", "--out", "all.html", "--ledger", "many").seconds
    row("`report --all`", duration(taken), f"{Path('all.html').stat().st_size / 1e6:.1f} MB")
    record_large(cases)
    view_large(cases)
