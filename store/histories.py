"""The histories that a home folder keeps: of the bundles that it verified, and of retired keys."""

from __future__ import annotations

import logging
from hashlib import sha256
from typing import TYPE_CHECKING

from evalledger.domain import streams
from evalledger.domain.errors import EvidenceError, UnavailableError
from evalledger.domain.histories import History, HistoryRecord
from evalledger.store.home import Home, KeptHistory
from evalledger.store.tables import PAGE_SIZE

if TYPE_CHECKING:
    from evalledger.store.snapshot import Snapshot

# Partial bundles that cannot be linked would otherwise pile up.
_MOST_KEPT = 100

logger = logging.getLogger("evalledger")


class Histories:
    """Those of one origin."""

    def __init__(self, home: Home, origin: str) -> None:
        self._home, self._origin = home, origin
        try:
            self._ids = {
                History.of(HistoryRecord.model_validate_json(kept.record), kept.leaves): kept.id
                for kept in home.histories(origin)
            }
        except (ValueError, EvidenceError) as error:
            raise home.damaged() from error

    def of_same_ledger(self, new: History) -> list[History]:
        return [each for each in self._ids if each.is_of_same_ledger(new)]

    def keep(self, new: History) -> None:
        """Put it in the place of those that it makes needless."""
        earlier = self.of_same_ledger(new)
        if any(new.size <= old.tree.known_leaves and _knows_keys(old, new) for old in earlier):
            return
        # A partial history does not place its changes of keys, so those from before them stay.
        is_complete = new.is_complete
        same_keys = [old for old in earlier if old.authority.head == new.authority.head]
        needless = {old for old in new.absorb(earlier) if is_complete or old in same_keys}
        if len(earlier) - len(needless) >= _MOST_KEPT:
            slight = [old for old in same_keys if not old.tree.leaves and old not in needless]
            needless.update(sorted(slight, key=lambda old: old.size)[:1])
        record = new.record().model_dump_json().encode()
        kept = KeptHistory(sha256(record).digest(), record, new.tree.leaves)
        try:
            self._home.keep_history(
                self._origin,
                kept,
                new.authority.head.hash if is_complete else None,
                [self._ids[old] for old in needless],
            )
        except UnavailableError as error:
            logger.warning("A later rewrite will go unnoticed on this machine: %s", error)


def _knows_keys(old: History, new: History) -> bool:
    return len(old.ledger_events) >= len(new.ledger_events) and old.tree.extends(new.tree)


def remember_keys(home: Home, snapshot: Snapshot) -> None:
    """After a retirement or a loss, keep the ledger's history, by which to judge its bundles."""
    authority = snapshot.authority
    is_eventful = authority.losses or len(authority.active) < len(authority.keys)
    if not is_eventful or home.knows_keys(authority.head.hash):
        return
    if not home.trusts_any(authority.keys):
        return
    history = History(snapshot.checkpoint, snapshot.read(streams.LEDGER))
    leaves = bytearray()
    for first in range(0, snapshot.size, PAGE_SIZE):
        leaves += b"".join(snapshot.tables.nodes(0, first, min(PAGE_SIZE, snapshot.size - first)))
    try:
        history.tree.learn_leaves(bytes(leaves))
    except EvidenceError:
        return  # `verify` names the damage. It need not stop the command that is in hand.
    Histories(home, authority.origin).keep(history)
