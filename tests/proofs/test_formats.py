import base64
import json

import pytest

from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.proofs import dsse
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof
from evalledger.domain.proofs.keys import SigningKey, VerifierKey

KEY = SigningKey("example.com/log", bytes(range(32)))
OTHER = SigningKey("example.com/log", bytes(32))
SIGNED = Checkpoint.sign(12, bytes(32), KEY)


def line_of(key, size=12):
    return Checkpoint.sign(size, bytes(32), key).note.split(b"\n\n")[1]


def test_keys_and_notes_survive_their_text_forms():
    assert VerifierKey.parse(f" {KEY.verifier}\r\n") == KEY.verifier
    assert SigningKey.parse(KEY.reveal()).verifier == KEY.verifier
    assert Checkpoint.parse(SIGNED.note) == SIGNED
    proof = InclusionProof(3, [bytes(32), b"\1" * 32], SIGNED)
    assert InclusionProof.parse(proof.format()) == proof


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a+b",
        str(KEY.verifier)[:-4],
        str(KEY.verifier).replace("example", "sample"),
        KEY.reveal(),
    ],
)
def test_a_bad_verifier_key_is_refused_and_not_repeated(text):
    with pytest.raises(InputError) as raised:
        VerifierKey.parse(text)
    assert KEY.reveal()[-20:] not in f"{raised.value} {raised.value.hint}"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"\n12\n", b"\n012\n"),
        (b"\n12\n", b"\n1_2\n"),
        (b"\n12\n", "\n\u0661\u0662\n".encode()),
        (b"\n12\n", b"\n12\r\n"),
        (b"A=\n\n", b"B=\n\n"),
        (b"AAAA", b""),
        (b"\n\n", b"\n"),
        ("—".encode(), b"-"),
        (b"example", b"\xff"),
    ],
)
def test_a_checkpoint_has_one_spelling(old, new):
    with pytest.raises(EvidenceError, match="malformed"):
        Checkpoint.parse(SIGNED.note.replace(old, new, 1))


def test_unknown_signatures_are_ignored_and_bad_known_ones_are_not():
    assert (
        Checkpoint.parse(SIGNED.note + line_of(OTHER) * 16).signer([KEY.verifier]) == KEY.verifier
    )
    with pytest.raises(EvidenceError, match="is wrong"):
        Checkpoint.parse(SIGNED.note + line_of(KEY, size=13)).signer([KEY.verifier])
    with pytest.raises(EvidenceError, match="no key"):
        SIGNED.signer([OTHER.verifier])


@pytest.mark.filterwarnings("error")
def test_an_envelope_in_standard_base64_is_read_without_a_warning():
    envelope = dsse.sign_statement({"a": "00"}, "urn:x", "?>?>?>~~~", KEY)
    assert {"+", "/"} & set(json.loads(envelope)["payload"])
    assert dsse.Statement.parse(envelope).signer([KEY.verifier]) == KEY.verifier


def test_an_envelope_may_use_url_safe_base64_and_unknown_fields():
    envelope = json.loads(dsse.sign_statement({"a": "00"}, "urn:x", "?>?>?>~~~", KEY))
    assert "/" in envelope["payload"] or "+" in envelope["payload"]
    envelope["payload"] = base64.urlsafe_b64encode(base64.b64decode(envelope["payload"])).decode()
    envelope["signatures"][0]["keyid"] = "only a hint"
    statement = dsse.Statement.parse(json.dumps({**envelope, "more": 1}).encode())
    assert statement.signer([OTHER.verifier, KEY.verifier]) == KEY.verifier
    with pytest.raises(EvidenceError):
        statement.signer([OTHER.verifier])
