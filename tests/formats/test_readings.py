"""Runs of format 1 keep the way in which they read their outputs."""

import shutil
from pathlib import Path

import pytest
from formats.make_readings import RESPONSES, SUITE

from evalledger import Ledger
from support.shared import read_json
from support.suites import fractions

KEPT = Path(__file__).parent / "1" / "readings"
EXPECTED = read_json(KEPT / "expected.json")


@pytest.fixture
def old():
    Path("kept").mkdir()
    shutil.copyfile(KEPT / "ledger.sqlite", "kept/ledger.sqlite")
    with Ledger("kept", keys=[EXPECTED["verifier_key"]]) as ledger:
        yield ledger


def test_they_replay_to_what_they_recorded(old):
    runs = {run.label: run for run in old.replay_all().runs}
    assert runs["read"].level == "rederived"
    assert EXPECTED["runs"] == {
        label: {
            "qualification_id": run.qualification_id,
            "verdict": run.verdict,
            "metrics": {name: str(metric) for name, metric in run.metrics.items()},
            "usage": run.counts.usage,
        }
        for label, run in runs.items()
    }


def test_the_same_suite_keeps_its_id_and_reads_better(ledger):
    run, was = ledger.run(SUITE, responses=RESPONSES, model="m"), EXPECTED["runs"]["read"]
    assert run.qualification_id == was["qualification_id"]
    assert (was["metrics"]["number"], fractions(run)["number"]) == ("1/2", (2, 2))
    assert (was["metrics"]["list"], fractions(run)["list"]) == ("0/2", (2, 2))


def test_a_rescore_reads_as_today_so_that_it_would_replay(old):
    rescored = old.rescore("read", SUITE)
    assert (rescored.before.verdict, rescored.verdict) == ("NOT_QUALIFIED", "QUALIFIED")
    assert {change.cause for change in rescored.changes} == {"comparator"}
