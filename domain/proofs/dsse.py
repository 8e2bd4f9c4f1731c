"""An in-toto Statement (attestation 1.2) in a DSSE envelope (1.0.2).

Both specifications require unknown fields to be ignored, and DSSE's `keyid` is only a hint.
"""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from evalledger.domain.errors import EvidenceError
from evalledger.domain.proofs.encoding import format_base64
from evalledger.domain.proofs.keys import SigningKey, VerifierKey

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_MAX_SIGNATURES = 16


def _signed_bytes(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def _decode(text: str) -> bytes:
    """Either alphabet, as DSSE allows; `altchars` means only one. Non-text raises TypeError."""
    return base64.b64decode(str.replace(text, "-", "+").replace("_", "/"), validate=True)


def sign_statement(
    subjects: Mapping[str, str], predicate_type: str, predicate: Any, key: SigningKey
) -> bytes:
    """`subjects` maps each name to its SHA-256 in hex."""
    payload = orjson.dumps(
        {
            "_type": STATEMENT_TYPE,
            "subject": [{"name": name, "digest": {"sha256": h}} for name, h in subjects.items()],
            "predicateType": predicate_type,
            "predicate": predicate,
        }
    )
    signature = format_base64(key.sign(_signed_bytes(payload)))
    envelope = {
        "payloadType": PAYLOAD_TYPE,
        "payload": format_base64(payload),
        "signatures": [{"keyid": key.verifier.id.hex(), "sig": signature}],
    }
    return orjson.dumps(envelope, option=orjson.OPT_APPEND_NEWLINE)


@dataclass(frozen=True)
class Statement:
    """A parsed envelope. Nothing in it is verified until `signer` has returned."""

    subjects: dict[str, str]
    predicate_type: str
    predicate: Any
    payload: bytes
    signatures: list[bytes]

    @classmethod
    def parse(cls, data: bytes) -> "Statement":
        try:
            envelope = orjson.loads(data)
            payload = _decode(envelope["payload"])
            statement = orjson.loads(payload)
            if (envelope["payloadType"], statement["_type"]) != (PAYLOAD_TYPE, STATEMENT_TYPE):
                raise ValueError("it holds no in-toto statement")
            subjects = {each["name"]: each["digest"]["sha256"] for each in statement["subject"]}
            if len(subjects) != len(statement["subject"]):
                raise ValueError("a subject is listed twice")
            if not all(isinstance(name, str) for name in subjects):
                raise ValueError("a subject has no name")
            signatures = [_decode(each["sig"]) for each in envelope["signatures"][:_MAX_SIGNATURES]]
            kind, predicate = str(statement["predicateType"]), statement["predicate"]
        except (ValueError, KeyError, TypeError) as error:
            raise EvidenceError("BAD_STATEMENT", f"malformed DSSE envelope: {error}") from error
        return cls(subjects, kind, predicate, payload, signatures)

    def signer(self, keys: Iterable[VerifierKey]) -> VerifierKey:
        message = _signed_bytes(self.payload)
        for key in keys:
            if any(key.signed(message, signature) for signature in self.signatures):
                return key
        raise EvidenceError("BAD_SIGNATURE", "no active key of the ledger signed the statement")
