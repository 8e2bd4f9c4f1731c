"""Opening and closing a ledger."""

import logging
from collections.abc import Sequence
from os import fspath
from typing import Self

from evalledger.admin.keys import Keyring, create_ledger
from evalledger.workspace.config import DEFAULT_FOLDER, load_config, nearest
from evalledger.workspace.opened import FilePath, Workspace, load_credentials


class OpenLedger:
    def __init__(
        self,
        location: FilePath | None = None,
        *,
        home: FilePath | None = None,
        keys: Sequence[str] = (),
        checkpoint: FilePath | None = None,
    ) -> None:
        """Name an existing ledger; by default, the one that the settings name.

        `keys`, if given, are the only verifier keys to trust. `checkpoint` is a file kept from
        before, which the ledger must extend.
        """
        config = load_config(ledger=location and fspath(location), home=home)
        self._workspace = Workspace.open(
            config, load_credentials(config.settings, keys, checkpoint)
        )
        self._app = self._workspace.app
        self.keys = Keyring(self._workspace)

    @classmethod
    def create(
        cls,
        location: FilePath | None = None,
        *,
        origin: str | None = None,
        home: FilePath | None = None,
    ) -> Self:
        """Make a ledger, and its first signing key. `origin` is its name in every checkpoint."""
        location = location or load_config().settings.ledger
        hidden = None if location else nearest(DEFAULT_FOLDER)
        ledger = cls(location or DEFAULT_FOLDER, home=home)
        create_ledger(ledger._workspace, origin)
        if hidden and str(hidden.resolve()) != ledger.location:
            logging.getLogger("evalledger").warning("In this folder, it hides %s.", hidden)
        return ledger

    @property
    def location(self) -> str:
        return self._app.recorder.location

    def close(self) -> None:
        self._app.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
