"""Named Ed25519 keys, in the text forms of C2SP signed-note and Go's x/mod.

    verifier key   NAME+ID+base64(0x01 + public key)
    signing key    PRIVATE+KEY+NAME+ID+base64(0x01 + seed)

ID is the hex of the first four bytes of SHA-256(NAME + LF + 0x01 + public key).
A witness's key has another type byte in place of 0x01.
"""

from dataclasses import dataclass
from hashlib import sha256
from typing import ClassVar, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from evalledger.domain.errors import InputError
from evalledger.domain.proofs.encoding import format_base64, parse_base64

KEY_SIZE = 32
MAX_KEY_NAME = 150
_ED25519 = b"\1"
SIGNING_KEY_PREFIX = "PRIVATE+KEY+"
# A key that was pasted from a file brings that file's byte order mark and line ending.
_AROUND = "\ufeff\xa0 \t\r\n"


def check_key_name(name: str) -> str:
    if not 0 < len(name) <= MAX_KEY_NAME or "+" in name or " " in name or not name.isprintable():
        raise InputError(
            "BAD_KEY",
            f"a key name or origin has 1 to {MAX_KEY_NAME} characters, with no space and no '+'",
            "Use a name such as example.com/evals.",
        )
    return name


def _split_key(text: str, key_type: bytes, kind: str, form: str) -> tuple[str, str, bytes]:
    try:
        name, key_id, encoded = text.split("+", 2)
        material = parse_base64(encoded)
        if material[:1] != key_type or len(material) != 1 + KEY_SIZE:
            raise ValueError("not Ed25519")
    except ValueError:
        # The text may be a secret, so neither it nor the cause is kept.
        raise InputError("BAD_KEY", f"not an Ed25519 {kind}", f"It looks like {form}.") from None
    return check_key_name(name), key_id, material[1:]


def _check_id(key: "VerifierKey", key_id: str) -> None:
    if key.id.hex() != key_id:
        raise InputError("BAD_KEY", "the key does not match its own ID", "Copy it again, whole.")


@dataclass(frozen=True)
class VerifierKey:
    TYPE: ClassVar[bytes] = _ED25519
    KIND: ClassVar[str] = "verifier key"

    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        name, key_id, public = _split_key(
            text.strip(_AROUND), cls.TYPE, cls.KIND, "NAME+1a2b3c4d+BASE64"
        )
        key = cls(name, public)
        _check_id(key, key_id)
        return key

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + self.TYPE + self.public).digest()[:4]

    def signed(self, message: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.public).verify(signature, message)
        except InvalidSignature:
            return False
        return True

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{format_base64(self.TYPE + self.public)}"


class SigningKey:
    """Has no `str` form, so that it cannot be logged by accident; see `reveal`."""

    def __init__(self, name: str, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        public = self._private.public_key().public_bytes_raw()
        self.verifier = VerifierKey(check_key_name(name), public)

    @classmethod
    def parse(cls, text: str) -> "SigningKey":
        text = text.strip(_AROUND)
        rest = text.removeprefix(SIGNING_KEY_PREFIX) if text.startswith(SIGNING_KEY_PREFIX) else ""
        name, key_id, seed = _split_key(
            rest, _ED25519, "signing key", f"{SIGNING_KEY_PREFIX}NAME+ID+BASE64"
        )
        key = cls(name, seed)
        _check_id(key.verifier, key_id)
        return key

    def sign(self, message: bytes) -> bytes:
        return self._private.sign(message)

    def reveal(self) -> str:
        seed = format_base64(_ED25519 + self._private.private_bytes_raw())
        return f"{SIGNING_KEY_PREFIX}{self.verifier.name}+{self.verifier.id.hex()}+{seed}"
