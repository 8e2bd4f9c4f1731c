"""A ledger of format 1 takes new runs, and the gate weighs the old and the new together."""

import shutil
from pathlib import Path

import pytest
from formats.make_attempts import MODELS, SUITE, attempt

from evalledger import Ledger, check_bundle, verify_bundle
from support.attempts import codes
from support.shared import read_json

KEPT = Path(__file__).parent / "1" / "attempts"
EXPECTED = read_json(KEPT / "expected.json")
KEYS = [EXPECTED["verifier_key"]]
every_failure = pytest.mark.parametrize("model", ["files-bad", "live-bad"])


@pytest.fixture
def old(monkeypatch):
    Path("kept").mkdir()
    shutil.copyfile(KEPT / "ledger.sqlite", "kept/ledger.sqlite")
    monkeypatch.setenv("EVALLEDGER_SIGNING_KEY", EXPECTED["signing_key"])
    with Ledger("kept", keys=KEYS, checkpoint=KEPT / "checkpoint") as ledger:
        yield ledger


def test_an_unchanged_suite_keeps_its_id_and_the_old_checkpoint_holds(old):
    assert {model: attempt(old, model).qualification_id for model in MODELS} == EXPECTED["ids"]
    assert old.verify().rollback_checked
    old.export("all.zip", with_content=True)
    bundle = verify_bundle("all.zip", keys=KEYS, checkpoint=KEPT / "checkpoint")
    assert [run.level for run in bundle.runs] == ["rederived"] * 8
    for model, wanted in EXPECTED["ids"].items():
        status = "QUALIFIED" if model.endswith("good") else "NOT_QUALIFIED"
        assert old.check(qualification_id=wanted).status == status
        assert check_bundle("all.zip", qualification_id=wanted, keys=KEYS).status == status


@every_failure
@pytest.mark.parametrize(
    "edit",
    [{}, {"name": "fresh"}, {"dataset": {"cases": SUITE["dataset"]["cases"][::-1]}}],
    ids=["the same", "renamed", "reordered"],
)
def test_an_old_failure_stands_and_goes_with_the_new_run(old, model, edit):
    new, failed = attempt(old, model, suite=SUITE | edit), old.show(model).run_id
    found = old.check(qualification_id=new.qualification_id)
    assert (found.status, found.run_id) == ("NOT_QUALIFIED", failed)
    assert old.export("b.zip", [new.run_id]).history == [failed]
    found = check_bundle("b.zip", qualification_id=new.qualification_id, keys=KEYS)
    # Only its text shows that an old run had the same cases in another order.
    status = "QUALIFIED_WITH_LIMITATIONS" if "dataset" in edit else "NOT_QUALIFIED"
    assert (found.status, found.earlier_failures) == (status, 1)


@every_failure
@pytest.mark.parametrize(("misses", "limitations"), [(0, []), (2, ["PASSED_AFTER_FAILURE"])])
def test_a_fix_is_compared_with_the_old_failure(old, model, misses, limitations):
    new = attempt(old, model, misses, subject={"commit": "b"})
    assert old.diff(model, new.run_id).improvement == (not limitations)
    found = old.check(qualification_id=new.qualification_id)
    assert (found.passed, codes(found), found.earlier_failures) == (True, limitations, 1)
