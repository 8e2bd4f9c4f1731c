import shutil
import zipfile
from pathlib import Path

import pytest

from evalledger import verify_bundle
from evalledger.store.credentials import generate_key
from support import migration
from support.cli import ask, fails, ok
from support.simulator import Forgery, Intruder, key_of, rewriting, stored_bytes
from support.suites import answers, yes_suite

INPUT, OUTPUT, FAILING = b"The private summary of", b"Replace `fetchAll`", b"Drop the whole cache"
CHECK = ("check", "migration-v1", "--model", "pager-1")


@pytest.fixture
def attempts(ledger, tmp_path):
    """A failure, then a pass at the same identity, then a run of another model."""
    failing = migration.responses(node=migration.WRONG)
    return [
        ok(*migration.run_arguments(tmp_path, failing), "--label", "failed", status=1)["run_id"],
        ok(*migration.run_arguments(tmp_path), "--label", "passed")["run_id"],
        ok(*migration.run_arguments(tmp_path, model="pager-2"))["run_id"],
    ]


def test_a_bundle_verifies_with_the_key_alone_and_writes_only_to_its_home(
    attempts, verifier_key, move_to, tmp_path
):
    ok("export", "passed", "--out", "bundle.zip", "--with-content")
    shutil.rmtree(".evalledger")
    move_to("auditor")
    before = set(tmp_path.rglob("*"))

    result = ok("verify", "bundle.zip", "--key", verifier_key, "--require", "rederived")

    assert [(run["run_id"], run["verdict"]) for run in result["runs"]] == [
        (attempts[0], "NOT_QUALIFIED"),
        (attempts[1], "QUALIFIED"),
    ]
    assert result["runs"][1]["evidence"] == {"rederived": 7, "recomputed": 0, "reported": 0}
    assert (result["complete"], result["rollback_checked"], result["problems"]) == (
        False,
        False,
        [],
    )
    assert {each.name for each in set(tmp_path.rglob("*")) - before} == {
        "auditor",
        "checkpoints.sqlite",
    }
    unknown = ask("verify", "bundle.zip")
    assert (unknown.status, unknown.data["problems"]) == (4, [])
    assert "intact, signer unknown" in unknown.error["message"]


def test_events_are_exported_as_they_are_stored(attempts):
    ok("export", "--all", "--out", "bundle.zip")
    members = Forgery("bundle.zip").members
    lines = b"".join(data for name, data in members.items() if name.startswith("events/"))
    stored = [state for (state,) in Intruder().sql("SELECT state FROM stored_events")]
    assert sorted(lines.split(b"\n")[:-1]) == sorted(stored)


@pytest.mark.parametrize(
    ("flags", "shown", "rederived"),
    [
        ([], [], 0),
        (["--with-failures"], [FAILING], 0),
        (["--with-notes"], [b"Flaky proxy"], 0),
        (["--with-content"], [INPUT, OUTPUT, FAILING, b"Flaky proxy"], 7),
        (["--case", "act/node"], [INPUT, OUTPUT, FAILING], 1),
        (["--case", "act/python", "--with-content"], [INPUT, OUTPUT], 1),
        (["--case", "act/python", "--with-failures"], [], 0),
    ],
)
def test_a_bundle_discloses_only_what_was_asked_for(attempts, flags, shown, rederived):
    ok("void", "failed", "--reason", "Flaky proxy")
    exported = ok("export", "failed", "--out", "bundle.zip", *flags)

    held = stored_bytes("bundle.zip")
    assert [text for text in (INPUT, OUTPUT, FAILING, b"Flaky proxy") if text in held] == shown
    assert (INPUT + b" act/generic" in held) == (rederived == 7)
    assert ("outputs" in exported["discloses"]) == (OUTPUT in shown)
    run = ok("verify", "bundle.zip")["runs"][0]
    assert (run["verdict"], run["evidence"]["rederived"]) == ("NOT_QUALIFIED", rederived)
    assert run["unchecked"] == ({"output withheld": 7 - rederived} if rederived < 7 else {})


def test_a_disclosed_case_brings_its_base_case(ledger):
    datasets, responses = migration.role_datasets(), migration.responses()
    ledger.run("migration-v2", datasets=datasets, responses=responses, model="m")
    ledger.export("bundle.zip", ["latest"], cases=["recorded/unsafe"])
    assert verify_bundle("bundle.zip").runs[0].evidence["rederived"] == 1
    fails(2, "UNKNOWN_CASE", "export", "latest", "--out", "typo.zip", "--case", "rollback")
    assert not Path("typo.zip").exists()


