"""The command that serves a ledger to a browser."""

import gc
import sys
import threading
from contextlib import AbstractContextManager, suppress

import click

from evalledger.cli.app import READ, Reply, Session, command
from evalledger.cli.terminal import aside, say

# A request gives way to the checking thread at each query, and by default then waits 5 ms.
_SWITCH_SECONDS = 0.0002
# A full collection stops every page, and by default a long replay would start many.
_COLLECTION_THRESHOLDS = (20_000, 20, 25)


@command(READ, "view", "view", "view --bundle evidence.zip --key team.vkey", deciding=True)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: any free one]")
@click.option("--bundle", type=click.Path(), help="Verify this bundle, and show it instead.")
def view(session: Session, port: int, bundle: str | None) -> int:
    """Browse suites, runs, cases and comparisons, in a read-only site on this machine."""
    serving: AbstractContextManager[str]
    if bundle:
        from evalledger.viewer.bundles import view_bundle

        serving = view_bundle(bundle, port, keys=session.keys, checkpoint=session.checkpoint)
    else:
        serving = session.ledger.view(port)
    with serving as url, suppress(KeyboardInterrupt):
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()
        gc.set_threshold(*_COLLECTION_THRESHOLDS)
        session.answer(Reply({"url": url}, lambda: say(url)))
        aside("Anyone on this machine with that URL can read all the text. Ctrl-C stops it.")
        threading.Event().wait()
    return 0
