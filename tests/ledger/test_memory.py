"""A reader who has verified one bundle, and is handed another."""

import json
import os
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from evalledger import Ledger, verify_fork
from evalledger.domain.entries import Entry
from evalledger.domain.forks import find_contradiction
from evalledger.domain.histories import History
from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof
from evalledger.store import histories
from evalledger.store.credentials import generate_key
from support.cli import ask, fails, ok, text
from support.simulator import Forgery, Intruder, key_of
from support.suites import answers, yes_suite

WHOLE, PART = "--all", "latest"


@pytest.fixture(autouse=True)
def team_key(verifier_key):
    Path("team.vkey").write_text(verifier_key)


@contextmanager
def on(machine, *, own_ledger=True):
    with pytest.MonkeyPatch.context() as shell:
        shell.setenv("EVALLEDGER_HOME", f"{machine}-home")
        if own_ledger:
            shell.setenv("EVALLEDGER_LEDGER", machine)
        yield


def clone(machine):
    """Another machine with the ledger as it stands, and with its keys."""
    ok("copy", "--to", machine)
    shutil.copytree("home", f"{machine}-home")


def record(model="m", cases=3):
    with Ledger() as ledger:
        return ledger.run(yes_suite(cases), responses=answers(*["yes"] * cases), model=model)


def export(name, runs=WHOLE, *options):
    ok("export", runs, "--out", f"{name}.zip", *options)


def audit(name, *command):
    with on("auditor", own_ledger=False):
        return ask(*(command or ["verify"]), f"{name}.zip", "--key", "team.vkey")


def outcome(name):
    answer = audit(name)
    if answer.error:
        return answer.status, answer.error["code"]
    return [each["link"] for each in answer.data["seen_before"]]


def proven(path):
    with on("stranger"):
        answer = ask("verify-fork", path, "--key", "team.vkey")
    return answer.status, answer.error["code"]


def two_histories(first=WHOLE, second=WHOLE):
    """`long` has two runs more than the start that they share, and `short` has another one."""
    record()
    clone("rewriter")
    record("dropped"), record("kept")
    export("long", first)
    with on("rewriter"):
        record("kept")
        export("short", second)


@pytest.mark.parametrize("order", [("long", "short"), ("short", "long")])
@pytest.mark.parametrize("short", [WHOLE, PART])
def test_a_rewritten_history_is_proven_to_anyone(order, short):
    two_histories(WHOLE, short)
    assert outcome(order[0]) == []
    caught = audit(order[1])
    assert (caught.status, caught.error["code"]) == (3, "FORKED")
    proof = Path(caught.data["fork_proof"])
    assert str(proof) in caught.error["hint"]
    assert proof.stat().st_size < 4000
    assert proven(proof) == (3, "FORKED")
    assert not Path("stranger-home").exists()
    assert outcome(order[0]) == ["extends"]


def test_every_reader_of_a_bundle_remembers_and_compares():
    two_histories()
    check = "check", "--id", record("kept").qualification_id, "--bundle"
    report = "report", "--all", "--out", "page.html", "--bundle"
    for first, second in ((check, report), (report, check)):
        assert audit("long", *first).status == 0
        assert audit("short", *second).error["code"] == "FORKED"
        shutil.rmtree("auditor-home")


def test_a_run_that_ends_twice_is_a_fork_though_no_hashes_meet(ledger):
    record()
    key, stored = key_of(ledger), Intruder()
    first, end = stored.state(0), stored.state(stored.find("RunConcluded"))
    stream = json.loads(end)["stream"]

    def ending_at(index):
        # They share 16 events, and each shows only the path to its last.
        hashes = {span: bytes(32) for span in merkle.inclusion_spans(index, index + 1)}
        root = merkle.leaf_hash(end)
        for sibling in hashes.values():
            root = merkle.node_hash(sibling, root)
        created = Entry("ledger", 1, "LedgerCreated.v1", first, None)
        history = History(Checkpoint.sign(index + 1, root, key), [created])
        history.tree.learn({**hashes, (index, index + 1): merkle.leaf_hash(end)})
        history.note_end(index, Entry(stream, 9, "RunConcluded.v1", end, None))
        return history

    assert find_contradiction(ending_at(23), ending_at(23)) is None
    found = find_contradiction(ending_at(23), ending_at(18))
    Path("fork.json").write_text(found.proof.model_dump_json())
    assert verify_fork("fork.json").about == f"the end of {stream.replace('/', ' ')}"