def test_every_changed_or_removed_member_is_caught(attempts):
    ok("export", "--all", "--out", "bundle.zip", "--with-content")
    for name, data in Forgery("bundle.zip").members.items():
        forgery = Forgery("bundle.zip")
        middle = len(data) // 2
        forgery.members[name] = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
        assert ask("verify", forgery.save()).status == 3, name
        del forgery.members[name]
        assert ask("verify", forgery.save()).status == 3, name


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "code"),
    [("notes.txt", "MEMBER_ADDED"), ("../up", "MEMBER_ADDED"), ("checkpoint", "MEMBER_REPEATED")],
)
def test_an_added_or_repeated_member_is_caught(attempts, name, code):
    ok("export", "passed", "--out", "bundle.zip")
    with zipfile.ZipFile("bundle.zip", "a") as archive:
        archive.writestr(name, archive.read("checkpoint"))
    fails(3, code, "verify", "bundle.zip")


def test_a_cut_bundle_is_wrong_evidence_and_a_foreign_file_is_bad_input(attempts):
    ok("export", "passed", "--out", "bundle.zip")
    Path("cut.zip").write_bytes(Path("bundle.zip").read_bytes()[:-200])
    fails(3, "BAD_BUNDLE", "verify", "cut.zip")
    fails(2, "NOT_A_BUNDLE", "verify", "pager.json")
    fails(2, "UNREADABLE_FILE", "verify", "absent.zip")


def test_a_bundle_signed_again_by_another_key_is_never_a_success(
    ledger, attempts, verifier_key, move_to
):
    forger = generate_key(ledger.keys.show().origin)
    ok("export", "passed", "--out", "bundle.zip")
    (forgery := Forgery("bundle.zip")).resign(forger)
    fails(3, "BAD_SIGNATURE", "verify", forgery.save(), "--key", verifier_key)

    move_to("forger")
    with pytest.MonkeyPatch.context() as forgers_shell:
        forgers_shell.setenv("EVALLEDGER_SIGNING_KEY", forger.reveal())
        forgers_shell.setenv("EVALLEDGER_LEDGER", "lookalike")
        ok("init")
        ok(*migration.run_arguments(Path()))
        ok("export", "latest", "--out", "remade.zip")
    move_to("auditor")
    fails(3, "WRONG_SIGNER", "verify", "remade.zip", "--key", verifier_key)
    fails(4, "SIGNER_UNKNOWN", "verify", "remade.zip")
    fails(4, "SIGNER_UNKNOWN", *CHECK, "--bundle", "remade.zip")


def swap_two_events(forgery):
    name = forgery.name("events/run/")
    lines = forgery.members[name].split(b"\n")
    lines[2], lines[3] = lines[3], lines[2]
    forgery.members[name] = b"\n".join(lines)


def cut_off_the_conclusion(forgery):
    name = forgery.name("events/run/")
    forgery.members[name] = b"".join(forgery.members[name].splitlines(keepends=True)[:-1])


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda f: f.replace("events/run/", b'"passed":false', b'"passed":true'), "BROKEN_CHAIN"),
        (lambda f: f.replace("events/run/", b"NOT_QUALIFIED", b"QUALIFIED"), "NOT_INCLUDED"),
        (lambda f: f.replace("content/run/", b"whole cache", b"old method"), "CONTENT_CHANGED"),
        (lambda f: f.replace("order", b'"ledger",1', b'"ledger",2'), "BAD_BUNDLE"),
        (lambda f: f.members.update({"run.sh": b"echo"}), "MEMBER_ADDED"),
        (lambda f: f.statement.predicate.pop("format"), "BAD_BUNDLE"),
        (swap_two_events, "BROKEN_CHAIN"),
        (cut_off_the_conclusion, "NOT_INCLUDED"),
    ],
)
def test_the_key_holder_cannot_change_a_bundle_under_its_checkpoint(ledger, attempts, change, code):
    ok("export", "--all", "--out", "bundle.zip", "--with-content")
    change(forgery := Forgery("bundle.zip"))
    forgery.resign(key_of(ledger))
    fails(3, code, "verify", forgery.save())


def test_only_a_complete_bundle_rules_out_a_hidden_attempt(ledger, attempts):
    ok("export", "passed", "--out", "part.zip")
    ok("export", "--all", "--out", "all.zip")
    for bundle, complete in (("part.zip", False), ("all.zip", True)):
        gate = ok(*CHECK, "--bundle", bundle, status=1)
        assert (gate["status"], gate["complete"]) == ("NOT_QUALIFIED", complete)
        forgery = Forgery(bundle)
        forgery.remove_stream(f"run/{attempts[0]}")
        forgery.resign(key_of(ledger))
        forgery.save(f"hiding-{bundle}")

    assert ok(*CHECK, "--bundle", "hiding-part.zip")["complete"] is False
    fails(3, "INCOMPLETE_BUNDLE", "verify", "hiding-all.zip")
    assert ask(*CHECK, "--bundle", "hiding-all.zip").data["status"] == "CORRUPTED"


