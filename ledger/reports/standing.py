"""What a run and the release gate say, in plain words. Every format takes its words from here."""

from typing import Literal, NamedTuple

from evalledger import wording
from evalledger.domain.policy import QUALIFYING
from evalledger.projections.gate.answer import Attempt
from evalledger.projections.replay import Replay
from evalledger.reports.dossier import Dossier, ReportedRun
from evalledger.wording import counted, moment, sentence, unchecked_reviews, words

Tone = Literal["good", "warn", "bad", "none"]
_MOST_GATE_REASONS = 8
PARTIAL = "This bundle holds part of the ledger, and cannot rule out other attempts."


class Standing(NamedTuple):
    tone: Tone
    headline: str
    meaning: str


_VERDICTS: dict[str, tuple[Tone, str]] = {
    "QUALIFIED": ("good", "The results met every requirement of the policy."),
    "QUALIFIED_WITH_LIMITATIONS": (
        "warn",
        "The results met every critical requirement, with the limitations listed.",
    ),
    "INSUFFICIENT_EVIDENCE": ("warn", "There is too little evidence to qualify the model."),
    "NOT_QUALIFIED": ("bad", "The results missed at least one critical requirement."),
}
_GATE: dict[str, tuple[Tone, str, str]] = {
    "QUALIFIED": ("good", "Open", "This exact model, dataset and rules have qualified."),
    "QUALIFIED_WITH_LIMITATIONS": (
        "warn",
        "Open",
        "This exact model, dataset and rules have qualified, with limitations.",
    ),
    "INSUFFICIENT_EVIDENCE": ("warn", "Closed", "The attempts so far do not justify a release."),
    "NOT_QUALIFIED": ("bad", "Closed", "This exact model, dataset and rules have failed."),
    "MISSING": ("none", "Closed", "No attempt counts for this exact model, dataset and rules."),
    "REVOKED": ("bad", "Closed", "Something that the attempts depend on was withdrawn."),
    "CORRUPTED": ("bad", "Closed", "The record of an attempt is wrong."),
}


def _caveats(run: Replay) -> list[tuple[str, str]]:
    """Why the verdict is not to be taken at its word: a name for each reason, and its meaning."""
    every = [
        (
            run.is_contradicted,
            "Contradicted",
            "The imported file's totals or scores differ from what its own cases give.",
        ),
        (run.revocations, "Revoked", "Something that it depends on was withdrawn."),
        (run.voided, "Voided", "It was voided, and no longer counts."),
        (
            run.identity["runtime"].get("mode") == "fake",
            "Fake run",
            "No real model was tested, so it never counts towards a release.",
        ),
        (
            run.purpose == "rescore",
            "Rescore",
            "It judges an earlier run's answers under other rules, and never qualifies a model.",
        ),
        (
            run.purpose == "diagnostic",
            "Diagnostic run",
            "It was made to investigate. It can deny a release, but never grant one.",
        ),
        (
            run.totals_only,
            "Totals only",
            "Its figures rest on an imported file's word, as its cases are not all there. "
            "They can deny a release, but never grant one.",
        ),
    ]
    return [(name, meaning) for applies, name, meaning in every if applies]


def standing(run: ReportedRun) -> Standing:
    found = run.replay
    if run.is_wrong:
        meaning = "The record is signed, but does not replay. Do not rely on its verdict."
        return Standing("bad", "The record is wrong", meaning)
    if found is None or run.fault:
        return Standing("warn", "Could not be checked", "No verdict could be recomputed here.")
    caveats = _caveats(found)
    tone: Tone
    verdict: str
    if found.status != "concluded" and found.verdict is None:
        done = f"{found.counts.judged:,} of {counted(found.counts.planned, 'answer')}"
        tone, verdict, meaning = "warn", found.status, f"It has no verdict: {done} were judged."
    elif found.verdict:
        verdict, (tone, meaning) = words(found.verdict), _VERDICTS[found.verdict]
    else:
        why = "It leaves cases out." if run.started.plan.partial else "No policy gates it."
        tone, verdict, meaning = "none", "no verdict", "" if found.purpose == "diagnostic" else why
    if not caveats:
        return Standing(tone, sentence(verdict), meaning)
    names = ", ".join(name for name, _ in caveats).capitalize()
    meanings = " ".join([*(each for _, each in caveats), meaning]).strip()
    tone = "bad" if tone == "bad" or found.revocations or found.is_contradicted else "none"
    return Standing(tone, f"{names}: {verdict}", meanings)


