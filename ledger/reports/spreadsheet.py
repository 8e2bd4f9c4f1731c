"""Tidy CSV, with a row for each trial and a column for each check. No cell can be a formula."""

import csv
import json
import re
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any

from evalledger import wording
from evalledger.domain.suites.checks import spending
from evalledger.domain.trials import Trial
from evalledger.projections.run import RecordedRun
from evalledger.reports.cases import TEXTS, CaseLine
from evalledger.reports.dossier import Dossier, ReportedRun
from evalledger.reports.standing import standing

_HEADER = [
    *("run_id", "label", "run_standing", "case", "repeat", "passed", "fixture", "published"),
    *("findings", "evidence", "latency_ms", "model", "suite", "date", "subject", "tags"),
    *("error", "steps", "input_tokens", "output_tokens", "total_tokens"),
]
_OF_LINE = ("repeat", "passed", "fixture", "published", "evidence", "latency_ms")
_TAKEN = {*_HEADER, *TEXTS}
# The last four are the full-width forms, which some locales also take.
_FORMULA = re.compile(r"\t|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


class _Echo:
    def write(self, line: str) -> str:
        return line


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA.match(value)) + wording.visible(value)


def _of_run(run: ReportedRun) -> dict[str, Any]:
    started = run.started
    return {
        "run_id": run.id,
        "label": started.label,
        "run_standing": standing(run).headline,
        "model": started.runtime.model,
        "suite": started.suite,
        "date": run.started_at,
        "subject": wording.subject(vars(started.runtime)),
        "tags": wording.pairs(started.tags),
        **{f"tag.{name}": value for name, value in started.tags.items()},
    }


def _of_trial(trial: Trial, line: CaseLine) -> dict[str, Any]:
    """A check's cell is empty where it gave no result, as when the call failed."""
    spent, split = spending.tokens(trial, None), spending.tokens_in_and_out(trial)
    row = {
        "case": line.id,
        **{name: getattr(line, name) for name in _OF_LINE},
        "findings": line.findings.replace("\n", "; "),
        "error": trial.reply.error,
        "steps": len(trial.steps),
        **dict(zip(("input_tokens", "output_tokens"), split or (), strict=False)),
        "total_tokens": spent.amount if spent.is_known else None,
    }
    for each in trial.judged.results:
        if each.check:
            name = f"check.{each.check}" if each.check.lower() in _TAKEN else each.check
            row[name] = None if each.undecided else each.passed
            if each.score is not None:
                row[f"{name}.score"] = each.score
            if each.predicted_class:
                row[f"{name}.class"] = each.predicted_class
    return row


def _rows(dossier: Dossier) -> Iterator[dict[str, Any]]:
    for run in dossier.subjects:
        if run.cases:
            about, trials = _of_run(run), RecordedRun(dossier.view, run.id).trials()
            for line, recorded in zip(run.cases, trials, strict=True):
                yield about | _of_trial(recorded.trial, line) | line.texts


def render(dossier: Dossier) -> Iterator[str]:
    """Starts with a byte order mark, without which Excel does not read UTF-8."""
    writer, names = csv.writer(_Echo()), dict.fromkeys(_HEADER)
    # The columns are known only once every trial has been seen.
    with TemporaryFile("w+", encoding="ascii") as spool:
        for row in _rows(dossier):
            names |= dict.fromkeys(row)
            spool.write(json.dumps(row) + "\n")
        header = sorted(names, key=lambda name: name in TEXTS)
        yield "\ufeff" + writer.writerow(map(_cell, header))
        spool.seek(0)
        for row in map(json.loads, spool):
            yield writer.writerow(_cell(row.get(name)) for name in header)
