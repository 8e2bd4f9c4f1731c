"""Suites for tests: the shared example, and small ones written in place."""

import shutil
from pathlib import Path

from support.shared import shared


def own_suite(folder="own"):
    """A copy of the shared example that a test may change. Returns its folder."""
    Path(folder).mkdir()
    for path in shared("own-suite").iterdir():
        shutil.copyfile(path, Path(folder, path.name))
    return Path(folder)


def run_of(folder):
    """The arguments that run a suite on the responses beside it."""
    return "run", folder / "suite.toml", "--responses", folder / "responses.jsonl", "--model", "m"


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def fractions(summary):
    metrics = summary["metrics"] if isinstance(summary, dict) else summary.model_dump()["metrics"]
    return {name: (each["numerator"], each["denominator"]) for name, each in metrics.items()}


def yes_suite(cases=3, **members):
    """A suite as a mapping, whose cases are numbered from 1 and all want the answer `yes`."""
    if isinstance(cases, int):
        cases = [{"question": f"q{number}"} for number in range(1, cases + 1)]
    return {
        "name": "yes",
        "dataset": {"cases": cases},
        "prompt": {"user": "{{ question }}"},
        "check": [{"name": "correct", "kind": "equals", "expected": "yes"}],
        "threshold": [{"metric": "correct", "min": 0.9}],
        **members,
    }


def answers(*outputs):
    """Responses for cases numbered from 1. A code in a tuple is an error."""
    return [
        {"case": number, **({"error": each[0]} if isinstance(each, tuple) else {"output": each})}
        for number, each in enumerate(outputs, 1)
    ]
