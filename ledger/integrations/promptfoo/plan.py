"""Which case each of promptfoo's rows answers, and how many rows it set out to write.

promptfoo numbers each repeat of a test as a test of its own, so repeats are known by being alike.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain, islice, product
from typing import Any, NamedTuple

from evalledger.domain.events import MAX_REPEATS
from evalledger.domain.pins import MAX_CASES
from evalledger.importing.base import as_object, objects_in, parse
from evalledger.importing.spool import Spool
from evalledger.integrations.promptfoo.columns import Rows
from evalledger.integrations.promptfoo.shapes import Config, Results, Row, Test

# Variables that promptfoo adds itself, and that differ between repeats.
_OWN_VARIABLES = ("__evalId", "__evalStepId", "__repeatIndex", "_conversation", "sessionId")


class Slot(NamedTuple):
    """`original` numbers the test that it repeats, or else its own, which is `place`."""

    case: str
    repeat: int
    original: int
    place: int


class _Outline(NamedTuple):
    """What is kept in memory of a test. `likeness` is None where it has nothing to be known by."""

    spooled_at: int
    likeness: bytes | None
    repeats: int | None
    is_for_all_columns: bool
    has_lists: bool


def _count(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None


def _likeness(test: Test) -> bytes | None:
    if not (test.vars or test.assertions):
        return None
    variables = {k: v for k, v in (test.vars or {}).items() if k not in _OWN_VARIABLES}
    return _hash([sorted(variables.items()), test.model_dump(exclude={"vars"})])


def _hash(value: Any) -> bytes:
    return sha256(repr(value).encode()).digest()


def _is_expandable(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


class Plan:
    """Tests that repeat equally often are cases with repeats. Otherwise each is its own case."""

    def __init__(self, results: Results, config: Config, columns: list[Rows], spool: Spool) -> None:
        self._config, self._spool = config, spool
        self._tests: dict[int, _Outline] = {}
        self._places = self._place(results, columns)
        groups = self._groups()
        sizes = set(map(len, groups))
        self.most_repeats = max(sizes, default=1)
        is_even = len(sizes) == 1 and self.most_repeats <= MAX_REPEATS
        self._slots: dict[int, Slot] = {}
        repeated = {place for group in groups for place in group[1:]} if is_even else set()
        numbers, skipped = {}, 0
        for place in sorted(self._tests):
            skipped += place in repeated
            numbers[place] = place + 1 - skipped
        for group in groups:
            for repeat, place in enumerate(group):
                case = str(numbers[group[0] if is_even else place])
                self._slots[place] = Slot(case, repeat * is_even, group[0], place)

    def _place(self, results: Results, columns: list[Rows]) -> list[list[int]]:
        """Old rows have no test number, and are found in the table by their variables."""

        def key(variables: dict[str, Any], seen: Counter[bytes]) -> tuple[bytes, int]:
            text = _hash(sorted(variables.items()))
            seen[text] += 1
            return text, seen[text]

        table, seen = [line.test or Test() for line in results.table.body], Counter[bytes]()
        known = {key(t.vars, seen): place for place, t in enumerate(table) if t.vars is not None}
        places: list[list[int]] = [[] for _ in columns]
        for rows, own in zip(columns, places, strict=True):
            seen.clear()
            for row in rows:
                test, place = row.test_case, row.test_idx
                if place is None:
                    place = known.setdefault(key(row.vars or {}, seen), len(known))
                    test = test or next(iter(table[place : place + 1]), None)
                if place not in self._tests:
                    self._tests[place] = self._outline(test or Test(), row)
                own.append(place)
        return places

    def _outline(self, test: Test, row: Row) -> _Outline:
        variables = test.vars or row.vars or {}
        test = test.model_copy(update={"vars": variables})
        has_lists = any(map(_is_expandable, variables.values()))
        facts = (_likeness(test), self._repeats_of(test), test.is_for_all_columns, has_lists)
        return _Outline(self._spool.put(test), *facts)

    def test_of(self, slot: Slot) -> Test:
        test: Test = self._spool.get(self._tests[slot.place].spooled_at)
        return test

    def _repeats_of(self, test: Test) -> int | None:
        return _count(test.option("repeat")) or _count(self._config.option("repeat"))

    def _groups(self) -> list[list[int]]:
        """The places of each test's repeats. Where their number is not logged, all alike are."""
        alike = defaultdict(list)
        for place, test in sorted(self._tests.items()):
            alike[test.likeness or place].append(place)
        groups = []
        for places in alike.values():
            size = self._tests[places[0]].repeats or len(places)
            groups += [places[start : start + size] for start in range(0, len(places), size)]
        return groups

    def slots(self, column: int) -> list[Slot]:
        """One for each of the column's rows. Old files give several rows one test number."""
        slots, seen = [], Counter[int]()
        for place in self._places[column]:
            slot = self._slots[place]
            seen[place] += 1
            slots.append(
                slot._replace(case=f"{slot.case}.{seen[place]}") if seen[place] > 1 else slot
            )
        return slots

    def least_rows(self) -> int:
        """The fewest rows that a column of a finished run has."""
        common = sum(test.is_for_all_columns for test in self._tests.values())
        expands = not any(test.has_lists for test in self._tests.values())
        planned, is_uniform = 0, common == len(self._tests)
        for test in self._configured():
            if not test.is_for_all_columns:
                is_uniform = False
                continue
            lists = filter(_is_expandable, (test.vars or {}).values())
            is_expanded = expands and not test.option("disableVarExpansion")
            planned += (self._repeats_of(test) or 1) * math.prod(
                map(len, lists if is_expanded else ())
            )
        return max(1 + max(self._tests, default=-1) if is_uniform else common, planned)

    def _configured(self) -> Iterator[Test]:
        """The tests that the configuration spells out. A file that it names may hold any number."""
        config, shared = self._config, as_object(self._config.default_test)
        crossed = (
            data | test
            for scenario in objects_in(config.scenarios)
            for data, test in product(
                *(objects_in(scenario.get(key)) for key in ("config", "tests"))
            )
        )
        for each in islice(chain(objects_in(config.tests), crossed), MAX_CASES):
            if "path" not in each and "$ref" not in each:
                options = as_object(shared.get("options")) | as_object(each.get("options"))
                test = shared | each | {"options": options, "assert": None}
                yield parse(Test, test | {"vars": as_object(test.get("vars"))})
