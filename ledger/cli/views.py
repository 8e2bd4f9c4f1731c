"""Results as people read them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from evalledger import wording
from evalledger.cli.terminal import Styled, mark, say, table, verdict
from evalledger.domain.errors import some_of

if TYPE_CHECKING:
    from evalledger.domain.identity import FieldChange
    from evalledger.domain.metrics import Metric
    from evalledger.domain.policy import Threshold
    from evalledger.projections.cases import CaseResult
    from evalledger.projections.changes import Change
    from evalledger.projections.listing import RunLine
    from evalledger.projections.replay import Replay
    from evalledger.projections.summary import Summary
    from evalledger.sharing.verification import Verification
    from evalledger.sharing.witnesses import Cosignature

_MOST_SHOWN = 50
_LONGEST_VALUE = 400


def title(run: Summary) -> str:
    return f"{run.run_id} ({run.label})" if run.label else run.run_id


def standing(run: Summary | RunLine) -> Styled:
    """The verdict, or why there is none."""
    if run.status != "concluded" and run.verdict is None:
        return Styled(run.status, "yellow", bold=True)
    shown = verdict(run.verdict)
    caveats: dict[str, object] = {
        "suspended": run.status == "suspended",
        "rescore": run.source_run,
        "voided": run.voided,
        "revoked": run.revocations,
        "contradicted": run.is_contradicted,
    }
    notes = [word for word, applies in caveats.items() if applies]
    return Styled(f"{shown.text} ({', '.join(notes)})") if notes else shown


def figure(metric: Metric | None, *thresholds: Threshold) -> str:
    if metric is None:
        return "unknown"
    return f"{metric} = {wording.figure(metric, thresholds)}" if metric.denominator else str(metric)


def _answerer(run: Summary) -> str:
    runtime = run.identity["runtime"]
    return "the dataset's own answers" if runtime["mode"] == "fake" else f"model {runtime['model']}"


def show_verdict(run: Summary) -> None:
    say(standing(run), f"  {run.suite}, {_answerer(run)}")
    if run.status == "concluded" and run.verdict is None:
        why = "it is diagnostic" if run.purpose == "diagnostic" else "it leaves cases out"
        why = why if run.thresholds or run.gates else "it has no policy"
        say(f"  There is no verdict because {why}.")
    for reason in run.reasons():
        say("  - ", reason)
    if run.counts.errors:
        errors = ", ".join(f"{code} {count}" for code, count in run.counts.errors.items())
        say("  - Failed calls: ", errors, ".")
    if run.voided:
        say(f"  - Voided on {run.voided.time[:10]}: ", run.voided.reason or "(reason withheld)")
    for each in run.revocations:
        say(f"  - The {each.name} was revoked: ", each.reason or "(reason withheld)")
    for sign_off in run.sign_offs:
        say(f"  - Signed off on {sign_off.date[:10]} by ", sign_off.key)


def show_metrics(run: Summary) -> None:
    """Metrics with a threshold come first."""
    rows: list[list[object]] = []
    for each in run.thresholds:
        metric, wanted = run.metrics.get(each.metric), f"{each}{', critical' * each.critical}"
        rows.append(
            [
                each.metric,
                figure(metric, each),
                wording.interval(metric, [each]),
                wanted,
                mark(each.passed),
            ]
        )
    gated = {each.metric for each in run.thresholds}
    rows += [
        [n, figure(m), wording.interval(m), "", ""]
        for n, m in run.metrics.items()
        if n not in gated
    ]
    header = ["metric", "result", "95% interval", "policy", ""]
    if not run.totals_only and any(metric.reported is not None for metric in run.metrics.values()):
        header.append("reported")
        for row in rows:
            reported = getattr(run.metrics.get(str(row[0])), "reported", None)
            row.append("" if reported is None else f"{reported:.6g}")
    table(header, rows)


def show_summary(run: Summary, *, every_case: bool = True, failures: bool = False) -> None:
    show_verdict(run)
    say()
    show_metrics(run)
    for check, confusion in run.confusion.items():
        matrix = wording.matrix(check, confusion)
        say()
        say(matrix.caption)
        table(matrix.header, matrix.rows)
    if run.cases is not None and every_case:
        say()
        show_cases(run.cases)
    if failures:
        show_failures(run.cases or [], every_case=every_case)
    say()
    counts, evidence = run.counts, f"{run.purpose}, source {run.source}"
    judged = "totals only" if run.totals_only else f"{counts.judged} of {counts.planned} judged"
    facts = [
        ("run", f"{title(run)}: {evidence}, {judged}"),
        ("ID", run.qualification_id),
        ("subject", wording.subject(run.identity["runtime"])),
        ("tags", wording.pairs(run.tags)),
        ("rescores", run.source_run),
        *(
            (title, ", ".join(f"{count:,} {kind}" for kind, count in usage.items()))
            for title, usage in (("tokens", counts.usage), ("judge's tokens", counts.judge_usage))
        ),
        (
            "recorded",
            f"{run.started_at} by {run.key_holder or 'key'} {run.recorded_by.split('+')[1]}",
        ),
    ]
    table([], [fact for fact in facts if fact[1]])


def findings(case: CaseResult) -> str:
    return "; ".join(case.findings + [wording.counted(case.steps, "step")] * bool(case.steps))


def show_cases(cases: list[CaseResult]) -> None:
    rows = [
        [wording.case_name(case.id, case.repeat), mark(case.passed), findings(case)]
        for case in cases
    ]
    table(["case", "", "findings"], rows)


def show_failures(cases: list[CaseResult], *, every_case: bool) -> None:
    """What the failing cases were asked, and what they said. `every_case` adds others' steps."""
    failing = [c for c in cases if c.details or not c.passed or (every_case and c.transcript)]
    for case in failing[:_MOST_SHOWN]:
        say()
        say(Styled(wording.case_name(case.id, case.repeat), bold=True), "  ", findings(case))
        given = [(name, value) for name, value in (case.input or {}).items() if name != "id"]
        said = [
            each for detail in case.details or [] for each in detail.items() if each[0] != "case"
        ]
        table(
            [],
            [
                (name, wording.clipped(wording.inline(value), _LONGEST_VALUE))
                for name, value in [*given, *said]
            ],
            "  ",
        )
        for line in (case.transcript or [])[:_MOST_SHOWN]:
            say("    ", wording.clipped(" ".join(line.split()), _LONGEST_VALUE))
        _say_more(len(case.transcript or []))
    _say_more(len(failing))


