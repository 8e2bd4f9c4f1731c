import shutil
from pathlib import Path

import pytest

from evalledger.domain.proofs.checkpoint import Checkpoint
from support.cli import ask, fails, ok, text
from support.simulator import forget_checkpoints, key_of, rewriting
from support.suites import answers, yes_suite
from support.witness import IndependentWitness, Witness


@pytest.fixture(params=[Witness, IndependentWitness])
def either(request, verifier_key):
    with request.param() as witness:
        witness.add_key(verifier_key)
        yield witness


@pytest.fixture
def witness(verifier_key):
    with Witness() as started:
        started.add_key(verifier_key)
        yield started


def cosign(witness):
    return "witness", "--url", witness.url, "--witness-key", witness.key


def record(ledger, label):
    responses = answers("yes", "yes", "yes")
    return ledger.run(yes_suite(), responses=responses, model="m", label=label).run_id


def restore(copy):
    shutil.rmtree(".evalledger")
    shutil.copytree(copy, ".evalledger")


def test_a_cosignature_covers_the_runs_before_it(ledger, either, verifier_key, move_to):
    first = record(ledger, "first")
    assert ok(*cosign(either))["runs"] == [first]
    second = record(ledger, "second")
    ok("export", "second", "--out", "early.zip")
    cosigned = ok(*cosign(either))  # This one takes a consistency proof.
    assert (cosigned["runs"], cosigned["size"]) == ([first, second], ledger.checkpoint().size - 1)
    ok("export", "second", "--out", "part.zip")
    ok("export", "--all", "--out", "all.zip")

    move_to("auditor")
    Path("witness.vkey").write_text(either.key, "utf-8-sig")
    required = "--key", verifier_key, "--witness-key", "witness.vkey"
    early = ask("verify", "early.zip", *required)
    assert (early.status, early.error["code"]) == (4, "NOT_WITNESSED")
    assert [(each["runs"], each["runs_after"]) for each in early.data["witnesses"]] == [
        ([first], [second])
    ]
    for evidence in ([], ["part.zip"], ["all.zip"]):
        assert ok("verify", *evidence, *required)["witnesses"] == [cosigned]
        (unchecked,) = ok("verify", *evidence, "--key", verifier_key)["witnesses"]
        assert (unchecked["verified"], unchecked["time"], unchecked["runs"]) == (False, None, [])
    assert "covers 2 of 2 runs" in text("verify", "part.zip", *required).stdout
    fails(4, "NOT_WITNESSED", "verify", "all.zip", *required, "--witness-key", Witness().key)


def test_a_witness_refuses_a_rollback_and_a_fork(ledger, either):
    record(ledger, "first")
    ledger.close()
    shutil.copytree(".evalledger", "older")
    ok("void", "first", "--reason", "One")
    ok(*cosign(either))
    restore("older")
    forget_checkpoints()

    fails(3, "ROLLED_BACK", *cosign(either))
    ok("sign-off", "first", "--signer", "at-the-same-size")
    fails(3, "FORKED", *cosign(either))
    ok("sign-off", "first", "--signer", "and-past-it")
    fails(3, "FORKED", *cosign(either))
    fails(4, "NOT_WITNESSED", "verify", "--witness-key", either.key)


def test_a_witness_needs_the_new_key_after_a_rotation(ledger, either, verifier_key):
    ok(*cosign(either))
    new_key = ok("key", "rotate")["keys"][-1]["verifier_key"]
    run_id = record(ledger, "after")
    assert new_key in fails(4, "WITNESS_REFUSED", *cosign(either))["hint"]
    either.add_key(new_key)
    assert ok(*cosign(either))["runs"] == [run_id]
    ok("export", "after", "--out", "part.zip")
    ok("verify", "part.zip", "--key", verifier_key, "--witness-key", either.key)


def test_an_unknown_origin_is_named_with_its_key(either):
    key = ok("init", "--ledger", "other")["verifier_key"]
    assert key in fails(4, "WITNESS_REFUSED", *cosign(either), "--ledger", "other")["hint"]


def test_a_recovered_ledger_is_refused_but_not_accused(ledger, witness):
    ledger.close()
    shutil.copytree(".evalledger", "older")
    ok(*cosign(witness))
    ok(*cosign(witness))
    restore("older")
    ok("recover", "--reason", "The disk failed")
    assert "recovered" in fails(4, "WITNESS_REFUSED", *cosign(witness))["message"]


