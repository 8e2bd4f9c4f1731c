"""Checkpoints, proofs and keys, as git and editors leave them."""

from pathlib import Path

import pytest

from evalledger.domain.errors import EvidenceError
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof, as_issued
from evalledger.domain.proofs.keys import SigningKey, VerifierKey
from support.cli import fails, ok

KEY = SigningKey("example.com/evals", bytes(32))
PROOF = InclusionProof(1, [bytes(32)], Checkpoint.sign(2, bytes(32), KEY))
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "trailing blanks": lambda text: text.replace("\n", " \n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "newline lost": lambda text: text.rstrip("\n").encode(),
    "newline added": lambda text: f"{text}\n".encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_kept_checkpoint_and_key_hold_however_they_were_saved(ledger, save):
    note = ledger.checkpoint().note.decode()
    key = ok("export", "--all", "--out", "all.zip")["verifier_key"]
    Path("kept").write_bytes(save(note))
    Path("team.vkey").write_bytes(save(f"{key}\n"))
    for bundle in ([], ["all.zip"]):
        assert ok("verify", *bundle, "--checkpoint", "kept", "--key", "team.vkey")[
            "rollback_checked"
        ]

    Path("kept").write_bytes(save(note.replace("\n1\n", "\n1\nunsigned\n")))
    fails(3, "BAD_CHECKPOINT", "verify", "--checkpoint", "kept")


def test_an_empty_file_is_bad_input_and_not_wrong_evidence(ledger):
    Path("kept").write_text("\n")
    fails(2, "EMPTY_FILE", "verify", "--checkpoint", "kept")


def test_the_parsers_themselves_take_only_exact_bytes():
    edited = PROOF.format().replace(b"\n", b"\r\n")
    assert InclusionProof.parse(as_issued(edited.decode())) == PROOF
    with pytest.raises(EvidenceError):
        InclusionProof.parse(edited)
    with pytest.raises(EvidenceError):
        Checkpoint.parse(PROOF.checkpoint.note.replace(b"\n", b"\r\n"))


def test_a_proof_may_have_one_extra_line():
    def with_lines(lines):
        return InclusionProof.parse(PROOF.format().replace(b"index", lines + b"index"))

    assert with_lines(b"extra aGk=\n") == with_lines(b"extra \n") == PROOF
    for bad in (b"extra *\n", b"extra aGk=\nextra aGk=\n", b"other aGk=\n"):
        with pytest.raises(EvidenceError, match="malformed proof"):
            with_lines(bad)


def test_a_key_may_be_pasted_with_its_byte_order_mark():
    assert VerifierKey.parse(f"\ufeff{KEY.verifier}\r\n") == KEY.verifier
    assert SigningKey.parse(f"\ufeff{KEY.reveal()}\r\n").verifier == KEY.verifier
