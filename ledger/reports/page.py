"""The HTML pages. Each is one file, which may run only its own script and can load nothing."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evalledger import wording
from evalledger.domain.identity import fields
from evalledger.domain.proofs.encoding import format_base64
from evalledger.projections.comparison import Comparison
from evalledger.projections.diff import Diff
from evalledger.reports import comparison, history, measures, side_by_side, standing
from evalledger.reports.cases import CaseLine, shown_text
from evalledger.reports.dossier import Dossier, ReportedRun

_ROWS_WITHOUT_SCRIPTS = 100
_LINKS_FOR_A_GATE = 8
_MOST_SHARED_RESULTS = 4096
_ROWS_AT_ONCE = 64
_MOST_CHANGES = 300


def _script_data(value: Any) -> Markup:
    """JSON that cannot close its script element, or open a comment in it."""
    return Markup(orjson.dumps(value).decode().replace("<", "\\u003c"))


class CaseTable:
    """A run's cases: the first few as plain rows, and all as data that the script pages through.

    A row of data is `[name, result, latency, texts]`, less its empty end. Most cases share their
    result with others, and then it is an index into the list of results.
    """

    def __init__(self, run: ReportedRun) -> None:
        self._lines = run.cases or ()
        self._results: dict[tuple[Any, ...], int] = {}
        self._gates: dict[str, tuple[int, ...]] = defaultdict(tuple)
        #: For each failed gate, the cases that it links to.
        self.linked: dict[str, list[str]] = {}
        for number, (gate, cases) in enumerate(
            run.replay.failed_gates.items() if run.replay else ()
        ):
            self.linked[gate] = list(map(wording.visible, cases[:_LINKS_FOR_A_GATE]))
            for case in cases:
                self._gates[wording.visible(case)] += (number,)
        linked = {case for cases in self.linked.values() for case in cases}
        self.first: list[CaseLine] = heapq.nsmallest(
            _ROWS_WITHOUT_SCRIPTS, self._lines, lambda line: (line.id not in linked, line.passed)
        )
        self.anchors = {line.id: number for number, line in reversed(list(enumerate(self.first)))}

    def _row(self, line: CaseLine) -> list[Any]:
        gates = self._gates.get(line.id, ())
        result = (line.passed, line.fixture, line.findings, line.level, line.gap, gates)
        if len(self._results) < _MOST_SHARED_RESULTS:
            self._results.setdefault(result, len(self._results))
        row = [line.name, self._results.get(result, result), line.latency_ms, line.texts]
        return row if line.texts else row[: 2 if line.latency_ms is None else 3]

    def data(self) -> Iterator[Markup]:
        rows, comma = map(self._row, self._lines), Markup()
        yield Markup('{"rows":[')
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            yield comma + _script_data(batch)[1:-1]
            comma = Markup(",")
        yield Markup('],"results":') + _script_data(list(self._results)) + Markup("}")


def _asset(name: str) -> tuple[Markup, str]:
    """The text to inline, and its hash for the Content-Security-Policy."""
    source = (files("evalledger.reports") / "templates" / name).read_text(encoding="utf-8")
    return Markup(source), format_base64(hashlib.sha256(source.encode()).digest())


def _finalize(value: Any) -> Any:
    return wording.visible(value) if type(value) is str else "" if value is None else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evalledger.reports"),
        autoescape=True,
        finalize=_finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "title": lambda name: wording.sentence(wording.words(name)),
        "words": wording.words,
        "counted": wording.counted,
        "moment": wording.moment,
        "text": shown_text,
        "inline": wording.inline,
        "base64": format_base64,
        "number": "{:,}".format,
    }
    environment.globals |= {
        "assets": {"style": _asset("page.css"), "script": _asset("page.js")},
        "history": history,
        "measures": measures,
        "say": standing,
        "wording": wording,
        "CaseTable": CaseTable,
        "fields": fields,
    }
    return environment


def render(dossier: Dossier) -> Iterator[str]:
    return _environment().get_template("report.html").generate(dossier=dossier)


def render_diff(dossier: Dossier, diff: Diff) -> Iterator[str]:
    """Shows the changes for the worse first, with whatever text of theirs is disclosed."""
    order = ("worse", "better", None)
    changes = heapq.nsmallest(_MOST_CHANGES, diff.changes, lambda c: order.index(c.direction))
    wanted = {(wording.visible(change.case), change.repeat) for change in changes}
    runs = dossier.by_id[diff.before.run_id], dossier.by_id[diff.after.run_id]
    texts = [
        {key: line.texts for line in run.cases or () if (key := line[:2]) in wanted} for run in runs
    ]
    template = _environment().get_template("diff.html")
    return template.generate(
        dossier=dossier, diff=diff, comparison=comparison, runs=runs, changes=changes, texts=texts
    )


def render_comparison(dossier: Dossier, result: Comparison) -> Iterator[str]:
    template = _environment().get_template("compare.html")
    return template.generate(dossier=dossier, result=result, side_by_side=side_by_side)
