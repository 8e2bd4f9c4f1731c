"""Every test in the files that pytest opened, before any option picks among them."""

import ast
import inspect
import linecache
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import pytest

from evalledger.domain.documents import digest
from evalledger.integrations.pytest.values import as_json


class Catalog(NamedTuple):
    """`tests` has the fields of each test by node ID, in the order of their definition.

    `files` are those that were read to their end, and `broken` the files and folders that were not.
    """

    tests: dict[str, dict[str, Any]]
    files: list[str]
    broken: list[str]


def file_of(node_id: str) -> str:
    return node_id.partition("::")[0]


class Collection:
    def __init__(self) -> None:
        # None where the collector failed or was skipped.
        self._children: dict[pytest.Collector, Sequence[Any] | None] = {}

    def note(self, collector: pytest.Collector, report: pytest.CollectReport) -> None:
        self._children[collector] = list(report.result) if report.passed else None

    def _items_of(self, collector: pytest.Collector) -> Iterator[pytest.Item]:
        # Naming a test leaves its neighbours' classes unopened, and --lf reports files as empty.
        if collector not in self._children or self._children[collector] == []:
            self._children[collector] = None
            with suppress(Exception, pytest.skip.Exception, pytest.fail.Exception):
                self._children[collector] = list(collector.collect())
        for child in self._children[collector] or ():
            yield from [child] if isinstance(child, pytest.Item) else self._items_of(child)

    def catalog(self, session: pytest.Session) -> Catalog:
        files = [each for each in self._children if isinstance(each, pytest.File)]
        items = [*(item for file in files for item in self._items_of(file)), *session.items]
        broken = {file_of(each.nodeid) for each, found in self._children.items() if found is None}
        tests = {item.nodeid: _fields(item) for item in dict.fromkeys(items)}
        return Catalog(tests, sorted({each.nodeid for each in files} - broken), sorted(broken))


def _fields(item: pytest.Item) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if code := getattr(inspect.unwrap(getattr(item, "function", len)), "__code__", None):
        fields["code"] = _bodies_in(code.co_filename).get(code.co_firstlineno)
    if callspec := getattr(item, "callspec", None):
        # An object's own text may hold its address, and would make each run a new dataset.
        fields["parameters"] = as_json(callspec.params, lambda other: type(other).__name__)
    return fields


@cache
def _bodies_in(path: str) -> dict[int, str]:
    """Each function's digest by its first line. Its name, marks, comments and layout stay out."""
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except SyntaxError:
        return {}
    return {
        min(each.lineno for each in (node, *node.decorator_list)): digest(
            [ascii(ast.unparse(line)) for line in node.body[bool(ast.get_docstring(node)) :]]
        )
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
