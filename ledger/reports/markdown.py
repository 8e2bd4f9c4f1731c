"""A summary in GitHub's Markdown, short enough for a comment on a pull request."""

import heapq
import html
import re
from collections.abc import Iterable, Iterator, Sequence

from evalledger.reports import standing
from evalledger.reports.dossier import Dossier, ReportedRun
from evalledger.reports.measures import gated, ungated
from evalledger.reports.tones import Standing
from evalledger.wording import clipped, counted, matrix, moment, visible

# A comment holds 65,536 characters. The rest is left for whatever a job adds.
_MOST_BYTES = 60_000
_MOST_ROWS = 40
_MOST_CASES = 20
# Metrics with no threshold are listed only while the table is this short.
_FEW_METRICS = 12
_LONGEST_TEXT = 300
MARKS = {"good": "✅", "warn": "⚠️", "bad": "❌", "none": "⚪"}
# An underscore inside a word means nothing, and codes are easier to search for without escapes.
_MARKUP = re.compile(r"[\\`*\[\]|~#$!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
# Mentions, references and bare links are found after escapes are undone, so a word joiner, which
# shows as nothing, has to split them.
_LINKED = re.compile(r"@|#|:(?=//)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)


def escape(text: str) -> str:
    line = clipped(" ".join(visible(text).split()), _LONGEST_TEXT)
    line = html.escape(_MARKUP.sub(r"\\\g<0>", line), quote=False)
    return _LINKED.sub("\\g<0>\u2060", line)


def _marked(shown: Standing) -> str:
    return f"{MARKS[shown.tone]} {shown.headline}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], total: int) -> Iterator[str]:
    lines = ["| " + " | ".join(map(escape, row)) + " |" for row in rows]
    if lines:
        yield from ("", "| " + " | ".join(header) + " |", "|" + " --- |" * len(header), *lines)
    if total > len(lines):
        yield from ("", f"And {total - len(lines):,} more, which the HTML report shows.")


def bullets(lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield ""
    yield from (f"- {escape(line)}" for line in lines[:_MOST_ROWS])
    if len(lines) > _MOST_ROWS:
        yield f"- And {len(lines) - _MOST_ROWS:,} more."


def _figures(run: ReportedRun) -> Iterator[str]:
    if run.replay is None or run.fault:
        return
    measures, others = gated(run.replay), ungated(run.replay)
    total = len(measures) + len(others)
    measures += others[: max(0, _FEW_METRICS - len(measures))]
    yield from table(
        ["Metric", "Result", "95% interval", "Policy", "State"],
        (
            [m.name, m.result, m.interval, m.requirement, m.state and f"{MARKS[m.tone]} {m.state}"]
            for m in measures[:_MOST_ROWS]
        ),
        total,
    )
    for check, confusion in run.replay.confusion.items():
        shown = matrix(check, confusion)
        yield from ("", escape(shown.caption) + ".")
        yield from table(list(map(escape, shown.header)), shown.rows, len(shown.rows))
    gates = list(run.replay.failed_gates.items())
    yield from table(
        ["Failed gate", "Cases", "The first of them"],
        ([gate, f"{len(cases):,}", ", ".join(cases[:5])] for gate, cases in gates[:_MOST_ROWS]),
        len(gates),
    )
    if run.cases and run.tally and run.tally.failed:
        first = heapq.nsmallest(_MOST_CASES, run.cases, lambda line: line.passed)
        failed = [line for line in first if not line.passed]
        names = ("steps", "output", "judge", "details")
        texts = [name for name in names if any(name in c.texts for c in failed)]
        rows = (
            [c.name, c.findings.replace("\n", "; "), *(c.texts.get(name, "") for name in texts)]
            for c in failed
        )
        header = ["Failed case", "Findings", *map(str.capitalize, texts)]
        yield from table(header, rows, run.tally.failed)


def _run(run: ReportedRun, dossier: Dossier) -> Iterator[str]:
    own, gate, started = standing.standing(run), standing.gate_standing(run), run.started
    is_held_back = run.counts and standing.qualifies(run) and not (run.gate and run.gate.passed)
    held_back = f"{MARKS[gate.tone]} Release gate closed. This run: {own.headline}"
    yield f"## {held_back if is_held_back else _marked(own)}"
    yield ""
    yield escape(f"Run {run.name}: model {started.runtime.model}, suite {started.suite}.")
    yield escape(own.meaning)
    yield from bullets(standing.reasons(run))
    yield from ("", f"**Release gate: {_marked(gate)}.** {gate.meaning}")
    yield from bullets(standing.gate_reasons(run, dossier))
    yield from _figures(run)
    codes = [f"verdict `{run.replay.verdict}`"] if run.replay and run.replay.verdict else []
    codes += [f"gate `{run.gate.status}`"] if run.gate else []
    yield from ("", " ".join(map(escape, standing.evidence(run))), "")
    codes = [f"Run `{run.id}`", f"source `{started.source}`", *([] if run.fault else codes)]
    yield f"{', '.join(codes)}, identity `{started.declared_id}`."
    yield ""


def _ledger(dossier: Dossier) -> Iterator[str]:
    runs = dossier.shown
    yield f"## {counted(len(runs), 'run')} in {escape(dossier.view.checkpoint.origin)}"
    rows = (
        [
            *(run.name, moment(run.started_at), run.started.suite, run.started.runtime.model),
            *(_marked(standing.standing(run)), _marked(standing.gate_standing(run))),
            run.gate.history_lines()[0].removeprefix("History: ") if run.gate else "",
        ]
        for run in runs[:_MOST_ROWS]
    )
    header = ["Run", "Started", "Suite", "Model", "Verdict", "Release gate", "History"]
    yield from table(header, rows, len(runs))
    if not dossier.complete:
        yield from ("", standing.PARTIAL)


def render(dossier: Dossier) -> Iterator[str]:
    parts = [_run(run, dossier) for run in dossier.chosen] or [_ledger(dossier)]
    return as_comment(line for part in parts for line in part)


def as_comment(lines: Iterable[str]) -> Iterator[str]:
    size = 0
    for line in lines:
        if (size := size + len(line.encode()) + 1) > _MOST_BYTES:
            yield "\nThe rest would not fit in a comment. The HTML report has it.\n"
            return
        yield line + "\n"
