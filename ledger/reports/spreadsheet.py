"""CSV with a row for each trial, in which no cell can be taken for a formula."""

import csv
import re
from collections.abc import Iterator

from evalledger.reports.cases import TEXTS
from evalledger.reports.dossier import Dossier
from evalledger.reports.standing import standing
from evalledger.wording import visible

_HEADER = [
    *("run_id", "label", "run_standing", "case", "repeat", "passed", "fixture", "published"),
    *("findings", "evidence", "latency_ms"),
]
# The last four are the full-width forms, which some locales also take.
_FORMULA = re.compile(r"\t|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


class _Echo:
    def write(self, line: str) -> str:
        return line


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def render(dossier: Dossier) -> Iterator[str]:
    """Starts with a byte order mark, without which Excel does not read UTF-8."""
    writer = csv.writer(_Echo())
    disclosed = {name for run in dossier.shown if run.cases for name in run.cases.texts}
    texts = [name for name in TEXTS if name in disclosed]
    yield "\ufeff" + writer.writerow([*_HEADER, *texts])
    for run in dossier.subjects:
        about = [run.id, visible(run.started.label or ""), standing(run).headline]
        for line in run.cases or ():
            cells = [
                *(*about, line.id, line.repeat, line.passed, line.fixture, line.published),
                *(line.findings.replace("\n", "; "), line.evidence, line.latency_ms),
                *map(line.texts.get, texts),
            ]
            yield writer.writerow(map(_cell, cells))
