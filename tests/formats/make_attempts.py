"""Record, with version 0.1.0, passing and failing runs in a ledger that tests can go on writing.

From the root of a checkout of that version, which has its own `tests/support`:

    PYTHONPATH=tests .venv/bin/python PATH/TO/make_attempts.py PATH/TO/formats/1/attempts
"""

import json
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from evalledger import Ledger
from support.cli import ok
from support.provider import Provider, completion

SUITE = {
    "name": "plain",
    "dataset": {"cases": [{"question": f"q{number}"} for number in range(1, 21)]},
    "prompt": {"user": "{{ question }}"},
    "sampling": {"temperature": 0, "max_tokens": 9},
    "check": [{"name": "correct", "kind": "equals", "expected": "yes"}],
    "threshold": [{"metric": "correct", "min": 0.9}],
}
#: Each is a run's label and its model.
MODELS = ("files-good", "files-bad", "live-good", "live-bad")


def attempt(ledger, model, misses=0, suite=SUITE, **options):
    outputs = {f"q{number}": "no" if number <= misses else "yes" for number in range(1, 21)}
    if model.startswith("files"):
        lines = [{"case": int(question[1:]), "output": each} for question, each in outputs.items()]
        return ledger.run(suite, responses=lines, model=model, **options)
    with Provider(lambda seen: completion(outputs[seen.question], model=model)) as provider:
        return ledger.run(suite, endpoint=provider.url, model=model, retries=1, seed=3, **options)


def make(out):
    out.mkdir()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["EVALLEDGER_HOME"] = "home"
        with Ledger.create(origin="example.com/format-fixture") as ledger:
            # This key is public on purpose. It signs nothing but copies of this fixture.
            key = ok("key", "new", "--secret")
            ok("key", "add", key["verifier_key"], "--holder", "tests")
            for model in MODELS:
                attempt(ledger, model, misses=6 * model.endswith("bad"), label=model)
            ok("checkpoint", "--out", out / "checkpoint")
            ledger.backup(out / "ledger.sqlite")
            expected = {
                "verifier_key": ledger.keys.show().verifier_key,
                "signing_key": key["signing_key"],
                "ids": {model: ledger.show(model).qualification_id for model in MODELS},
            }
        (out / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
