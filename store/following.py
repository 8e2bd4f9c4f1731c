"""Carrying a catalog along the notification log, with nothing but audited events.

The catalog's position has a root. The tree's edge at that position must hash to it, and with the
events that follow must hash to the signed root. That proves the ledger an extension of what the
catalog has seen, and it costs only the new events.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from evalledger.cores import aside
from evalledger.domain.audit import ChainAudit, Problem, TreeAudit
from evalledger.domain.entries import Entry, Head
from evalledger.domain.proofs.merkle import Frontier
from evalledger.store.catalog import APPLICATION, Catalog, CatalogProjection
from evalledger.store.catalog_file import Doubt
from evalledger.store.tables import Rows
from evalledger.store.tip import Extent, Growth, Turn, turns_in
from evalledger.store.tree import Tree

Erased = dict[str, set[int]]
# Rows, any fault in the nodes that they complete, and the earlier heads of their new streams.
_Page = tuple[Rows, Problem | None, dict[str, Head]]
# Checking so many events is about as much work as judging one trial.
_EVENTS_LIKE_A_TRIAL = 25


def _frontier_at(tree: Tree, seen: Extent) -> Frontier:
    if seen.size > tree.size or (edge := Frontier.read(seen.size, tree.node)).root() != seen.root:
        raise Doubt
    return edge


class Audited(NamedTuple):
    events: int
    problems: list[Problem]
    firsts: dict[str, Entry]


def _pages(tree: Tree, catalog: Catalog, end: Extent | None, audit: TreeAudit) -> Iterator[_Page]:
    position, known = catalog.max_tracking_id(APPLICATION), set[str]()
    taken, size = position or 0, (end or tree.extent).size
    for rows in tree.tables.pages(position, end and end.size):
        new = {row[1] for row in rows} - known if position else set()
        known |= new
        nodes = tree.stored_nodes(min(taken, size), min(taken := taken + len(rows), size))
        yield rows, audit.add(rows, nodes), {stream: catalog.head(str(stream)) for stream in new}


def _check(audit: ChainAudit, pages: Iterable[_Page]) -> tuple[Audited, list[Turn]]:
    """With each stream's first and last turn, which give its place and its head."""
    firsts: dict[str, Turn] = {}
    lasts: dict[str, Turn] = {}
    for rows, in_tree, heads in pages:
        audit.heads.update(heads)
        audit.add(rows, in_tree)
        for turn in () if audit.problems else turns_in(rows, rows[0][0] + 1):
            firsts.setdefault(turn.originator_id, turn)
            lasts[turn.originator_id] = turn
    turns = sorted({*firsts.values(), *lasts.values()})
    return Audited(audit.events, audit.finish(), audit.firsts), turns


def audit_onward(
    tree: Tree, catalog: Catalog, erased: Erased, end: Extent | None = None
) -> Audited:
    """Audit up to `end`, or else every row that is left. With problems, the catalog is spoilt."""
    size, root = end or tree.extent
    start, nodes = catalog.extent.size, TreeAudit(size, root, _frontier_at(tree, catalog.extent))
    check = partial(_check, ChainAudit(start, size, erased))
    pages = _pages(tree, catalog, end, nodes)
    audited, turns = aside(check, pages, (size - start) // _EVENTS_LIKE_A_TRIAL)
    if not audited.problems:
        audited.problems.extend(nodes.finish())
    CatalogProjection(catalog).follow(turns)
    catalog.root = root
    return audited


def catch_up(tree: Tree, catalog: Catalog, erased: Erased, own: Growth | None) -> None:
    """Raises `Doubt` for any fault. What this process wrote, its `own`, is not read back."""
    if own and catalog.extent.size <= own.start.size:
        _reach(tree, catalog, erased, own.start)
        # A writer finds its heads through an index, which could have hidden later events.
        if all(catalog.head(stream) == head for stream, head in own.bases.items()):
            CatalogProjection(catalog).follow(own.turns)
            catalog.root = own.end.root
    _reach(tree, catalog, erased, tree.extent)


def _reach(tree: Tree, catalog: Catalog, erased: Erased, end: Extent) -> None:
    if catalog.extent != end and audit_onward(tree, catalog, erased, end).problems:
        raise Doubt
