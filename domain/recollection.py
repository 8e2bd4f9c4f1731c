"""Holding a bundle against what its reader has seen of the same ledger before.

What is proven wrong raises `EvidenceError`, and what might be honest never does. A loss that the
ledger has put on its record explains a contradiction, but it does not bring back a retired key:
a thief who has that key could record the same loss.
"""

from collections.abc import Collection, Iterable
from typing import Literal

from evalledger.domain.errors import EvidenceError, UnavailableError
from evalledger.domain.events import RollbackAccepted
from evalledger.domain.histories import History
from evalledger.domain.model import Model
from evalledger.domain.proofs.keys import VerifierKey

Link = Literal["extends", "older", "unlinked", "recovered", "given up"]

_TOLD: dict[Link, str] = {
    "older": "The bundle is older than the {} events seen here before. It agrees with them, "
    "and lacks the later ones.",
    "unlinked": "The bundle was not checked against the {} events seen here before, as too little "
    "links the two. A newer bundle made with `export --all` can be checked.",
    "recovered": "The ledger records that it lost events, so the bundle was not held to the {} "
    "seen here before.",
    "given up": "The {} events seen here before record a loss, and this bundle is from before it. "
    "Some of its events may have been given up.",
}


class Seen(Model):
    """How the bundle stands to a history of `size` events that this machine saw before."""

    size: int
    link: Link


def extends_all(seen: Iterable[Seen]) -> bool:
    return {each.link for each in seen} - {"recovered"} == {"extends"}


def caveats(seen: Iterable[Seen]) -> list[str]:
    largest = {each.link: each.size for each in sorted(seen, key=lambda each: each.size)}
    return [told.format(f"{largest[link]:,}") for link, told in _TOLD.items() if link in largest]


def losses_since(earlier: History, later: History) -> list[RollbackAccepted]:
    """The losses that only `later` records, and that begin among the events of `earlier`."""
    return [
        loss
        for loss in later.authority.losses
        if loss.restored_size < earlier.size and loss not in earlier.authority.losses
    ]


def is_given_up(size: int, losses: Iterable[RollbackAccepted]) -> bool:
    return any(loss.restored_size < size <= loss.lost_size for loss in losses)


def link_of(new: History, old: History) -> Link:
    """`unlinked` leaves open whether the two contradict each other."""
    if new.tree.extends(old.tree):
        return "extends"
    if old.tree.extends(new.tree):
        return "older"
    if is_given_up(old.size, losses_since(old, new)):
        return "recovered"
    return "given up" if is_given_up(new.size, losses_since(new, old)) else "unlinked"


def check_not_retired(
    new: History,
    signer: VerifierKey,
    earlier: Collection[History],
    trusted: Collection[VerifierKey],
) -> None:
    """Raise if `signer` speaks only through a key that one of `earlier` has seen retired.

    Such a key still speaks for a state that is known to be from before its retirement.
    """
    ancestry = new.authority.ancestry(signer)
    for old in earlier:
        known = old.authority.keys
        # A key that a retired one added in good time is known too, so the search stops at it.
        key = next((each for each in ancestry if each in known or each in trusted), None)
        if key is None or key not in known or known[key].retired_at is None:
            continue
        place = old.retirement_of(key)
        retired = f"the key {key.id.hex()}, which was retired on {str(known[key].retired_at)[:10]}"
        is_restored = losses_since(old, new) or losses_since(new, old)
        if new.size >= place.stop and not is_restored:
            raise EvidenceError(
                "RETIRED_KEY",
                f"the bundle rests on {retired}. Its checkpoint is later, and it hides that",
                "Do not rely on it, and tell the ledger's owner that the key is still in use.",
            )
        # One that does not show the retirement was accepted before this machine knew of it.
        is_from_before = any(
            each.tree.extends(new.tree)
            and (new.size <= place.start or not _shows_retirement(each, key))
            for each in earlier
        )
        if not is_from_before or new.size >= place.stop:
            raise UnavailableError(
                "RETIRED_KEY",
                f"not checked: the bundle rests on {retired}, and nothing here shows that it is "
                "from before then",
                "It may well be honest. Verify a newer bundle made with `export --all`, and try "
                "again. If the ledger was restored since, get its newest key from its owner.",
            )


def _shows_retirement(history: History, key: VerifierKey) -> bool:
    return key in history.authority.keys and key not in history.authority.active