def test_a_proof_that_was_changed_proves_nothing(verifier_key):
    two_histories()
    audit("long")
    path = audit("short").data["fork_proof"]
    proof = json.loads(Path(path).read_text())
    one, other = proof["histories"]
    wrong = [*other["hashes"][-1][:2], one["hashes"][0][2]]
    for changed in (
        one,
        other | {"hashes": [*other["hashes"][:-1], wrong]},
        other | {"hashes": other["hashes"][1:]},
        other | {"checkpoint": other["checkpoint"].replace("\n\n", "\nmore\n\n")},
        other | {"ledger_events": []},
        other | {"ledger_events": ["W10="]},
        other | {"conclusions": [[0, other["ledger_events"][0][:-8]]]},
    ):
        Path("changed.json").write_text(json.dumps(proof | {"histories": [one, changed]}))
        assert proven("changed.json") == (2, "NOT_A_PROOF")
    assert proven("team.vkey") == (2, "NOT_A_PROOF")

    Path("saved.json").write_text(Path(path).read_text(), "utf-16", newline="\r\n")
    assert verify_fork("saved.json").signers == [verifier_key] * 2
    with on("stranger"):
        fails(4, "SIGNER_UNKNOWN", "verify-fork", path)
        other_key = generate_key(verifier_key.partition("+")[0]).verifier
        fails(2, "NOT_A_PROOF", "verify-fork", path, "--key", other_key)


def test_an_older_bundle_is_no_tampering_and_says_what_was_checked():
    record("a")
    export("old", PART)
    for model in "bcd":
        record(model, cases=4)
    export("new", PART)
    export("whole")

    assert (outcome("new"), outcome("old")) == ([], ["unlinked"])
    with on("auditor"):
        assert "was not checked against" in text("verify", "old.zip", "--key", "team.vkey").stdout
    assert not audit("old").data["rollback_checked"]
    assert audit("whole").data["rollback_checked"]
    assert (outcome("old"), outcome("new")) == (["older"], ["extends"])


def test_a_consistency_proof_links_partial_bundles():
    record("a")
    export("old", PART)
    ok("checkpoint", "--out", "kept")
    for model in "bcd":
        record(model, cases=4)
    export("new", PART, "--checkpoint", "kept")
    assert (outcome("old"), outcome("new"), outcome("old")) == ([], ["extends"], ["older"])


def test_unlinked_bundles_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(histories, "_MOST_KEPT", 2)
    for model in "abcde":
        record("unseen", cases=7), record(model, cases=4)
        export(model, PART)
        audit(model)
    assert len(outcome("e")) == 2


def test_nothing_is_remembered_from_an_unknown_signer_or_a_wrong_bundle(ledger):
    two_histories()
    with on("auditor"):
        fails(4, "SIGNER_UNKNOWN", "verify", "short.zip")
    key, intruder = key_of(ledger), Intruder("rewriter")
    intruder.edit(intruder.find("RunConcluded"), b'"QUALIFIED"', b'"NOT_QUALIFIED"')
    intruder.resign(key)
    with on("rewriter"):
        Path("rewriter-home/checkpoints.sqlite").unlink()
        text("export", "--all", "--out", "short.zip")
    assert outcome("short") == (3, "REPLAY_DIFFERS")
    assert not Path("auditor-home").exists()


def test_a_lookalike_cannot_turn_a_reader_against_the_real_ledger(verifier_key):
    record()
    export("real")
    with on("lookalike"):
        key = ok("init", "--origin", verifier_key.partition("+")[0])["verifier_key"]
        ok("key", "add", verifier_key)
        ok("key", "retire", verifier_key)
        export("lookalike")
    with on("auditor"):
        ok("verify", "lookalike.zip", "--key", key)
    assert outcome("real") == []


def test_a_home_that_cannot_be_written_only_warns(caplog):
    export("whole")
    Path("auditor-home").write_text("A file.")
    assert outcome("whole") == []
    assert "will go unnoticed" in caplog.text


def test_a_damaged_memory_accuses_nobody():
    record(cases=1)
    export("old")
    record("many", cases=150)
    export("new")
    audit("new")
    with closing(sqlite3.connect("auditor-home/checkpoints.sqlite")) as database, database:
        database.execute("UPDATE histories SET leaves = randomblob(length(leaves))")
    assert outcome("old") == (4, "HOME_UNUSABLE")


