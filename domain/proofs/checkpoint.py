"""C2SP checkpoints and the tlog-proof that carries one.

A checkpoint is a signed note: the origin, the tree size and the base64 root on a line each, an
empty line, then lines of `— NAME base64(key ID + signature)`. The signatures cover the text above
the empty line, with its final LF.

A tlog-proof is its header, perhaps `extra BASE64`, then `index N`, one base64 hash a line, an empty
line and a checkpoint. Nothing authenticates the extra data, so it is not kept.

The parsers take exact bytes. Text from a person's file goes through `as_issued` first.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evalledger.domain.errors import EvidenceError
from evalledger.domain.proofs.encoding import format_base64, parse_base64, parse_decimal
from evalledger.domain.proofs.keys import SigningKey, VerifierKey
from evalledger.domain.proofs.merkle import HASH_SIZE

MAX_NOTE_BYTES = 65_536
_MAX_SIGNATURES = 100
_PROOF_HEADER = "c2sp.org/tlog-proof@v1"
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")


def as_issued(text: str) -> bytes:
    """A checkpoint or a proof, less what git and editors do to the ends of lines and of files.

    No line that a ledger issues ends in a blank. The signature is checked on what this returns.
    """
    lines = text.strip().split("\n" if "\n" in text else "\r")
    return "".join(line.rstrip(" \t\r") + "\n" for line in lines).encode()


@dataclass(frozen=True)
class Checkpoint:
    """A parsed checkpoint. Nothing in it is verified until `signer` has returned."""

    origin: str
    size: int
    root: bytes
    note: bytes
    text: bytes
    signatures: tuple[tuple[str, bytes], ...]

    @classmethod
    def sign(cls, size: int, root: bytes, key: SigningKey) -> "Checkpoint":
        origin = key.verifier.name
        text = f"{origin}\n{size}\n{format_base64(root)}\n".encode()
        blob = key.verifier.id + key.sign(text)
        note = text + f"\n— {origin} {format_base64(blob)}\n".encode()
        return cls(origin, size, root, note, text, ((origin, blob),))

    @classmethod
    def parse(cls, note: bytes) -> "Checkpoint":
        try:
            if len(note) > MAX_NOTE_BYTES:
                raise ValueError("it is too long")
            text, _, block = note.decode().rpartition("\n\n")
            lines = text.split("\n")
            if len(lines) < 3 or not all(lines) or _CONTROL.search(text + block):
                raise ValueError("expected an origin, a size, a root and a signature")
            signature_lines = block.split("\n")
            if signature_lines.pop() or not 0 < len(signature_lines) <= _MAX_SIGNATURES:
                raise ValueError("its signature lines are incomplete")
            signatures = tuple(map(_parse_signature, signature_lines))
            size, root = parse_decimal(lines[1]), _parse_hash(lines[2])
        except ValueError as error:
            raise EvidenceError("BAD_CHECKPOINT", f"malformed checkpoint: {error}") from error
        return cls(lines[0], size, root, note, f"{text}\n".encode(), signatures)

    def signer(self, keys: Iterable[VerifierKey]) -> VerifierKey:
        """The first of `keys` that signed. Raises if none did, or if a line naming one is bad."""
        known = {(key.name, key.id): key for key in keys if key.name == self.origin}
        signers = []
        for name, blob in self.signatures:
            if key := known.get((name, blob[:4])):
                if not key.signed(self.text, blob[4:]):
                    raise EvidenceError(
                        "BAD_SIGNATURE", f"the checkpoint's signature by {key.id.hex()} is wrong"
                    )
                signers.append(key)
        if not signers:
            raise EvidenceError(
                "BAD_SIGNATURE", f"no key that may sign for {self.origin} signed the checkpoint"
            )
        return signers[0]


def _parse_signature(line: str) -> tuple[str, bytes]:
    fields = line.split(" ")
    if len(fields) != 3 or fields[0] != "—" or not fields[1]:
        raise ValueError("a signature line is malformed")
    return fields[1], parse_base64(fields[2])


def _parse_hash(text: str) -> bytes:
    if len(value := parse_base64(text)) != HASH_SIZE:
        raise ValueError(f"a hash has {len(value)} bytes")
    return value


def format_hashes(hashes: Sequence[bytes]) -> bytes:
    return "".join(f"{format_base64(value)}\n" for value in hashes).encode()


def parse_hashes(data: bytes) -> list[bytes]:
    try:
        return [_parse_hash(line) for line in data.decode().split("\n")[:-1]]
    except ValueError as error:
        raise EvidenceError("BAD_PROOF", f"malformed proof: {error}") from error


@dataclass(frozen=True)
class InclusionProof:
    index: int
    hashes: Sequence[bytes]
    checkpoint: Checkpoint

    def format(self) -> bytes:
        head = f"{_PROOF_HEADER}\nindex {self.index}\n".encode()
        return head + format_hashes(self.hashes) + b"\n" + self.checkpoint.note

    @classmethod
    def parse(cls, data: bytes) -> "InclusionProof":
        head, _, note = data.partition(b"\n\n")
        try:
            header, index, hashes = (head + b"\n").split(b"\n", 2)
            if index.startswith(b"extra "):
                parse_base64(index.removeprefix(b"extra ").decode())
                index, _, hashes = hashes.partition(b"\n")
            if header != _PROOF_HEADER.encode() or not index.startswith(b"index "):
                raise ValueError("it does not start like a tlog-proof")
            number = parse_decimal(index.removeprefix(b"index ").decode())
        except ValueError as error:
            raise EvidenceError("BAD_PROOF", f"malformed proof: {error}") from error
        return cls(number, parse_hashes(hashes), Checkpoint.parse(note))
