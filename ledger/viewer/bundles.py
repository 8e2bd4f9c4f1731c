"""Viewing a bundle, with no ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from evalledger.sharing.reader import open_bundle
from evalledger.viewer.serving import serve
from evalledger.viewer.sources import BundleSource
from evalledger.workspace.config import load_config
from evalledger.workspace.opened import FilePath


@contextmanager
def view_bundle(
    path: FilePath, port: int = 0, *, keys: Sequence[str] = (), checkpoint: FilePath | None = None
) -> Iterator[str]:
    """Verify a bundle as `verify_bundle` does, then serve it as `Ledger.view` serves a ledger."""
    with (
        open_bundle(path, load_config().settings, keys, checkpoint) as bundle,
        serve(BundleSource(bundle), port) as url,
    ):
        yield url