def hide_the_retirement(name, key):
    """What a thief makes of a partial bundle from after a rotation, with only the old key."""
    forgery, tree = Forgery(f"{name}.zip"), merkle.Frontier()
    leaves = Intruder().sql("SELECT hash FROM stored_events ORDER BY notification_id")
    levels = {0: [leaf for (leaf,) in leaves]}
    levels |= {level: hashes for level, _, hashes in tree.extend(levels[0])}
    real = Checkpoint.parse(forgery.members["checkpoint"])
    signed = Checkpoint.sign(real.size, real.root, key)
    forgery.members = {
        n: data.replace(real.note, signed.note) for n, data in forgery.members.items()
    }
    forgery.members["events/ledger.jsonl"] = Intruder().state(0) + b"\n"
    path = merkle.prove_inclusion(0, real.size, lambda level, at: levels[level][at])
    forgery.members["proofs/ledger.tlog-proof"] = InclusionProof(0, path, signed).format()
    forgery.resign(key)
    forgery.save("hiding.zip")


@pytest.mark.parametrize("runs", [WHOLE, PART])
def test_a_retired_key_cannot_hide_its_retirement(ledger, runs):
    stolen = key_of(ledger)
    record()
    ok("key", "rotate")
    export("after", runs)
    export("part", PART)
    hide_the_retirement("part", stolen)

    fails(3, "RETIRED_KEY", "verify", "hiding.zip")
    assert outcome("hiding") == []
    assert outcome("after") == ["extends"]
    assert outcome("hiding") == (3, "RETIRED_KEY")


@pytest.mark.parametrize("launders", [False, True])
def test_a_thiefs_own_history_does_not_pass(launders):
    record()
    clone("thief")
    for model in "abc":
        record(model, cases=5)
    ok("key", "rotate")
    record("last")
    export("after", PART)
    with on("thief"):
        if launders:
            ok("key", "rotate")
        record("stolen")
        export("stolen", PART)

    fails(3, "FORKED", "verify", "stolen.zip")
    audit("after")
    assert outcome("stolen") in [(4, "RETIRED_KEY"), (3, "FORKED")]


def test_a_bundle_from_before_the_retirement_is_not_tampering():
    record("a")
    export("before", PART)
    for model in "bcd":
        record(model, cases=4)
    ok("key", "rotate")
    assert {each["link"] for each in ok("verify", "before.zip")["seen_before"]} == {"older"}
    record("e")
    export("part", PART)
    export("whole")

    ok("verify", "before.zip")
    audit("part")
    assert outcome("before") == (4, "RETIRED_KEY")
    audit("whole")
    assert outcome("before") == ["older"]

    shutil.rmtree("auditor-home")
    audit("before"), audit("part")
    assert audit("before").status == 0


def restore(machine):
    shutil.rmtree(".evalledger")
    shutil.copytree(machine, ".evalledger")


@pytest.mark.parametrize("runs", [WHOLE, PART])
def test_an_honest_recovery_raises_no_alarm(ledger, runs):
    record()
    ledger.close()
    clone("backup")
    record("lost"), record("lost too")
    export("lost")
    audit("lost")
    restore("backup")
    ok("recover", "--reason", "The disk failed")
    record("next")
    export("recovered", runs)

    assert outcome("recovered") == ["recovered"]
    assert set(outcome("recovered")) == {"extends", "recovered"}
    assert set(outcome("lost")) == {"extends", "given up"}
    ok("verify", "lost.zip")
    ok("verify", "recovered.zip")


def test_a_loss_that_is_recorded_in_part_can_be_recorded_in_full(ledger):
    record()
    ledger.close()
    clone("backup")
    record("lost")
    clone("ci")
    with on("ci"):
        record("lost too")
        export("lost")
    audit("lost")
    restore("backup")
    ok("recover", "--reason", "The disk failed")
    export("recovered")

    error = audit("recovered").error
    (file,) = Path("auditor-home/forks").iterdir()
    assert (error["code"], os.fspath(file) in error["hint"]) == ("LOSS_NOT_RECORDED", True)
    ok("recover", "--checkpoint", file, "--reason", "The auditor saw more")
    export("recovered")
    assert outcome("recovered") == ["recovered"]


def test_a_recovery_does_not_bring_back_a_retired_key(ledger):
    record()
    ledger.close()
    clone("backup")
    ok("key", "rotate")
    export("lost")
    audit("lost")
    restore("backup")
    ok("recover", "--reason", "The disk failed")
    new_key = ok("key", "rotate")["keys"][-1]["verifier_key"]
    export("recovered")

    ok("verify", "recovered.zip")
    assert outcome("recovered") == (4, "RETIRED_KEY")
    Path("team.vkey").write_text(new_key)
    assert outcome("recovered") == ["recovered"]
