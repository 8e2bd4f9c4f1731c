"""No input makes a parser raise anything but a `LedgerError`, or hang."""

import os
import random
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.campaigns import IS_FULL
from support.fuzzing import TARGETS, attempt
from support.shared import ROOT, missing, read_json

# Seeded inputs in the quick form, and seconds under atheris in the full one.
EFFORT = {"notes": (500, 10), "envelopes": (500, 10), "bundles": (40, 120), "imports": (25, 120)}


@pytest.mark.parametrize("name", TARGETS)
def test_seeded_inputs(name, tally):
    target, chance = TARGETS[name](), random.Random(name)
    tally.update(attempt(target, chance.randbytes(32)) for _ in range(EFFORT[name][0]))
    assert len(tally) > 2


if IS_FULL:

    @pytest.mark.parametrize("name", TARGETS)
    def test_under_atheris(name, tally):
        if not find_spec("atheris"):
            missing("atheris")
        Path("corpus").mkdir()
        for number in range(200):
            Path("corpus", str(number)).write_bytes(random.Random(number).randbytes(32))
        limits = [f"-max_total_time={EFFORT[name][1]}", "-max_len=48", "-timeout=20", "-seed=1"]
        result = subprocess.run(
            [sys.executable, "-m", "support.fuzzing", name, *limits, "corpus"],
            env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr[-4000:]
        tally.update(read_json("outcomes.json"))
        assert not [path.read_text() for path in Path("findings").iterdir()]
