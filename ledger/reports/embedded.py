"""A long table in a file: its first rows as HTML, and all as data for the script to page."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import orjson
from markupsafe import Markup

from evalledger.projections.diff import Diff
from evalledger.reports import items
from evalledger.reports.cases import CaseLine
from evalledger.reports.dossier import ReportedRun
from evalledger.reports.items import Item, Look
from evalledger.wording import visible

LINKS_FOR_A_GATE = 8
_ROWS_WITHOUT_SCRIPTS = 100
_MOST_SHARED_LOOKS = 4096
_ROWS_AT_ONCE = 64


def _script_data(value: Any) -> Markup:
    """JSON that cannot close its script element, or open a comment in it."""
    return Markup(orjson.dumps(value, default=tuple).decode().replace("<", "\\u003c"))


class EmbeddedTable:
    """A row of data is `[name, look, aside, texts]`, less its empty end.

    Most rows share their look with others, and then it is an index into the list of looks.
    """

    #: What the reader asked for, and where they can go next. The script keeps these for itself.
    query = show = previous = next = ""

    def __init__(
        self, anchor: str, first: Iterable[Item], every: Iterable[Item], total: int
    ) -> None:
        self.anchor, self._every = anchor, every
        self._looks: dict[Look, int] = {}
        self.rows = list(islice(first, _ROWS_WITHOUT_SCRIPTS))
        self._numbers = {each.id: number for number, each in reversed(list(enumerate(self.rows)))}
        more = (
            f"The first {len(self.rows)} of {total:,}. With scripts on, this table holds them all."
        )
        self.status = more if total > len(self.rows) else ""

    def link(self, show: str = "", case: str = "") -> str:
        number = self._numbers.get(case)
        return f"#{self.anchor}" if number is None else f"#{self.anchor}-{number}"

    def link_to(self, item: Item) -> None:
        """A row in a file has no page of its own."""

    def _row(self, item: Item) -> list[Any]:
        look = self._looks.get(item.look, item.look)
        if look is item.look and len(self._looks) < _MOST_SHARED_LOOKS:
            look = self._looks[item.look] = len(self._looks)
        row = [item.name, look, item.aside, item.texts]
        return row if item.texts else row[: 3 if item.aside else 2]

    def data(self) -> Iterator[Markup]:
        rows, comma = map(self._row, self._every), Markup()
        yield Markup('{"rows":[')
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            yield comma + _script_data(batch)[1:-1]
            comma = Markup(",")
        yield Markup('],"looks":') + _script_data(list(self._looks)) + Markup("}")


def case_table(run: ReportedRun) -> EmbeddedTable:
    gates: dict[str, tuple[str, ...]] = defaultdict(tuple)
    linked = set()
    for group, cases in items.gate_groups(run).items():
        linked.update(cases[:LINKS_FOR_A_GATE])
        for case in cases:
            gates[case] += (group,)

    def items_of(lines: Iterable[CaseLine]) -> Iterator[Item]:
        return (items.case_item(line, gates.get(line.id, ())) for line in lines)

    lines, total = run.cases or (), run.tally.total if run.tally else 0
    first = heapq.nsmallest(_ROWS_WITHOUT_SCRIPTS, lines, lambda e: (e.id not in linked, e.passed))
    return EmbeddedTable(f"cases-{run.id}", items_of(first), items_of(lines), total)


def change_table(diff: Diff, runs: Iterable[ReportedRun]) -> EmbeddedTable:
    wanted = {(visible(change.case), change.repeat) for change in diff.changes}

    def texts_of(run: ReportedRun) -> items.TextsOf:
        lines = (line for line in run.cases or () if line[:2] in wanted and line.texts)
        texts = {line[:2]: items.case_item(line).texts for line in lines}
        return lambda case, repeat: texts.get((case, repeat), {})

    sides = list(map(texts_of, runs))
    first, every = (items.change_items(diff, *sides) for _ in range(2))
    return EmbeddedTable("changes", first, every, len(diff.changes))
