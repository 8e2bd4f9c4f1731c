"""Making, listing and changing the keys that may sign for a ledger."""

import secrets

from evalledger.domain import streams
from evalledger.domain.authority import Authority, attest
from evalledger.domain.entries import Draft
from evalledger.domain.errors import InputError
from evalledger.domain.events import KeyAdded, KeyRetired
from evalledger.domain.model import Model, validated
from evalledger.domain.proofs.keys import SigningKey, VerifierKey
from evalledger.store.commit import Commit
from evalledger.store.credentials import generate_key
from evalledger.store.home import Home
from evalledger.workspace.config import load_config
from evalledger.workspace.opened import Workspace, verifier_key


class Key(Model):
    """`held_here` says whether this machine can sign with it."""

    verifier_key: str
    id: str
    holder: str | None
    added_at: str
    retired_at: str | None
    held_here: bool


class Keys(Model):
    """`verifier_key` is the first key, the one to hand out: all history verifies from it."""

    origin: str
    verifier_key: str
    keys: list[Key]


def trust_key(key: str) -> VerifierKey:
    """Remember a verifier key in the home folder. It needs no ledger."""
    Home(load_config().settings.home).trust(verifier := verifier_key(key))
    return verifier


def create_ledger(workspace: Workspace, origin: str | None) -> None:
    app = workspace.app
    key = app.credentials.signing_key
    if key is not None and origin not in (None, key.verifier.name):
        raise InputError(
            "BAD_KEY", f"EVALLEDGER_SIGNING_KEY is a key for {key.verifier.name}, not for {origin}"
        )
    key = key or generate_key(origin or f"evalledger/{secrets.token_hex(8)}")
    if key.verifier.name in app.recall().notes:
        raise InputError(
            "LEDGER_EXISTS",
            f"there is already a ledger with the origin {key.verifier.name}",
            "A second one would look like a fork of it. Choose another origin.",
        )
    app.create(key)


def _change(
    commit: Commit, change: type[KeyAdded | KeyRetired], key: VerifierKey, **more: object
) -> None:
    by = attest(commit.key, *commit.authority.claim(change, str(key)))
    event = validated(change, {"key": str(key), "by": by, **more}, "BAD_KEY")
    commit.add([Draft(streams.LEDGER, event)])
    del commit.authority


class Keyring:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._app = workspace, workspace.app

    def _describe(self, authority: Authority) -> Keys:
        credentials = self._app.credentials
        own = credentials.signing_key and credentials.signing_key.verifier
        keys = [
            Key(
                verifier_key=str(key),
                id=key.id.hex(),
                holder=state.holder,
                added_at=state.added_at,
                retired_at=state.retired_at,
                held_here=key == own or credentials.home.signing_key(key) is not None,
            )
            for key, state in authority.keys.items()
        ]
        return Keys(origin=authority.origin, verifier_key=keys[0].verifier_key, keys=keys)

    def show(self) -> Keys:
        with self._app.snapshot(need_trust=False) as snapshot:
            return self._describe(snapshot.authority)

    def new(self, *, keep: bool = True) -> SigningKey:
        """A key for this ledger that signs nothing until a key holder adds it."""
        with self._app.snapshot() as snapshot:
            key = generate_key(snapshot.checkpoint.origin)
        if keep:
            self._app.credentials.home.save_key(key)
        return key

    def reveal(self) -> str:
        """The secret text of this machine's signing key."""
        with self._app.snapshot() as snapshot:
            return self._app.credentials.writer_key(snapshot.authority).reveal()

    def add(self, verifier: str, holder: str | None = None) -> Keys:
        """Let another key sign. `holder` says whose it is, and is public."""
        key = verifier_key(verifier)
        with self._app.commit() as commit:
            commit.audit()
            if key.name != commit.authority.origin:
                raise InputError(
                    "BAD_KEY",
                    f"that is a key for {key.name}, not for {commit.authority.origin}",
                    "Its holder makes one with `evalledger key new` on this ledger.",
                )
            if key in commit.authority.keys:
                raise InputError(
                    "BAD_KEY", "that key was added before", "A retired key stays retired."
                )
            _change(commit, KeyAdded, key, holder=self._workspace.redactor.redact(holder))
            return self._describe(commit.authority)

    def rotate(self) -> Keys:
        """Replace this machine's key with a new one, in one commit."""
        with self._app.commit() as commit:
            commit.audit()
            old, new = commit.key.verifier, generate_key(commit.authority.origin)
            # Saved before the commit: a ledger must never need a key that was not kept.
            self._app.credentials.home.save_key(new)
            _change(commit, KeyAdded, new.verifier, holder=commit.authority.keys[old].holder)
            commit.key = new
            _change(commit, KeyRetired, old)
            keys = self._describe(commit.authority)
        self._app.remember_keys()
        return keys

    def retire(self, reference: str) -> Keys:
        """`reference` is a verifier key or its ID."""
        with self._app.commit() as commit:
            commit.audit()
            active = commit.authority.active
            key = next((each for each in active if reference in (str(each), each.id.hex())), None)
            if key is None:
                raise InputError(
                    "BAD_KEY", "that is not an active key", "See `evalledger key show`."
                )
            if key == commit.key.verifier:
                home = self._app.credentials.home
                others = (home.signing_key(each) for each in active if each != key)
                if (other := next(filter(None, others), None)) is None:
                    raise InputError(
                        "LAST_KEY",
                        "a key cannot sign its own retirement, and this machine holds no other",
                        "Use `evalledger key rotate`, or retire it from another holder's machine.",
                    )
                commit.key = other
            _change(commit, KeyRetired, key)
            keys = self._describe(commit.authority)
        self._app.remember_keys()
        return keys
