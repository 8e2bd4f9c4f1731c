"""Comparisons in GitHub's Markdown, short enough for a comment on a pull request."""

import heapq
from collections.abc import Iterator

from evalledger import wording
from evalledger.projections.comparison import Comparison
from evalledger.projections.diff import Diff
from evalledger.reports import comparison, side_by_side, standing
from evalledger.reports.dossier import Dossier
from evalledger.reports.markdown import MARKS, as_comment, bullets, escape, table

_MOST_LINES = 200
_MOST_CHANGES = 20
_ORDER = ("worse", "better", None)


def _table(result: Comparison) -> Iterator[str]:
    lines = list(side_by_side.lines(result))
    header = list(map(wording.sentence, side_by_side.HEADER))
    yield from table(header, lines[:_MOST_LINES], len(lines))


def _faults(dossier: Dossier) -> list[str]:
    wrong = [run for run in dossier.chosen if run.fault]
    return [f"## ❌ Run {escape(r.name)}: {standing.standing(r).headline}" for r in wrong]


def _diff(dossier: Dossier, diff: Diff) -> Iterator[str]:
    findings = list(filter(None, (comparison.lost_verdict(diff), comparison.finding(diff))))
    yield f"## {MARKS[findings[0].tone]} {'. '.join(each.headline for each in findings)}"
    yield from ("", " ".join(escape(each.meaning) for each in findings))
    yield from bullets(list(comparison.left_out(diff)))
    yield from _table(Comparison(runs=[diff.before, diff.after], pairs=[diff]))
    changes = heapq.nsmallest(_MOST_CHANGES, diff.changes, lambda c: _ORDER.index(c.direction))
    wanted = {(wording.visible(change.case), change.repeat) for change in changes}
    lines = dossier.by_id[diff.after.run_id].cases or ()
    outputs = {line[:2]: line.texts.get("output") for line in lines if line[:2] in wanted}
    has_text = any(outputs.values())
    rows = (
        [
            *(wording.case_name(each.case, each.repeat), each.direction or "changed"),
            *(
                wording.words(each.cause),
                *("; ".join(s.findings) for s in (each.before, each.after)),
            ),
            *[outputs.get((wording.visible(each.case), each.repeat)) or ""] * has_text,
        ]
        for each in changes
    )
    header = ["Case", "Change", "Cause", "Before", "After", *["Output after"] * has_text]
    yield from table(header, rows, len(diff.changes))
    fields = ([c.field, *map(wording.inline, (c.before, c.after))] for c in diff.identity_changes)
    yield from table(["Identity field", "Before", "After"], fields, len(diff.identity_changes))


def render_diff(dossier: Dossier, diff: Diff) -> Iterator[str]:
    return as_comment(_faults(dossier) or _diff(dossier, diff))


def render_comparison(dossier: Dossier, result: Comparison) -> Iterator[str]:
    title = f"## {wording.counted(len(result.runs), 'run')} side by side"
    notes = bullets(list(side_by_side.notes(result)))
    return as_comment(_faults(dossier) or [title, *_table(result), *notes])
