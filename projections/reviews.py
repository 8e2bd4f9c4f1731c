"""The comparator's confusion matrix against people's labels. Reviews never change a verdict.

A *positive* is an item that the comparator fails, since that is what raises an alarm.
"""

from collections import Counter

from evalledger.domain.agreement import Agreement
from evalledger.domain.events import Result, Reviewed
from evalledger.domain.model import Model
from evalledger.domain.suites.base import Suite
from evalledger.domain.suites.terms import support_of, with_support
from evalledger.projections.notes import read_notes
from evalledger.projections.run import RecordedRun

ItemKey = tuple[str, int, int]

# An item that is only partly supported should not be published, so flagging it is right.
_CELLS = {
    ("UNSUPPORTED", "UNSUPPORTED"): "true_positive",
    ("UNSUPPORTED", "PARTIALLY_SUPPORTED"): "true_positive",
    ("UNSUPPORTED", "SUPPORTED"): "false_positive",
    ("SUPPORTED", "SUPPORTED"): "true_negative",
    ("SUPPORTED", "UNSUPPORTED"): "false_negative",
    ("SUPPORTED", "PARTIALLY_SUPPORTED"): "false_negative",
}


class Confusion(Model):
    """`ambiguous` counts the items on which either side would not decide."""

    true_positive: int = 0
    false_positive: int = 0
    true_negative: int = 0
    false_negative: int = 0
    ambiguous: int = 0


class ReviewedItem(Model):
    """`found` and `reviewed_as` are `support` and `label` in the words of the run's suite."""

    case: str
    repeat: int
    item: int
    check: str | None
    support: str
    label: str
    found: str
    reviewed_as: str
    superseded: list[str]
    cell: str


class JudgeAgreement(Model):
    """`is_enough` says whether these reviews alone would let a later run rely on the judge."""

    kappa: float | None
    reviewed_passed: int
    reviewed_failed: int
    is_enough: bool
    summary: str


class Reviews(Model):
    """`kappa` is Cohen's, over all the items. `judges` has it for each judge."""

    run_id: str
    confusion: Confusion
    kappa: float | None
    judges: dict[str, JudgeAgreement]
    items: list[ReviewedItem]
    unreviewed: int


def judged_items(run: RecordedRun) -> dict[ItemKey, Result]:
    return {
        (recorded.trial.judged.case, recorded.trial.judged.repeat, number): item
        for recorded in run.trials()
        for number, item in enumerate(recorded.trial.judged.results)
    }


def key_of(review: Reviewed) -> ItemKey:
    return review.case, review.repeat, review.item


def cell_of(result: Result, label: str) -> str:
    return _CELLS.get((support_of(result), label), "ambiguous")


def _judge_agreement(items: list[ReviewedItem], check: str) -> JudgeAgreement:
    found = Agreement.of(item.cell for item in items if item.check == check)
    return JudgeAgreement(
        kappa=found.kappa,
        reviewed_passed=found.reviewed_passed,
        reviewed_failed=found.reviewed_failed,
        is_enough=found.is_enough,
        summary=str(found),
    )


def _in_words(suite: Suite, label: str) -> str:
    whole = label.removeprefix("PARTIALLY_")
    return "partly " * (whole != label) + suite.word_for(with_support(whole))


def project_reviews(run: RecordedRun, judged: dict[ItemKey, Result]) -> Reviews:
    labels: dict[ItemKey, list[str]] = {}
    for review in read_notes(run.evidence, run.id).reviews:
        labels.setdefault(key_of(review), []).append(review.label)
    items = [
        ReviewedItem(
            case=key[0],
            repeat=key[1],
            item=key[2],
            check=judged[key].check,
            support=support_of(judged[key]),
            label=history[-1],
            found=run.suite.word_for(judged[key]),
            reviewed_as=_in_words(run.suite, history[-1]),
            superseded=history[:-1],
            cell=cell_of(judged[key], history[-1]),
        )
        for key, history in sorted(labels.items())
        if key in judged
    ]
    confusion = Confusion(**Counter(item.cell for item in items))
    return Reviews(
        run_id=run.id,
        confusion=confusion,
        kappa=Agreement.of(item.cell for item in items).kappa,
        judges={check: _judge_agreement(items, check) for check in run.suite.judges},
        items=items,
        unreviewed=len(judged) - len(items),
    )