def test_a_cosignature_that_was_not_recorded_is_built_on(ledger, witness):
    record(ledger, "first")
    size = ledger.checkpoint().size
    fails(4, "BAD_COSIGNATURE", *cosign(witness), "--witness-key", Witness().key)
    record(ledger, "second")
    assert len(ok(*cosign(witness))["runs"]) == 2
    asked_from = [request.split(b"\n")[0] for request in witness.requests]
    assert asked_from == [b"old 0", b"old 0", b"old %d" % size]


@pytest.mark.parametrize(
    ("replies", "status", "code"),
    [
        ([(503, b"")], 4, "WITNESS_UNAVAILABLE"),
        ([(302, b"")], 4, "WITNESS_UNAVAILABLE"),
        ([(200, b"<html>")], 4, "WITNESS_UNAVAILABLE"),
        ([(200, b"x" * 50_000)], 4, "WITNESS_UNAVAILABLE"),
        ([(200, b"")], 4, "BAD_COSIGNATURE"),
        ([(409, b"\xff")], 4, "WITNESS_UNAVAILABLE"),
        ([(409, b"1\n"), (409, b"0\n")] * 3, 4, "WITNESS_UNAVAILABLE"),
        ([(409, b"1\n"), (409, b"1\n")], 3, "FORKED"),
    ],
)
def test_a_bad_answer_records_nothing(ledger, witness, replies, status, code):
    witness.answers += replies
    fails(status, code, *cosign(witness))
    assert ledger.checkpoint().size == 1


def test_only_the_witnesss_own_sound_line_is_kept(ledger, witness):
    note = ledger.checkpoint()
    for wrong in (witness.cosign(b"other\n"), witness.cosign(note.text, 2**63)):
        witness.answers.append((200, wrong))
        fails(4, "BAD_COSIGNATURE", *cosign(witness))
    own = witness.cosign(note.text)
    witness.answers.append((200, Witness().cosign(note.text) + own))
    assert ok(*cosign(witness))["time"] == "2027-01-15T08:00:00.000Z"
    assert list(ledger.log())[-1].data["checkpoint"].encode() == note.note + own


def test_the_two_kinds_of_key_are_not_taken_for_each_other(witness, verifier_key):
    fails(2, "BAD_KEY", *cosign(witness), "--witness-key", verifier_key)
    fails(2, "BAD_KEY", "verify", "--key", witness.key)
    fails(2, "BAD_URL", *cosign(witness), "--url", "witness")


def test_a_cosignature_does_not_vouch_for_rewritten_history(ledger, witness):
    record(ledger, "honest")
    ok(*cosign(witness))
    with rewriting(ledger) as intruder:
        intruder.edit(intruder.find("RunStarted"), b"honest", b"better")
    fails(3, "FORKED", "verify", "--witness-key", witness.key)

    # Nor can the key's holder move it to the new root.
    old = Checkpoint.parse(list(ledger.log())[-1].data["checkpoint"].encode())
    key = key_of(ledger)
    intruder.drop(old.size)
    intruder.resign(key)
    forget_checkpoints()
    moved = ledger.checkpoint().note + witness.cosign(old.text)
    intruder.append("witnesses", "Witnessed", {"key": witness.key, "checkpoint": moved.decode()})
    intruder.resign(key)
    ok("export", "better", "--out", "part.zip")
    for evidence in ([], ["part.zip"]):
        fails(3, "BAD_COSIGNATURE", "verify", *evidence, "--witness-key", witness.key)


def test_a_release_file_can_require_that_the_deciding_run_is_cosigned(ledger, witness):
    def term(*bundle):
        data = ask("check", "--release", "terms/release.toml", *bundle).data
        return data["status"], data["terms"][0]["message"]

    ok(*cosign(witness))
    identity = ok("show", record(ledger, "first"))["qualification_id"]
    Path("terms").mkdir()
    Path("terms/release.toml").write_text(f'witnesses = ["w.vkey"]\n[[suite]]\nid = "{identity}"')
    Path("terms/w.vkey").write_text(witness.key)
    status, message = term()
    assert (status, "ends after the first 1 events" in message) == ("INSUFFICIENT_EVIDENCE", True)

    ok(*cosign(witness))
    ok("export", "--all", "--with-content", "--out", "all.zip")
    for evidence in ([], ["--bundle", "all.zip"]):
        status, message = term(*evidence)
        assert (status, "cosigned at 2027-01-15" in message) == ("QUALIFIED", True)
    Path("terms/w.vkey").write_text(Witness().key)
    assert term()[0] == "INSUFFICIENT_EVIDENCE"
