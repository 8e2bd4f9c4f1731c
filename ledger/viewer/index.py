"""The rows of one long table, ready to be searched and paged.

They are in one of SQLite's temporary databases, whose file has no name and goes with the process.
"""

import re
import sqlite3
import threading
import unicodedata
import weakref
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import orjson

from evalledger.reports.items import Item, Look
from evalledger.wording import case_name

_ROWS_AT_ONCE = 256
_MOST_WORDS = 50
_TIER = 2**40
_ACCENTS = re.compile("[\u0300-\u036f]")
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE items (number INTEGER PRIMARY KEY, rank, id, key, name, groups, words);
    CREATE INDEX by_rank ON items (rank);
    CREATE INDEX by_id ON items (id);
    CREATE TABLE bodies (number INTEGER PRIMARY KEY, body)"""


def fold(text: str) -> str:
    """Without case, accents or the widths of letters. A page's script folds in the same way."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return text.lower().replace("_", " ")


def words_of(query: str) -> list[str]:
    return list(dict.fromkeys(fold(query).split()))[:_MOST_WORDS]


def _listed(groups: Iterable[str]) -> str:
    """A group's name is `visible`, and so never holds the separator."""
    return "".join(f"\x1f{group}\x1f" for group in groups)


def _parse(body: bytes) -> Item:
    case, repeat, look, aside, texts = orjson.loads(body)
    return Item(case, repeat, Look(*look), aside, texts)


class ItemIndex:
    """One thread adds rows, and any may read those that are in."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SCHEMA)
        self._lock = threading.Lock()
        self.total = 0

    def extend(self, items: Iterator[Item]) -> None:
        while page := list(islice(items, _ROWS_AT_ONCE)):
            self._add(page)

    def _add(self, page: list[Item]) -> None:
        rows, bodies = [], []
        for number, item in enumerate(page, self.total):
            look = item.look
            text = "\n".join([item.name, look.label, look.note, *look.cells, *item.texts.values()])
            names = item.id, fold(item.id), fold(item.name)
            rows.append(
                (number, look.tone != "bad", *names, _listed(look.groups), fold(text).encode())
            )
            bodies.append((number, orjson.dumps(item, default=tuple)))
        with self._lock, self._database as database:
            database.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            database.executemany("INSERT INTO bodies VALUES (?, ?)", bodies)
            self.total += len(rows)

    def group(self, name: str, cases: list[str]) -> None:
        for start in range(0, len(cases), _ROWS_AT_ONCE):
            some = ((_listed([name]), case) for case in cases[start : start + _ROWS_AT_ONCE])
            with self._lock, self._database as database:
                database.executemany("UPDATE items SET groups = groups || ? WHERE id = ?", some)

    def _select(
        self, tests: list[tuple[str, Any]], first: str, start: int, size: int
    ) -> tuple[int, list[Item]]:
        where = " AND ".join(test for test, _ in tests) or "TRUE"
        # A row's place in the order, as one number. So a single pass both counts and ranks.
        tier = "rank + 2 * (? NOT IN (key, name))" if first else "rank"
        query = f"SELECT json_group_array(({tier}) * {_TIER} + number) FROM items WHERE {where}"
        with self._lock:
            run = self._database.execute
            (found,) = run(query, [first] * bool(first) + [value for _, value in tests]).fetchone()
            places = sorted(orjson.loads(found))
            bodies = [
                run("SELECT body FROM bodies WHERE number = ?", [place % _TIER]).fetchone()
                for place in places[start : start + size]
            ]
        return len(places), [_parse(body) for (body,) in bodies]

    def search(self, query: str, group: str, start: int, size: int) -> tuple[int, list[Item]]:
        """How many rows have every word, and a page of them: an exact ID, then the failures."""
        tests: list[tuple[str, Any]] = [("instr(groups, ?)", _listed([group]))] * bool(group)
        tests += [("instr(words, ?)", word.encode()) for word in words_of(query)]
        return self._select(tests, fold(query.strip()), start, size)

    def of_case(self, case: str, start: int, size: int) -> tuple[int, list[Item]]:
        return self._select([("id = ?", case)], "", start, size)

    def texts(self, case: str, repeat: int) -> dict[str, str]:
        named = [("id = ?", case), ("name = ?", fold(case_name(case, repeat)))]
        found = self._select(named, "", 0, 1)[1]
        return found[0].texts if found else {}
