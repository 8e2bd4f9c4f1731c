"""Carrying a catalog along the notification log, with nothing but audited events.

The catalog's position has a root. The tree's edge at that position must hash to it, and with the
events that follow must hash to the signed root. That proves the ledger an extension of what the
catalog has seen, and it costs only the new events.
"""

from evalledger.domain.audit import Audit
from evalledger.domain.proofs.merkle import Frontier
from evalledger.store.catalog import APPLICATION, Catalog, CatalogProjection
from evalledger.store.catalog_file import Doubt
from evalledger.store.tip import Extent, Growth, turns_in
from evalledger.store.tree import Tree

Erased = dict[str, set[int]]


def _frontier_at(tree: Tree, seen: Extent) -> Frontier:
    if seen.size > tree.size or (edge := Frontier.read(seen.size, tree.node)).root() != seen.root:
        raise Doubt
    return edge


def audit_onward(tree: Tree, catalog: Catalog, erased: Erased, end: Extent | None = None) -> Audit:
    """Audit up to `end`, or else every row that is left. With problems, the catalog is spoilt."""
    position = catalog.max_tracking_id(APPLICATION)
    size, root = end or tree.extent
    audit = Audit(size, root, erased, tree.stored_nodes, _frontier_at(tree, catalog.extent))
    projection = CatalogProjection(catalog)
    for page in tree.tables.pages(position, end and end.size):
        if position:
            for stream in {row[1] for row in page}.difference(audit.heads):
                audit.heads[stream] = catalog.head(str(stream))
        audit.add(page)
        if not audit.problems:
            projection.follow(turns_in(page, page[0][0] + 1))
    audit.finish()
    catalog.root = root
    return audit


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
