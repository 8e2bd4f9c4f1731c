"""What every use case is given: the opened application and the settings in force."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalledger.domain.documents import format_content
from evalledger.domain.errors import InputError
from evalledger.domain.proofs.checkpoint import MAX_NOTE_BYTES, Checkpoint, as_issued
from evalledger.domain.proofs.cosignature import WitnessKey
from evalledger.domain.proofs.keys import SigningKey, VerifierKey
from evalledger.files.text import read_text
from evalledger.store.credentials import Credentials
from evalledger.store.home import Home
from evalledger.workspace.config import Config, Settings
from evalledger.workspace.plugins import load_checks

if TYPE_CHECKING:
    from evalledger.domain.redaction import Redactor
    from evalledger.store.application import LedgerApplication

FilePath = str | PathLike[str]
# Called with the number of trials done, and the number planned.
Progress = Callable[[int, int], None]
_LONGEST_NOTE = 4000


def _key_text(key: str) -> str:
    words = (key if key.count("+") >= 2 else read_text(Path(key))).split()
    found = [word for word in words if word.count("+") >= 2]
    return found[0] if len(found) == 1 else ""


def verifier_key(key: str) -> VerifierKey:
    """A verifier key, given as its text or as a file that holds it."""
    return VerifierKey.parse(_key_text(key))


def witness_key(key: str) -> WitnessKey:
    """A witness's key, given in the same ways."""
    return WitnessKey.parse(_key_text(key))


def load_credentials(
    settings: Settings, keys: Iterable[str] = (), checkpoint: FilePath | None = None
) -> Credentials:
    kept = None if checkpoint is None else read_text(Path(checkpoint), limit=MAX_NOTE_BYTES)
    if kept is not None and not kept.strip():
        raise InputError(
            "EMPTY_FILE", f"{checkpoint} is empty", "Name the checkpoint that you kept."
        )
    return Credentials(
        Home(settings.home),
        SigningKey.parse(settings.signing_key) if settings.signing_key else None,
        trusted_keys=tuple(map(verifier_key, settings.trusted_keys)),
        required_keys=tuple(map(verifier_key, keys)),
        kept_checkpoint=None if kept is None else Checkpoint.parse(as_issued(kept)),
    )


@dataclass(frozen=True)
class Workspace:
    """`secrets` are those in use beside the keys that the settings name."""

    app: LedgerApplication
    config: Config
    secrets: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def open(cls, config: Config, credentials: Credentials) -> Workspace:
        # Only here, so that checking a bundle loads no store.
        from evalledger.store.application import LedgerApplication
        from evalledger.store.locations import open_recorder
        from evalledger.workspace.catalog import INDEXING

        load_checks(config.settings.plugins)
        return cls(LedgerApplication(open_recorder(config.location), credentials, INDEXING), config)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def with_flags(self, flags: Mapping[str, Any]) -> Workspace:
        return replace(self, config=self.config.with_flags(flags))

    @cached_property
    def redactor(self) -> Redactor:
        from evalledger.domain.redaction import Redactor

        home = Path("~").expanduser()
        variables = filter(None, (self.settings.api_key_env, self.settings.judge_api_key_env))
        keys = [os.environ.get(variable, "").strip() for variable in variables]
        # Ollama's own examples give its name as the key.
        keys = [key for key in keys if key != self.settings.provider]
        # A home such as /root names nobody, and is common in honest text.
        return Redactor([*keys, *self.secrets], [str(home)] if len(home.parts) > 2 else [])

    def note(self, text: str) -> bytes:
        """A person's reason as content."""
        if not 0 < len(text.strip()) <= _LONGEST_NOTE:
            raise InputError(
                "BAD_REASON", f"a reason has 1 to {_LONGEST_NOTE:,} characters", "Say why, briefly."
            )
        return format_content(self.redactor.redact(text.strip()))
