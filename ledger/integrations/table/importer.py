"""A table with a row for each answer and a column for each score. Each model in it is a run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from evalledger.domain.documents import digest
from evalledger.domain.errors import InputError, some_of
from evalledger.domain.model import whole_number
from evalledger.domain.suites.imported.figures import Figure
from evalledger.domain.trials import Answer
from evalledger.files.parquet import read_parquet
from evalledger.files.records import read_json_records
from evalledger.files.tables import is_table, read_table
from evalledger.files.unpacking import format_suffix
from evalledger.importing.base import Context, ImportedRun, SourceFile, reading
from evalledger.importing.logs import Log, Sample, latency, run_of, scored
from evalledger.importing.privacy import Screen, extended
from evalledger.integrations.table.mapping import TableMapping

_SUFFIXES = (".parquet", ".json", ".jsonl", ".ndjson")
_WORDS = dict.fromkeys(("true", "yes", "pass", "passed", "correct"), 1.0)
_WORDS |= dict.fromkeys(("false", "no", "fail", "failed", "incorrect"), 0.0)
_NO_ERROR = ("", "false", "0", "none", "null", "nan")
_SUMMARY = re.compile(r"(?i)(?:grand |sub-?)?(?:totals?|sum|mean|average|avg|overall|all):?")
Cells = Mapping[str | None, Any]


def _bad(problem: str, hint: str) -> InputError:
    return InputError("BAD_IMPORT", problem, hint)


def _text(cell: Any) -> str:
    """A column of whole numbers that has a gap is often written as floats."""
    return "" if cell is None else str(cell if (n := whole_number(cell)) is None else n).strip()


def _number(cells: Cells, column: str | None) -> float | None:
    """None for an empty cell, and for NaN."""
    if not (text := _text(cells.get(column)).lower()):
        return None
    try:
        return _WORDS[text] if text in _WORDS else extended(float(text.replace("_", " ")))
    except ValueError:
        hint = "Write a number with a decimal point, true or false, pass or fail, or nothing."
        raise _bad(f"{column!r} holds {text[:12]!r}, which is no number", hint) from None


@dataclass(frozen=True)
class TableImporter:
    mapping: TableMapping

    def __call__(self, source: SourceFile, context: Context) -> list[ImportedRun] | None:
        path, columns = source.path, self.mapping.columns
        if not (source.is_named or is_table(path) or format_suffix(path) in _SUFFIXES):
            return None
        screen, seen = Screen(context.redactor), set[str | None]()
        runs: dict[str, list[tuple[str, Cells]]] = defaultdict(list)
        for place, cells in self._rows(source):
            seen.update(cells)
            runs[_text(cells.get(columns.model)) or self.mapping.model].append((place, cells))
        with reading(path):
            if not runs:
                raise _bad("it has no rows", "Run the evaluation first.")
            if absent := [name for name in columns.named if name not in seen]:
                hint = f"It has: {some_of(sorted(map(str, seen)), 30)}."
                raise _bad(f"it has no column {absent[0]!r}", hint)
            return [run_of(self._log(*each, screen), context) for each in runs.items()]

    def _rows(self, source: SourceFile) -> Iterator[tuple[str, Cells]]:
        rows: Iterable[tuple[str, Any]]
        if is_table(source.path):
            rows = read_table(source.path, self.mapping.table, "Set `encoding` under [table].")
        elif format_suffix(source.path) == ".parquet":
            rows = read_parquet(source.path)
        else:
            rows = read_json_records(source.path)
        for place, row in rows:
            if not isinstance(row, dict):
                raise _bad(f"{place}: expected an object", "Write one for each answer.")
            yield place, {name.strip().lower(): cell for name, cell in row.items()}

    def _samples(self, rows: list[tuple[str, Cells]], screen: Screen) -> Iterator[Sample]:
        """Repeats are numbered in the order of their column, whatever it starts at."""
        columns, taken = self.mapping.columns, set[tuple[str, str]]()
        labels = {_text(cells.get(columns.repeat)) for _, cells in rows}
        repeats = {label: n for n, label in enumerate(sorted(labels, key=lambda s: (len(s), s)))}
        for number, (place, cells) in enumerate(rows, 1):
            with reading(place):
                if not (case := _text(cells.get(columns.case)) if columns.case else str(number)):
                    raise _bad(f"{columns.case!r} is empty", "Name each case.")
                if not _text(cells.get(columns.output)) and self._is_summary(cells):
                    raise _bad("it looks like a row of totals", "Remove it.")
                label = _text(cells.get(columns.repeat))
                if (case, label) in taken:
                    hint = "Map the column that tells its rows apart as `repeat` or `model`."
                    raise InputError("DUPLICATE_CASE", f"case {case!r} comes twice", hint)
                taken.add((case, label))
                row = {"input": cells.get(columns.input), "target": cells.get(columns.target)}
                items = [scored(screen.name(name), _number(cells, name)) for name in columns.scores]
                answer = self._answer(cells)
            # A failed call has only such scores as the table gives it.
            items = [item for item in items if not (answer.error and item.score is None)]
            yield Sample(screen.name(case), repeats[label], row, answer, items)

    def _is_summary(self, cells: Cells) -> bool:
        first = next(filter(None, map(_text, cells.values())), "")
        return bool(_SUMMARY.fullmatch(first)) and not _text(cells.get(self.mapping.columns.error))

    def _answer(self, cells: Cells) -> Answer:
        columns = self.mapping.columns
        if _text(cells.get(columns.error)).lower() not in _NO_ERROR:
            return Answer(error="SAMPLE_ERROR")
        latency_ms = latency(_number(cells, columns.latency_ms))
        return Answer(cells.get(columns.output), latency_ms=latency_ms)

    def _log(self, model: str, rows: list[tuple[str, Cells]], screen: Screen) -> Log:
        mapping, samples = self.mapping, list(self._samples(rows, screen))
        repeats = 1 + max(sample.repeat for sample in samples)
        reducer = "mean" if repeats > 1 else None
        return Log(
            rules="table.v1",
            task=mapping.name,
            provider=mapping.provider,
            model=model,
            settings={"repeat": repeats} if reducer else {},
            screen=screen,
            samples=samples,
            figures=[
                Figure(name=name, check=name, statistic="mean", reducer=reducer)
                for name in dict.fromkeys(map(screen.name, mapping.columns.scores))
            ],
            part=digest([ascii(model), mapping.columns.model_dump()]),
        )
