"""The summary of a run, which is what most commands answer with."""

from typing import Any

from pydantic import Field

from evalledger.domain.events import Purpose, Retain, RunStarted, Source
from evalledger.domain.model import Facts
from evalledger.projections.cases import CaseResult, case_result, in_case_order
from evalledger.projections.fold import Status
from evalledger.projections.identity import open_datasets
from evalledger.projections.notes import (
    Revocation,
    SignOff,
    Void,
    dependencies,
    read_notes,
    read_revocations,
    revoking,
)
from evalledger.projections.outcome import Outcome
from evalledger.projections.run import RecordedRun
from evalledger.projections.transcripts import transcript


class Summary(Outcome):
    """`totals_only` marks a run whose figures are a file's word, with no cases behind them."""

    run_id: str
    label: str | None
    suite: str
    purpose: Purpose
    source: Source
    status: Status
    started_at: str
    recorded_by: str
    key_holder: str | None
    declared_id: str
    retain: Retain
    totals_only: bool
    source_run: str | None
    source_file: str | None
    settings: Facts
    tags: dict[str, str] = {}
    voided: Void | None = None
    revocations: list[Revocation] = []
    sign_offs: list[SignOff] = []
    cases: list[CaseResult] | None = Field(None, exclude_if=lambda cases: cases is None)


def case_results(run: RecordedRun, *, details: bool = False) -> list[CaseResult]:
    return in_case_order(
        case_result(run.suite, each.trial, each.judged_entry.content(), transcript(each) or None)
        if details
        else case_result(run.suite, each.trial)
        for each in run.trials()
    )


def summarize(run: RecordedRun, *, cases: bool = False, details: bool = False) -> Summary:
    """Fold the run from its events."""
    results = case_results(run, details=details) if cases or details else None
    if results and details:
        results = _with_inputs(run, results)
    return summary_of(run, run.outcome, run.fold.status, cases=results)


def _with_inputs(run: RecordedRun, results: list[CaseResult]) -> list[CaseResult]:
    failed, dataset = {each.id for each in results if not each.passed}, open_datasets(run)[0]
    rows = dataset.rows if dataset else ()
    inputs = {row.id: row.parse() for row in rows if row.id in failed and row.body}
    return [
        each if each.passed else each.model_copy(update={"input": inputs.get(each.id)})
        for each in results
    ]


def summary_of(
    run: RecordedRun, outcome: Outcome, status: Status, *, cases: list[CaseResult] | None = None
) -> Summary:
    notes = read_notes(run.evidence, run.id)
    remarks = {
        "voided": notes.void,
        "revocations": revoking(read_revocations(run.evidence), dependencies(run.started)),
        "sign_offs": notes.sign_offs,
    }
    return bare_summary(run, outcome, status).model_copy(update={**remarks, "cases": cases})


def bare_summary(run: RecordedRun, outcome: Outcome, status: Status) -> Summary:
    """Without what was said of the run in other streams."""
    return Summary(
        **vars(outcome),
        **declared_fields(run.started),
        run_id=run.id,
        status=status,
        started_at=run.started_at,
        key_holder=run.evidence.authority.holder(run.started.by.key),
    )


def declared_fields(started: RunStarted) -> dict[str, Any]:
    """The fields of a summary that are fixed when the run starts."""
    names = Summary.model_fields.keys() - Outcome.model_fields.keys()
    shared = {name: value for name, value in vars(started).items() if name in names}
    return {**shared, "recorded_by": started.by.key}
