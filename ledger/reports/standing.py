"""What a run and the release gate say, in plain words. Every format takes its words from here."""

from evalledger import wording
from evalledger.domain.policy import QUALIFYING
from evalledger.projections.gate.answer import Attempt, Check
from evalledger.projections.summary import Summary
from evalledger.reports.cases import CaseTally
from evalledger.reports.dossier import Dossier, ReportedRun
from evalledger.reports.tones import Standing, Tone
from evalledger.wording import counted, moment, sentence, unchecked_reviews, words

_MOST_GATE_REASONS = 8
LEVELS = {
    "rederived": "That means it was judged again from the stored text.",
    "recomputed": "That means its recorded judgement was counted, and not made again.",
    "reported": "That means it is an imported file\u2019s word.",
}
PARTIAL = "This bundle holds part of the ledger, and cannot rule out other attempts."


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


def _caveats(run: Summary) -> list[tuple[str, str]]:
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
    found = run.found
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
    elif found.purpose == "diagnostic":
        tone, verdict, meaning = "none", "no verdict", ""
    elif run.started.plan.partial:
        tone, verdict, meaning = "none", "no verdict", "It leaves cases out."
    else:
        tone, verdict, meaning = "none", "not gated", "It has figures, and no policy to meet."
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


def is_ungated(run: ReportedRun) -> bool:
    """Whether all that the gate holds against the run's identity is that it has no policy."""
    lacks_only = run.gate is not None and run.gate.status == "INSUFFICIENT_EVIDENCE"
    return lacks_only and "policy" not in run.started.pins


def gate_standing(run: ReportedRun) -> Standing:
    if run.weighing is None:
        return Standing("none", "Being checked", "The attempts are still being replayed.")
    if run.gate is None:
        return Standing("warn", "Could not be checked", "An attempt could not be replayed here.")
    if newer := run.weighing.superseded:
        meaning = f"The suite has moved on: run {newer.run} has {newer.changed}."
        return Standing("none", f"Superseded: was {words(run.gate.status)}", meaning)
    if is_ungated(run):
        return Standing("none", "Not gated", "With no policy, there is nothing to pass or fail.")
    tone, state, meaning = _GATE[run.gate.status]
    why = "no attempt counts" if run.gate.status == "MISSING" else words(run.gate.status)
    return Standing(tone, f"{state}: {why}", meaning)


def with_names(lines: list[str], gate: Check) -> list[str]:
    """The gate's sentences, with each run's label ahead of its ID."""
    for attempt in gate.history:
        if attempt.label:
            named = f"{attempt.label} ({attempt.run_id})"
            lines = [each.replace(attempt.name, attempt.run_id) for each in lines]
            lines = [each.replace(attempt.run_id, named) for each in lines]
    return lines


def gate_reasons(run: ReportedRun, dossier: Dossier) -> list[str]:
    """The gate's own reasons. Those of the run that decided are told with that run."""
    if run.gate is None:
        return []
    decider = dossier.by_id.get(run.gate.run_id or "")
    told = decider.found.reasons() if decider and decider.found else []
    is_empty = run.gate.status == "MISSING" and not run.gate.history
    found = [] if is_empty or is_ungated(run) else [e for e in run.gate.reasons if e not in told]
    if run.gate.passed and run.gate.run_id != run.id:
        found.insert(0, f"The gate rests on run {run.gate.run_id}, which qualified.")
    found = [*found[:_MOST_GATE_REASONS], *([] if is_empty else run.gate.history_lines())]
    found = with_names(found, run.gate)
    if not dossier.complete and not run.gate.passed:
        found.append(PARTIAL)
    return found


def is_plain(run: ReportedRun) -> bool:
    """Whether the run's verdict can be taken at its word."""
    return bool(run.found and run.found.verdict and not run.fault and not _caveats(run.found))


def qualifies(run: ReportedRun) -> bool:
    found = run.found
    if found is None or run.fault or found.voided or found.revocations:
        return False
    return found.verdict in QUALIFYING


def _withdrawals(run: Summary) -> list[str]:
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
    found = run.found
    if found is None or run.fault:
        differences = [f"{each}." for each in run.replay.differences] if run.replay else []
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


def rescore_findings(rescore: ReportedRun) -> list[str]:
    """What still fails when a run's answers are judged under other rules."""
    if rescore.fault or (tally := rescore.tally) is None:
        return reasons(rescore)
    if not tally.failed:
        return [f"No case fails, of {tally.total:,}.", *reasons(rescore)]
    named = [f"{e.name}, {' and '.join(e.findings.splitlines())}" for e in tally.first_failures]
    more = f"; and {tally.failed - len(named):,} more" if tally.failed > len(named) else ""
    fail = "fails" if tally.failed == 1 else "fail"
    return [
        f"{tally.failed:,} of {counted(tally.total, 'case')} {fail}: {'; '.join(named)}{more}.",
        *reasons(rescore),
    ]


def case_counts(tally: CaseTally) -> list[str]:
    told = [f"{tally.total - tally.failed:,} passed and {tally.failed:,} failed."]
    if tally.fixtures:
        told.append(
            f"Of these, {tally.total - tally.fixtures:,} went to the model. The rest are "
            f"fixtures: answers from the dataset, which test the rules."
        )
    if tally.rejected_as_expected:
        told.append(
            f"{counted(tally.rejected_as_expected, 'fixture')} passed by being rejected, "
            "as was expected."
        )
    return told if tally.total else []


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
            f"{counted(count, 'answer')}, which were not judged again here ({why})."
        )
    if found.reviews_unchecked:
        told.append(unchecked_reviews(found.reviews_unchecked))
    return told or ["No answer has been judged."]
