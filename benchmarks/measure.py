"""Timing, and the tables that it is printed in."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

PEER_SCRIPTS = Path(__file__).parent / "peers"
# A child's peak memory starts at its parent's, so commands are run from this small process.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[2:])
took = time.perf_counter() - began
open(sys.argv[1], "w").write(f"{took} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}")
sys.exit(status)
"""


@dataclass(frozen=True)
class Bench:
    peers: Path
    released: Path
    size: float

    def scaled(self, count: int) -> int:
        return max(20, round(count * self.size))


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def process(*command: object, statuses: tuple[int, ...] = (0,)) -> Usage:
    """Run a whole process, which must end with one of `statuses`."""
    with tempfile.NamedTemporaryFile("r") as usage:
        launch = [sys.executable, "-c", _LAUNCHER, usage.name, *map(str, command)]
        result = subprocess.run(launch, capture_output=True, text=True, check=False)
        if result.returncode not in statuses:
            raise RuntimeError(f"{command} exited {result.returncode}: {result.stderr[-2000:]}")
        seconds, peak = map(float, usage.read().split())
    return Usage(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), result.stdout)


def cli(*arguments: object) -> Usage:
    return process(Path(sys.executable).with_name("evalledger"), *arguments, statuses=(0, 1))


def timed(work: Callable[[], object]) -> float:
    os.sync()  # So that nothing written earlier is flushed at this one's expense.
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def in_turns(*sides: Callable[[], float], rounds: int = 3) -> list[float]:
    """The median seconds of each side. They take turns, so that drift touches all alike."""
    taken = [[side() for side in sides] for _ in range(int(os.environ.get("ROUNDS", rounds)))]
    return [statistics.median(times) for times in zip(*taken, strict=True)]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def comparisons(title: str, peer: str) -> None:
    heading(title, "Work", "evalledger", peer, "Ratio", "Target")


def verdict(target: str, met: bool) -> str:
    return target if met else f"{target}, **missed**"


def faster(work: str, ours: float, theirs: float, target: float) -> None:
    ratio = theirs / ours
    aim = verdict(f"{target:g}x", ratio >= target)
    row(work, duration(ours), duration(theirs), f"{ratio:.3g}x the speed", aim)


def no_slower(work: str, ours: float, baseline: float, target: float) -> None:
    ratio = ours / baseline
    aim = verdict(f"at most {target:g}x", ratio <= target)
    row(work, duration(ours), duration(baseline), f"{ratio:.3g}x the time", aim)
