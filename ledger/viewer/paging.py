"""Addresses of the viewer's pages, and one page of a long list."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from flask import request

from evalledger.reports.dossier import ReportedRun
from evalledger.reports.items import Item
from evalledger.reports.page import Site
from evalledger.viewer.index import ItemIndex

ROWS = 25
_OF_THE_FORM = ("q", "show", "page")

T = TypeVar("T")


def address(path: str, /, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return f"{request.script_root}/{path}{'?' * bool(given)}{given}"


class Paged(Generic[T]):
    """What the request asks of a list. `fill` or `take` gives it its rows."""

    def __init__(self, size: int = ROWS, anchor: str = "") -> None:
        self.size, self.anchor = size, anchor
        self.query, self.show = request.args.get("q", ""), request.args.get("show", "")
        self._number = max(1, request.args.get("page", 1, type=int))
        self.start = (self._number - 1) * size
        #: The part of the address that a new search keeps.
        self.kept = [e for e in request.args.items(multi=True) if e[0] not in _OF_THE_FORM]

    def _address(self, number: int) -> str:
        query = request.args.to_dict(flat=False) | {"page": [str(number)] * (number > 1)}
        return address(request.path[1:], **query) + f"#{self.anchor}" * bool(self.anchor)

    def fill(self, found: int, rows: Sequence[T], total: int) -> None:
        self.rows, last = rows, max(1, -(-found // self.size))
        self.previous = self._address(min(self._number - 1, last)) if self._number > 1 else ""
        self.next = self._address(self._number + 1) if self._number < last else ""
        filtered = f", filtered from {total:,}" * (found < total)
        shown = f"{self.start + 1:,} to {self.start + len(rows):,} of {found:,}{filtered}"
        self.status = shown if rows else "There is no such page." if found else "Nothing matches."

    def take(self, found: Sequence[T], total: int) -> None:
        self.fill(len(found), found[self.start : self.start + self.size], total)


class ServedTable(Paged[Item]):
    """Cases or changes, as `EmbeddedTable` gives them in a file. Each leads to a case of `run`."""

    def __init__(self, index: ItemIndex | None, anchor: str, run: str) -> None:
        super().__init__(anchor=anchor)
        self._run = run
        found = index.search(self.query, self.show, self.start, self.size) if index else (0, [])
        self.fill(*found, index.total if index else 0)
        if not (index and index.total):
            self.status = ""

    def link(self, show: str = "", case: str = "") -> str:
        if case:
            return address(f"runs/{self._run}/case", id=case)
        return address(f"runs/{self._run}", show=show) + f"#{self.anchor}"

    def link_to(self, item: Item) -> str:
        return self.link(case=item.id)


class ServedSite(Site):
    is_served = True

    def __init__(self, cases: ItemIndex | None = None) -> None:
        self._cases = cases

    def run(self, run_id: str) -> str:
        return address(f"runs/{run_id}")

    def page(self, name: str, /, **query: Any) -> str:
        return address(name, **query)

    def cases(self, run: ReportedRun) -> ServedTable:
        return ServedTable(self._cases, f"cases-{run.id}", run.id)