def attempt_standing(attempt: Attempt) -> Standing:
    tone: Tone = "bad" if attempt.ending == "failed" else "none"
    said = f"{'diagnostic' if attempt.status == 'concluded' else attempt.status}: {attempt.ending}"
    if attempt.verdict:
        tone, said = _VERDICTS[attempt.verdict][0], words(attempt.verdict)
    elif attempt.status == "concluded" and attempt.purpose != "diagnostic":
        said = f"no verdict: {attempt.ending}"
    return (
        Standing("none", f"Voided: {said}", "")
        if attempt.voided
        else Standing(tone, sentence(said), "")
    )


def gate_standing(run: ReportedRun) -> Standing:
    if run.gate is None:
        return Standing("warn", "Could not be checked", "An attempt could not be replayed here.")
    tone, state, meaning = _GATE[run.gate.status]
    why = "no attempt counts" if run.gate.status == "MISSING" else words(run.gate.status)
    return Standing(tone, f"{state}: {why}", meaning)


def gate_reasons(run: ReportedRun, dossier: Dossier) -> list[str]:
    """The gate's own reasons. Those of the run that decided are told with that run."""
    if run.gate is None:
        return []
    decider = dossier.by_id.get(run.gate.run_id or "")
    told = decider.replay.reasons() if decider and decider.replay else []
    is_empty = run.gate.status == "MISSING" and not run.gate.history
    found = [] if is_empty else [each for each in run.gate.reasons if each not in told]
    found = [*found[:_MOST_GATE_REASONS], *([] if is_empty else run.gate.history_lines())]
    for attempt in run.gate.history:
        if attempt.label:
            named = f"{attempt.label} ({attempt.run_id})"
            found = [each.replace(attempt.name, attempt.run_id) for each in found]
            found = [each.replace(attempt.run_id, named) for each in found]
    if not dossier.complete and not run.gate.passed:
        found.append(PARTIAL)
    return found


def is_plain(run: ReportedRun) -> bool:
    """Whether the run's verdict can be taken at its word."""
    return bool(run.replay and run.replay.verdict and not run.fault and not _caveats(run.replay))


def qualifies(run: ReportedRun) -> bool:
    found = run.replay
    if found is None or run.fault or found.voided or found.revocations:
        return False
    return found.verdict in QUALIFYING


def _withdrawals(run: Replay) -> list[str]:
    def because(reason: str | None) -> str:
        return f"Reason: {reason}" if reason else "The reason is withheld."

    found = [
        f"The {each.name} was revoked on {moment(each.time)}. {because(each.reason)}"
        for each in run.revocations
    ]
    if run.voided:
        found.append(f"Voided on {moment(run.voided.time)}. {because(run.voided.reason)}")
    return found


def reasons(run: ReportedRun) -> list[str]:
    """Why the run stands as it does, the gravest first."""
    found = run.replay
    if found is None or run.fault:
        differences = [f"{each}." for each in found.differences] if found else []
        return differences or [sentence(f"{run.fault}.")]
    told = _withdrawals(found)
    told += [
        f"The rule “{words(gate)}” was broken in {counted(len(cases), 'case')}."
        for gate, cases in found.failed_gates.items()
    ]
    for each in found.missed_thresholds():
        metric = found.metrics.get(each.metric)
        told.append(
            f"“{sentence(words(each.metric))}” is {wording.result(metric, [each])}; the policy "
            f"{'requires' if each.critical else 'asks for'} {wording.requirement(each, metric)}."
        )
    told += [each.message for each in found.other_limitations()]
    if errors := found.counts.errors:
        codes = ", ".join(f"{words(code)} {count:,}" for code, count in errors.items())
        told.append(f"{counted(sum(errors.values()), 'call')} gave no usable answer: {codes}.")
    if run.reviews:
        confusion = run.reviews.confusion
        if disputed := confusion.false_positive + confusion.false_negative:
            told.append(
                f"Reviews disagree with the grader on {disputed:,} of "
                f"{counted(len(run.reviews.items), 'reviewed item')}: "
                f"{counted(confusion.false_positive, 'false alarm')} and "
                f"{counted(confusion.false_negative, 'missed fault')}. That changes no verdict."
            )
    return told


def evidence(run: ReportedRun) -> list[str]:
    """How far the report's own replay got, claiming no more."""
    found = run.replay
    if found is None:
        return []
    if found.totals_only:
        return ["Reported: the totals are the file's own, and could not be recomputed in full."]
    told = []
    if count := found.evidence["rederived"]:
        told.append(f"Rederived: {counted(count, 'answer')} judged again from the stored text.")
    if count := found.evidence["recomputed"]:
        gaps = found.unchecked
        why = "; ".join(f"{gap}: {n:,}" if len(gaps) > 1 else gap for gap, n in gaps.items())
        told.append(
            f"Recomputed: the figures were rebuilt from the recorded judgements of "
            f"{counted(count, 'answer')}, which this report did not judge again ({why})."
        )
    if found.reviews_unchecked:
        told.append(unchecked_reviews(found.reviews_unchecked))
    return told or ["No answer has been judged."]