def test_reviews_voids_revocations_and_sign_offs_travel(attempts, verifier_key, move_to):
    ok("review", "passed", "--case", "act/node", "--label", "supported")
    ok("void", "failed", "--reason", "Flaky proxy")
    signed = ok("sign-off", "passed", "--signer", "release@example.com")
    ok("revoke", "pager@1.0.0", "--reason", "Leaked")
    ok("export", "passed", "--out", "bundle.zip")
    move_to("auditor")

    failed, passed = ok("verify", "bundle.zip", "--key", verifier_key)["runs"]
    assert failed["voided"]["reason"] is None
    assert passed["sign_offs"] == [signed]
    assert signed["key"].startswith("release@example.com+")
    assert b"Reviewed.v1" in stored_bytes("bundle.zip")
    gate = ok(*CHECK, "--bundle", "bundle.zip", "--key", verifier_key, status=1)
    assert gate["status"] == "REVOKED"


def test_the_ledgers_key_cannot_forge_a_sign_off(ledger, attempts):
    date = ok("sign-off", "passed", "--signer", "release@example.com")["date"].encode()
    with rewriting(ledger) as intruder:
        intruder.edit(intruder.find("SignedOff"), b'"date":"' + date, b'"date":"2020' + date[4:])
    fails(3, "BAD_SIGNATURE", "replay", "passed")


def test_a_later_bundle_is_checked_against_a_kept_checkpoint(ledger, attempts, tmp_path):
    ok("export", "passed", "--out", "earlier.zip")
    ok(*migration.run_arguments(tmp_path))
    for _ in range(3):
        ledger.run(yes_suite(), responses=answers("yes", "yes", "yes"), model="other")
        ok("checkpoint", "--out", "kept")
    ledger.run(yes_suite(9), responses=answers(*["yes"] * 9), model="other")
    ok(*migration.run_arguments(tmp_path))
    ok("export", "passed", "--out", "bare.zip")
    ok("export", "passed", "--out", "proven.zip", "--checkpoint", "kept")
    ok("export", "--all", "--out", "all.zip")

    fails(4, "NO_CONSISTENCY_PROOF", "verify", "bare.zip", "--checkpoint", "kept")
    assert ok("verify", "proven.zip", "--checkpoint", "kept")["rollback_checked"]
    assert ok("verify", "all.zip", "--checkpoint", "kept")["rollback_checked"]
    fails(3, "ROLLED_BACK", "verify", "earlier.zip", "--checkpoint", "kept")

    with rewriting(ledger) as intruder:
        intruder.edit(intruder.find("RunStarted"), b'"label":"failed"', b'"label":"other"')
    ok("export", "--all", "--out", "rewritten.zip")
    ok("verify", "rewritten.zip")
    fails(3, "FORKED", "verify", "rewritten.zip", "--checkpoint", "kept")
    ok("export", "passed", "--out", "rewritten.zip")
    forgery, honest = Forgery("rewritten.zip"), Forgery("proven.zip")
    forgery.members[honest.name("consistency/")] = honest.members[honest.name("consistency/")]
    forgery.resign(key_of(ledger))
    fails(3, "FORKED", "verify", forgery.save(), "--checkpoint", "kept")


def test_a_newer_format_is_refused_clearly(ledger, attempts):
    ok("export", "passed", "--out", "bundle.zip")
    forgery = Forgery("bundle.zip")
    forgery.statement.predicate["format"] = 99
    forgery.resign(key_of(ledger))
    assert "Upgrade" in fails(4, "NEWER_FORMAT", "verify", forgery.save())["hint"]
    Intruder().sql("UPDATE ledger_head SET format = 99")
    assert "has format 99" in fails(4, "NEWER_FORMAT", "runs")["message"]


def test_cases_alone_are_not_bound_to_the_datasets_digest(attempts):
    cases = [word for each in migration.responses() for word in ("--case", each["case"])]
    ok("export", "passed", "--out", "bundle.zip", *cases)
    run = ok("verify", "bundle.zip")["runs"][1]
    assert (run["evidence"]["rederived"], run["level"]) == (7, "recomputed")
    assert (
        "digest"
        in fails(4, "LEVEL_NOT_REACHED", "verify", "bundle.zip", "--require", "rederived")[
            "message"
        ]
    )


@pytest.mark.parametrize(
    ("kind", "advice"), [("equals", "--with-content"), ("external", "harness")]
)
def test_a_level_that_is_not_reached_comes_with_advice_that_fits(ledger, kind, advice):
    check = {"name": "correct", "kind": kind} | (
        {"expected": "yes"} if kind == "equals" else {"version": "1"}
    )
    response = {"case": 1, "output": "yes", "checks": {"correct": True}}
    ledger.run(yes_suite(1, check=[check]), responses=[response], model="m")
    ledger.export("b.zip")
    hint = fails(4, "LEVEL_NOT_REACHED", "verify", "b.zip", "--require", "rederived")["hint"]
    assert [each for each in ("--with-content", "harness") if each in hint] == [advice]
