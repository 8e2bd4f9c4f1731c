"""A ledger and a bundle of every released format open, whole, and replay as they did."""

import shutil
from pathlib import Path

import pytest
from formats.make import lasting

from evalledger import Ledger, verify_bundle
from evalledger.domain.entries import FORMAT
from evalledger.domain.events import EVENT_TYPES
from evalledger.domain.suites.registry import RULES
from support.shared import read_json

HERE = Path(__file__).parent
every_format = pytest.mark.parametrize("version", range(1, FORMAT + 1))


def opened(version):
    Path("kept").mkdir()
    shutil.copyfile(HERE / str(version) / "ledger.sqlite", "kept/ledger.sqlite")
    expected = read_json(HERE / str(version) / "expected.json")
    return Ledger("kept", keys=[expected["verifier_key"]]), expected


@every_format
def test_its_ledger_and_bundle_verify_and_replay(version):
    ledger, expected = opened(version)
    checks = {"require": "reported", "tsa_roots": [HERE / str(version) / "timestamp-root.pem"]}
    bundle = HERE / str(version) / "bundle.zip"
    with ledger:
        results = (
            ledger.verify(**checks),
            verify_bundle(bundle, keys=[expected["verifier_key"]], **checks),
        )
        assert [run.run_id for run in ledger.runs()] == list(expected["runs"])
    for result in results:
        assert result.complete
        assert {run.run_id: lasting(run) for run in result.runs} == expected["runs"]


def test_the_newest_holds_every_event_and_every_set_of_rules():
    with opened(FORMAT)[0] as ledger:
        events = list(ledger.log())
    assert {event.name for event in events} == set(EVENT_TYPES)
    assert {event.data["rules"] for event in events if "rules" in event.data} == RULES
