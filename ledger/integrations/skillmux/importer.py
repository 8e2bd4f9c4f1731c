"""Skillmux's `eval --json` reports, as runs of the routing suite."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from evalledger.domain.errors import InputError
from evalledger.domain.events import TotalsReported
from evalledger.domain.identity import Runtime
from evalledger.domain.metrics import Metric
from evalledger.domain.model import Number, validated
from evalledger.domain.pins import Dataset
from evalledger.domain.suites.routing.ranks import Labels, Routed
from evalledger.domain.suites.routing.scoring import RoutingTally
from evalledger.domain.suites.routing.suite import LABELS_HINT, NAME, routing_suite
from evalledger.domain.trials import Answer
from evalledger.files.records import read_records
from evalledger.files.text import read_json
from evalledger.importing.base import (
    Context,
    ImportedRun,
    Shape,
    SourceFile,
    parse,
    reading,
)
from evalledger.importing.logs import contradiction
from evalledger.importing.privacy import Screen
from evalledger.inputs.policies import require_metrics
from evalledger.recording.declaration import Declaration, plan_for
from evalledger.recording.drafting import Job

_TOOL = "skillmux"
_WRONG_DATASET = "Give the dataset that the report was made from, or none."


class _Case(Routed):
    query: str
    expected: list[str] = Field(validation_alias=AliasChoices("relevant_skill_ids", "expected"))


class _Report(Shape):
    queries: int
    judged_queries: int | None = None
    lexical: dict[str, Number]
    hybrid: dict[str, Number]
    cases: list[_Case] = Field(min_length=1)


def read_skillmux(source: SourceFile, context: Context) -> list[ImportedRun] | None:
    members = source.first
    if not members.keys() >= {"schema_version", "ok", "target", "data"}:
        return None
    with reading(source.path):
        if members["ok"] is not True:
            raise InputError("BAD_IMPORT", "Skillmux failed, and wrote no report", "Run it again.")
        if members["schema_version"] != 1:
            raise InputError("BAD_IMPORT", "its schema_version is not 1", "Upgrade evalledger.")
        return [_run(parse(_Report, source.document()["data"]), context)]


def _run(report: _Report, context: Context) -> ImportedRun:
    is_old, screen = report.judged_queries is None, Screen(context.redactor)
    rows = _given_rows(context.datasets) or [
        {"query": case.query, "relevant_skill_ids": case.expected} for case in report.cases
    ]
    rows = [{"id": f"q{position:03}", **row} for position, row in enumerate(rows, 1)]
    if is_old:
        # That version drops the queries with no expected skill as it loads them.
        asked = {case.query for case in report.cases}
        rows = [row for row in rows if row["relevant_skill_ids"] or row["query"] in asked]
    dataset = Dataset.of(screen.content(rows), NAME)
    places = _join(report.cases, rows)

    suite = routing_suite("old" if is_old else "new", context.policy)
    if context.policy:
        require_metrics(context.policy, RoutingTally(suite.shape, {}, 1).measures().metrics)
    settings = Counter(case.recall_settings for case in report.cases).most_common(1)[0][0]
    declared = Declaration(
        suite=suite,
        dataset=dataset,
        runtime=Runtime(provider=_TOOL, model=_TOOL, adapter=_TOOL, settings=settings.model_dump()),
        plan=plan_for([dataset.rows[i].id for i in places], partial=len(places) < len(rows)),
        source="imported",
        policy_chosen_after=context.policy is not None,
    )

    def work() -> Iterator[Job | TotalsReported]:
        yield _totals(report, screen)
        for routed, place in zip(report.cases, places, strict=True):
            row, output = dataset.rows[place], routed.model_dump(include=set(Routed.model_fields))
            case = suite.case(row.id, row.parse(), None)
            answer = Answer(output, None, _TOOL, _TOOL, routed.latency_ms)
            # The labels are pinned redacted, so that is how the answer must meet them.
            judgement = suite.judge(case, 0, answer._replace(output=screen.content(output)), {})
            yield Job(case, 0, answer, judgement=judgement)

    return ImportedRun(declared, work())


def _given_rows(paths: Sequence[Path]) -> list[dict[str, Any]] | None:
    if not paths:
        return None
    if len(paths) > 1:
        raise InputError("AMBIGUOUS_DATASET", "a report takes one dataset", "Leave the others out.")
    path, rows = paths[0], []
    listed = read_json(path) if path.suffix.lower() == ".json" else path
    listed = listed.get("cases") if isinstance(listed, dict) else listed
    for place, row in read_records(listed) if isinstance(listed, list | Path) else ():
        with reading(place):
            validated(Labels, row, "BAD_DATASET", LABELS_HINT)
        rows.append(dict(row))
    if not rows:
        raise InputError("BAD_DATASET", f"{path} has no cases", LABELS_HINT)
    return rows


def _join(cases: list[_Case], rows: list[dict[str, Any]]) -> list[int]:
    """The place in `rows` of each case. A repeated query takes its rows in order."""
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for place, row in enumerate(rows):
        waiting[row["query"]].append(place)
    places = []
    for position, case in enumerate(cases, 1):
        if not waiting[case.query]:
            problem = f"the query of case {position} is not in the dataset"
            raise InputError("WRONG_DATASET", problem, _WRONG_DATASET)
        places.append(waiting[case.query].popleft())
        if set(case.expected) != set(rows[places[-1]]["relevant_skill_ids"]):
            problem = f"case {position} expects other skills than the dataset does"
            raise InputError("WRONG_DATASET", problem, _WRONG_DATASET)
    return places


def _totals(report: _Report, screen: Screen) -> TotalsReported:
    counts = {
        "queries": (report.queries, len(report.cases)),
        "judged_queries": (report.judged_queries, sum(bool(c.expected) for c in report.cases)),
    }
    return TotalsReported(
        metrics={
            screen.name(f"{stage}/{name}"): Metric(value=value)
            for stage, figures in (("lexical", report.lexical), ("hybrid", report.hybrid))
            for name, value in figures.items()
        },
        limitations=[
            contradiction(f"The file reports {name} as {stated}; its cases give {found}.")
            for name, (stated, found) in counts.items()
            if stated not in (None, found)
        ],
    )
