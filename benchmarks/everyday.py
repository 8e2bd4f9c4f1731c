"""Running, exporting and verifying exact-match cases, beside other tools and an earlier release."""

import csv
import json
import random
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path

from benchmarks.inputs import LABELS, sentence
from benchmarks.measure import (
    PEER_SCRIPTS,
    Bench,
    Usage,
    comparisons,
    faster,
    in_turns,
    process,
    row,
    verdict,
)

_SUITE = """\
name = "exact"
dataset = { path = "cases.csv" }
prompt = { system = "Reply with the label alone.", user = "Ticket: {{ question }}" }
check = [{ name = "correct", kind = "equals", expected = "{{ expected }}" }]
threshold = [{ metric = "correct", min = 0.5 }]
"""
_MOST_MEGABYTES = 300
_NAMES = (f"made-{number}" for number in count())


def write_files(folder: Path, cases: int, output: Callable[[str], str] = str) -> int:
    """The same cases as a table and as the peers' JSON Lines. Returns how many are right."""
    folder.mkdir()
    (folder / "suite.toml").write_text(_SUITE, encoding="utf-8")
    right = 0
    with (
        (folder / "cases.csv").open("w", encoding="utf-8", newline="") as table,
        (folder / "cases.jsonl").open("w", encoding="utf-8") as lines,
        (folder / "responses.jsonl").open("w", encoding="utf-8") as responses,
    ):
        rows = csv.writer(table)
        rows.writerow(["id", "question", "expected"])
        for number in range(cases):
            name, label = f"ticket-{number}", random.choice(LABELS)
            question = f"{number}: {sentence(random.randint(8, 50))}"
            given = label if random.random() < 0.85 else random.choice(LABELS)
            right += given == label
            rows.writerow([name, question, label])
            print(json.dumps({"case_id": name, "prompt": question, "expected": label}), file=lines)
            print(json.dumps({"case": name, "output": output(given)}), file=responses)
    return right


class _Version:
    """One version of evalledger. Each run goes into a new ledger, which later commands use."""

    def __init__(self, folder: Path, files: Path) -> None:
        self._program, self._files, self._ledger = folder / "evalledger", files, ""

    def __call__(self, *arguments: object) -> Usage:
        return process(self._program, *arguments, "--ledger", self._ledger, statuses=(0, 1))

    def run(self) -> Usage:
        self._ledger = next(_NAMES)
        self("init")
        suite, responses = self._files / "suite.toml", self._files / "responses.jsonl"
        return self("run", suite, "--responses", responses, "--model", "m", "--json")

    def export(self) -> float:
        return self("export", "latest", "--with-content", "--out", f"{self._ledger}.zip").seconds

    def verify(self) -> float:
        command = self._program, "verify", f"{self._ledger}.zip", "--require", "rederived"
        return process(*command).seconds


def _compare(bench: Bench, cases: int, targets: dict[str, float]) -> None:
    right = write_files(files := Path(next(_NAMES)), cases)
    ours, released = _Version(Path(sys.executable).parent, files), _Version(bench.released, files)
    made: dict[str, Path] = {}

    def run(version: _Version) -> float:
        usage = version.run()
        assert json.loads(usage.output)["data"]["metrics"]["correct"]["numerator"] == right
        return usage.seconds

    def peer(script: str) -> float:
        made[script] = Path(f"{next(_NAMES)}.jsonl")
        inputs = files / "cases.jsonl", files / "responses.jsonl", made[script]
        usage = process(bench.peers / "python", PEER_SCRIPTS / script, *inputs)
        assert int(usage.output) == right
        return usage.seconds

    def peer_verify() -> float:
        ledger = made["evalseal_run.py"]
        key = "--public-key", ledger.with_suffix(".pub")
        return process(bench.peers / "evalseal", "verify", "--ledger", ledger, *key).seconds

    def compare(work: str, own: Callable[[], float], **others: Callable[[], float]) -> None:
        taken, *theirs = in_turns(own, *others.values(), rounds=3 if cases > 1000 else 7)
        for name, seconds in zip(others, theirs, strict=True):
            target = targets.get(work, 1) if name == "44a0dd0" else 2
            faster(f"`{work}`, {cases:,} cases, beside {name}", taken, seconds, target)

    runs = {
        "44a0dd0": lambda: run(released),
        "EvalSeal": lambda: peer("evalseal_run.py"),
        "pydantic-evals": lambda: peer("pydantic_evals_run.py"),
    }
    compare("run", lambda: run(ours), **runs)
    compare("export", ours.export, **{"44a0dd0": released.export})
    compare("verify", ours.verify, **{"44a0dd0": released.verify, "EvalSeal": peer_verify})
    compare("runs", lambda: ours("runs").seconds, **{"44a0dd0": lambda: released("runs").seconds})


def _large_outputs(bench: Bench) -> None:
    cases, filler = bench.scaled(2000), sentence(20_000)[:100_000]
    write_files(files := Path(next(_NAMES)), cases, lambda given: f"{filler} {given}")
    ours, before = (
        _Version(folder, files).run().megabytes
        for folder in (Path(sys.executable).parent, bench.released)
    )
    aim = verdict(f"under {_MOST_MEGABYTES} MB", ours < _MOST_MEGABYTES)
    work = f"Memory of `run`, {cases:,} outputs of 100 KB, beside 44a0dd0"
    row(work, f"{ours:.0f} MB", f"{before:.0f} MB", f"{ours / before:.2g}x the memory", aim)


def measure(bench: Bench) -> None:
    comparisons("Everyday work, as whole processes", "Peer")
    _compare(bench, bench.scaled(20_000), {"run": 2, "export": 2.5, "verify": 3, "runs": 1.4})
    _compare(bench, bench.scaled(100), {"runs": 1.4})
    _large_outputs(bench)
