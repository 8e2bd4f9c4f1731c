"""Which case each of promptfoo's rows answers, and how many rows it set out to write.

promptfoo numbers each repeat of a test as a test of its own, so repeats are known by being alike.
"""

import math
from collections import Counter, defaultdict
from itertools import islice, product
from typing import Any, NamedTuple

from evalledger.domain.events import MAX_REPEATS
from evalledger.domain.pins import MAX_CASES
from evalledger.importing.base import parse
from evalledger.integrations.promptfoo.shapes import Config, Results, Row, Test

# Variables that promptfoo adds itself, and that differ between repeats.
_OWN_VARIABLES = ("__evalId", "__evalStepId", "__repeatIndex", "_conversation", "sessionId")


class Slot(NamedTuple):
    """`original` numbers the test that it repeats, or else its own."""

    case: str
    repeat: int
    original: int
    test: Test


def _count(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None


def _likeness(test: Test) -> str:
    variables = {k: v for k, v in (test.vars or {}).items() if k not in _OWN_VARIABLES}
    return repr([sorted(variables.items()), test.model_dump(exclude={"vars"})])


def _is_expandable(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


class Plan:
    """Tests that repeat equally often are cases with repeats. Otherwise each is its own case."""

    def __init__(self, results: Results, config: Config, columns: list[list[Row]]) -> None:
        self._config = config
        self._tests: dict[int, Test] = {}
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
                self._slots[place] = Slot(case, repeat * is_even, group[0], self._tests[place])

    def _place(self, results: Results, columns: list[list[Row]]) -> list[list[int]]:
        """Old rows have no test number, and are found in the table by their variables."""

        def key(variables: dict[str, Any], seen: Counter[str]) -> tuple[str, int]:
            text = repr(sorted(variables.items()))
            seen[text] += 1
            return text, seen[text]

        table, seen = [line.test or Test() for line in results.table.body], Counter[str]()
        known = {key(t.vars, seen): place for place, t in enumerate(table) if t.vars is not None}
        places: list[list[int]] = [[] for _ in columns]
        for rows, own in zip(columns, places, strict=True):
            seen.clear()
            for row in rows:
                test, place = row.test_case, row.test_idx
                if place is None:
                    place = known.setdefault(key(row.vars or {}, seen), len(known))
                    test = test or next(iter(table[place : place + 1]), None)
                test = test or Test()
                variables = {"vars": test.vars or row.vars or {}}
                self._tests.setdefault(place, test.model_copy(update=variables))
                own.append(place)
        return places

    def _repeats_of(self, test: Test) -> int | None:
        return _count(test.option("repeat")) or _count(self._config.option("repeat"))

    def _groups(self) -> list[list[int]]:
        """The places of each test's repeats. Where their number is not logged, all alike are."""
        alike = defaultdict(list)
        for place, test in sorted(self._tests.items()):
            alike[_likeness(test) if test.vars or test.assertions else place].append(place)
        groups = []
        for places in alike.values():
            size = self._repeats_of(self._tests[places[0]]) or len(places)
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
        configured = self._configured()
        if common == len(self._tests) and all(test.is_for_all_columns for test in configured):
            common = 1 + max(self._tests, default=-1)
        tests = self._tests.values()
        expands = not any(_is_expandable(v) for test in tests for v in (test.vars or {}).values())
        planned = 0
        for test in (each for each in configured if each.is_for_all_columns):
            lists = filter(_is_expandable, (test.vars or {}).values())
            is_expanded = expands and not test.option("disableVarExpansion")
            planned += (self._repeats_of(test) or 1) * math.prod(
                map(len, lists if is_expanded else ())
            )
        return max(common, planned)

    def _configured(self) -> list[Test]:
        """The tests that the configuration spells out. A file that it names may hold any number."""
        config = self._config
        listed = _objects(config.tests)
        for scenario in _objects(config.scenarios):
            pairs = product(_objects(scenario.get("config")), _objects(scenario.get("tests")))
            listed += [data | test for data, test in islice(pairs, max(0, MAX_CASES - len(listed)))]
        shared = config.default_test if isinstance(config.default_test, dict) else {}
        tests = [
            {
                **shared,
                **each,
                "options": _members(shared.get("options")) | _members(each.get("options")),
            }
            for each in listed
            if "path" not in each and "$ref" not in each
        ]
        return [
            parse(Test, each | {"vars": _members(each.get("vars")), "assert": None})
            for each in tests
        ]


def _members(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
