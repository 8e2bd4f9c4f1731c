"""Record, with version 0.1.0, a run whose outputs the present version reads in another way.

From the root of a checkout of that version, which has its own `tests/support`:

    PYTHONPATH=tests .venv/bin/python PATH/TO/make_readings.py PATH/TO/formats/1/readings
"""

import json
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from evalledger import Finding, Ledger
from support.provider import Provider

OUTPUTS = [
    {"n": "6,400", "list": [1], "map": {"*": 1, "b": 2}, "text": "a"},
    {"n": 6400, "list": [1], "map": {"b": 1}, "text": "{"},
]
SUITE = {
    "name": "readings",
    "dataset": {"cases": [{"a": "x"}, {"a": "x"}]},
    "check": [
        {"name": "number", "kind": "number", "field": "n", "expected": 6400},
        {"name": "list", "kind": "equals", "field": "list.*", "expected": [1]},
        {"name": "map", "kind": "equals", "field": "map.*", "expected": 1},
        {"name": "pattern", "kind": "regex", "field": "text", "pattern": "[{{a}}]"},
        {"name": "totalCost", "kind": "contains", "expected": "n"},
    ],
    "threshold": [{"metric": "number", "min": 1}, {"metric": "totalCost", "min": 1}],
}
RESPONSES = [{"case": number, "output": each} for number, each in enumerate(OUTPUTS, 1)]


def record(ledger):
    ledger.run(SUITE, responses=RESPONSES, model="m", label="read")
    bare = {"name": "own", "dataset": {"cases": [{"a": "x"}]}}
    scored = bare | {"check": [{"name": "own", "kind": "external", "version": "1"}]}
    with ledger.record(scored, model="m", label="scored") as run:
        run.add(1, output="x", checks={"own": Finding(True, score=0.1)})
    with Provider(lambda seen: json.dumps({"reason": "Yes.", "verdict": "pass"})) as judge:
        checks = [{"name": "kind", "kind": "judge", "rubric": "It is kind."}]
        judged = bare | {"check": checks, "judge": {"endpoint": judge.url, "model": "m"}}
        answer = {"case": 1, "output": "x", "usage": {"prompt_tokens": 100}}
        ledger.run(judged, responses=[answer], model="m", label="judged")


def make(out):
    out.mkdir()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["EVALLEDGER_HOME"] = "home"
        with Ledger.create(origin="example.com/format-fixture") as ledger:
            record(ledger)
            ledger.backup(out / "ledger.sqlite")
            runs = {
                run.label: {
                    "qualification_id": run.qualification_id,
                    "verdict": run.verdict,
                    "metrics": {name: str(metric) for name, metric in run.metrics.items()},
                    "usage": run.counts.usage,
                }
                for run in ledger.replay_all().runs
            }
            expected = {"verifier_key": ledger.keys.show().verifier_key, "runs": runs}
        (out / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