def _say_more(count: int) -> None:
    if count > _MOST_SHOWN:
        say(f"... and {count - _MOST_SHOWN:,} more, which --json lists.")


def show_changes(changes: list[Change]) -> None:
    if not changes:
        say("No case changed.")
    for change in changes[:_MOST_SHOWN]:
        direction = mark(change.after.passed, "better", "worse") if change.direction else "changed"
        cause = change.cause.replace("_", " ")
        say(wording.case_name(change.case, change.repeat), ": ", direction, f", cause: {cause}")
        say("  was  ", findings(change.before))
        say("  now  ", findings(change.after))
    _say_more(len(changes))


def show_field_changes(changes: list[FieldChange]) -> None:
    table(["identity field", "before", "after"], [[c.field, c.before, c.after] for c in changes])


def evidence_line(replay: Replay) -> str:
    levels = ", ".join(f"{count:,} {level}" for level, count in replay.evidence.items() if count)
    gaps = "; ".join(f"{reason}: {count:,}" for reason, count in replay.unchecked.items())
    return f"{levels or 'no cases'} ({gaps})" if gaps else levels or "no cases"


def show_replays(replays: list[Replay]) -> None:
    rows = [
        [title(each), mark(each.matches, "matches", "DIFFERS"), standing(each), evidence_line(each)]
        for each in replays
    ]
    table(["run", "replay", "verdict", "cases"], rows)
    for each in replays:
        if each.reviews_unchecked:
            say(title(each), ": ", wording.unchecked_reviews(each.reviews_unchecked))
        for difference in each.differences:
            say("  ", str(difference))


def cosignature_text(each: Cosignature) -> str:
    seen = f"{each.key.partition('+')[0]} cosigned the first {wording.counted(each.size, 'event')}"
    if not each.verified:
        return f"{seen}; unverified: see --witness-key"
    total = wording.counted(len(each.runs) + len(each.runs_after), "run")
    left_out = f", but not {some_of(each.runs_after)}" if each.runs_after else ""
    return f"{seen} at {each.time}, which covers {len(each.runs):,} of {total}{left_out}"


def show_verification(result: Verification) -> None:
    from evalledger.domain.recollection import caveats

    if result.problems:
        say(Styled("The evidence is wrong.", "red", bold=True))
        table([], [(problem.code, problem.message) for problem in result.problems], "  ")
        return
    say(mark(result.signer_trusted, "Verified", "Intact, signer unknown"), f": {result.origin}")
    scope = (
        "the whole log"
        if result.complete
        else "not a complete bundle, so it cannot rule out omitted runs"
    )
    unchecked = "not ruled out" if result.seen_before else "not checked: no earlier checkpoint"
    rollback = "checked" if result.rollback_checked else unchecked
    facts = [("events", f"{result.events:,}; {scope}"), ("rollback", rollback)]
    if result.runs is None:
        facts.append(("verdicts", "not recomputed here: see `evalledger replay --all`"))
    for stamp in result.timestamps:
        state = f"existed by {stamp.time}" if stamp.verified else "unverified: see --tsa-roots"
        facts.append(("timestamp", f"the first {stamp.size:,} events, {state}"))
    facts += [("witness", cosignature_text(each)) for each in result.witnesses]
    table([], facts, "  ")
    for caveat in caveats(result.seen_before):
        say(caveat)
    if result.runs:
        say()
        show_replays(result.runs)
        for run in result.runs:
            for each in run.sign_offs:
                say(f"Run {run.run_id} was signed off on {each.date[:10]} by ", each.key)
