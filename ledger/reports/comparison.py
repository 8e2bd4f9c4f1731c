"""What a comparison of two runs says, in the same words for the terminal and the page."""

from collections.abc import Iterator

from evalledger import wording
from evalledger.domain.errors import some_of
from evalledger.projections.diff import Diff, MetricChange
from evalledger.reports.tones import Standing
from evalledger.wording import counted, sentence

_MOST_REASONS = 3


def lost_verdict(diff: Diff) -> Standing | None:
    if not diff.verdict_lost:
        return None
    was, now = (wording.words(str(run.verdict)) for run in (diff.before, diff.after))
    reasons = diff.after.reasons()[:_MOST_REASONS]
    return Standing("bad", "Verdict lost", " ".join([f"It was {was}, and is now {now}.", *reasons]))


def finding(diff: Diff) -> Standing:
    if diff.cannot_tell:
        return Standing("warn", "Cannot tell", f"{sentence(diff.cannot_tell)}.")
    metrics, runs = diff.metrics.items(), (diff.before, diff.after)
    told = []
    if worse := [name for name, change in metrics if change.regression]:
        told.append(f"Significantly worse: {some_of(worse)}.")
    if better := [name for name, change in metrics if change.improvement]:
        told.append(f"Significantly better: {some_of(better)}.")
    if fallen := [name for name, change in metrics if change.looks_worse and not change.regression]:
        told.append(f"Worse in total, but not significantly on paired cases: {some_of(fallen)}.")
    # Where only scores moved, a count of passes that reads "0 got worse" would mislead.
    if diff.adjusted_p_value is not None and (diff.paired.worse or diff.paired.better or not told):
        told.append(
            f"Of {counted(diff.paired.cases, 'paired case')}, {diff.paired.worse:,} went from "
            f"passing to failing and {diff.paired.better:,} the other way "
            f"(p = {diff.adjusted_p_value:.3g})."
        )
    headline = "Improvement" if diff.improvement else "No significant regression"
    headline = "Regression" if diff.regression else headline
    if runs[0].run_id != runs[1].run_id and len({r.source_run or r.run_id for r in runs}) == 1:
        told.append("The answers are the same, so any change is in how they were judged.")
        headline = headline if diff.regression else "Same answers, judged again"
    meaning = " ".join(told) or "No metric changed by more than chance could explain."
    return Standing("bad" if diff.regression else "none", headline, meaning)


def left_out(diff: Diff) -> Iterator[str]:
    """All that the tests could not count."""
    if diff.unanswered.before or diff.unanswered.after:
        before, after = diff.unanswered.before, diff.unanswered.after
        yield f"Left out as unanswered or ungraded: {before:,} before, {after:,} after."
    if cases := diff.different_cases:
        yield (
            f"Left out as edited, or not known to be the same: {counted(len(cases), 'case')} "
            f"({some_of(cases)})."
        )
    if diff.only_before or diff.only_after:
        before, after = len(diff.only_before), len(diff.only_after)
        yield f"Cases in one run only: {before:,} before, {after:,} after."
    untested: dict[str, list[str]] = {}
    for name, change in diff.metrics.items():
        if change.untested and change.moved and change.better:
            untested.setdefault(change.untested, []).append(name)
    for why, names in untested.items():
        yield f"Not tested, as {why}: {some_of(names)}."


def difference(change: MetricChange) -> str:
    """On the paired cases, with its interval. That of a rate is in percentage points."""
    if change.difference is None:
        return ""
    scale, unit = (100, " pts") if wording.is_rate(change.after) else (1, "")
    ends = " to ".join(f"{end * scale:+.3g}" for end in change.interval or ())
    return f"{change.difference * scale:+.3g}{unit}" + (f" ({ends})" if ends else "")


def significance(change: MetricChange) -> str:
    if change.paired is None:
        return "not tested" if change.untested else ""
    found = change.paired.p_value if change.adjusted_p_value is None else change.adjusted_p_value
    way = ", worse" if change.regression else ", better" if change.improvement else ""
    return f"p = {found:.3g}{way}"
