"""What one user brings to a ledger: a key to sign with, keys to believe, and a memory."""

import secrets
from dataclasses import dataclass

from evalledger.domain.authority import Authority, Trust
from evalledger.domain.errors import UnavailableError
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.keys import KEY_SIZE, SigningKey, VerifierKey
from evalledger.store.home import Home


@dataclass(frozen=True)
class Credentials:
    """`required_keys`, when given, replace every other source of trust."""

    home: Home
    signing_key: SigningKey | None = None
    trusted_keys: tuple[VerifierKey, ...] = ()
    required_keys: tuple[VerifierKey, ...] = ()
    kept_checkpoint: Checkpoint | None = None

    def trust(self) -> Trust:
        if self.required_keys:
            return Trust(frozenset(self.required_keys), exclusive=True)
        own = [self.signing_key.verifier] if self.signing_key else []
        return Trust(frozenset([*own, *self.trusted_keys, *self.home.trusted_keys()]))

    def writer_key(self, authority: Authority) -> SigningKey:
        if self.signing_key is None:
            for verifier in reversed(authority.active):
                if key := self.home.signing_key(verifier):
                    return key
        elif self.signing_key.verifier in authority.active:
            return self.signing_key
        raise UnavailableError(
            "NO_SIGNING_KEY",
            f"this machine holds no active signing key for {authority.origin}",
            "Set EVALLEDGER_SIGNING_KEY to one, or make one with `evalledger key new` and have "
            "a key holder add it.",
        )


def generate_key(name: str) -> SigningKey:
    return SigningKey(name, secrets.token_bytes(KEY_SIZE))
