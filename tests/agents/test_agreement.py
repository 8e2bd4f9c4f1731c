"""Cohen's kappa, and the limitation that lasts until reviews support a judge."""

import json
import random

import pytest
from sklearn.metrics import cohen_kappa_score

from evalledger import InputError, check_bundle, verify_bundle
from evalledger.domain.agreement import Agreement
from support.cli import fails, text
from support.provider import Provider
from support.simulator import rewriting
from support.suites import answers, yes_suite

CELLS = ["true_positive", "false_positive", "true_negative", "false_negative"]
DUMMY = {"name": "anything", "kind": "regex", "pattern": "."}


@pytest.mark.parametrize("seed", range(25))
def test_kappa_agrees_with_scikit_learn(seed):
    chance = random.Random(seed)
    cells = ["false_positive", *chance.choices(CELLS, [chance.random() for _ in CELLS], k=seed * 9)]
    judge = ["positive" in cell for cell in cells]
    people = [cell in ("true_positive", "false_negative") for cell in cells]
    assert Agreement.of(cells).kappa == pytest.approx(cohen_kappa_score(judge, people))


@pytest.mark.parametrize(
    ("counts", "kappa", "enough"),
    [
        ((0, 0, 0, 0), None, False),
        ((0, 0, 90, 0), None, False),
        ((9, 0, 90, 0), 1, False),
        ((14, 0, 15, 0), 1, False),
        ((12, 3, 12, 3), 0.6, True),
        ((12, 4, 11, 3), 8 / 15, False),
    ],
)
def test_what_is_enough(counts, kappa, enough):
    agreement = Agreement(**dict(zip(CELLS, counts, strict=True)))
    assert (agreement.kappa, agreement.is_enough) == (kappa, enough)


@pytest.fixture
def judge():
    def grade(seen):
        verdict = "fail" if "rude" in seen.question else "pass"
        return json.dumps({"reason": "so it is", "verdict": verdict})

    with Provider(grade) as server:
        yield server


def suite_of(judge, rubric="It is kind."):
    return yes_suite(
        30,
        judge={"endpoint": judge.url, "model": "m"},
        check=[DUMMY, {"name": "kind", "kind": "judge", "rubric": rubric}],
        threshold=[{"metric": "anything", "min": 1}, {"metric": "kind", "min": 0.5}],
    )


def run(ledger, suite, model="m"):
    return ledger.run(suite, responses=answers(*["rude"] * 12, *["kind"] * 18), model=model)


def labels(failed=12, cases=range(1, 31)):
    said = ((case, "failed" if case <= failed else "passed") for case in cases)
    return [{"case": case, "check": "kind", "label": label} for case, label in said]


def test_a_critical_judge_is_a_limitation_until_reviews_support_it(ledger, judge):
    first = run(ledger, suite_of(judge))
    assert [(each.code, each.metric) for each in first.limitations] == [
        ("JUDGE_NOT_VALIDATED", "kind")
    ]
    reviews = ledger.review("latest", labels(failed=10))
    assert reviews.kappa == reviews.judges["kind"].kappa == pytest.approx(6 / 7)
    assert "kappa: 0.857" in text("review", "latest").stdout
    second = run(ledger, suite_of(judge))
    assert (second.verdict, second.qualification_id) == ("QUALIFIED", first.qualification_id)
    assert run(ledger, suite_of(judge, "It is nice.")).verdict == "QUALIFIED_WITH_LIMITATIONS"

    ledger.review(first.run_id, labels(failed=25))
    ledger.void(first.run_id, "Inconvenient.")
    run(ledger, suite_of(judge))
    verdicts = [each.verdict == "QUALIFIED" for each in ledger.replay_all().runs]
    assert verdicts == [False, True, False, False]


def test_a_judge_that_is_not_critical_needs_no_reviews(ledger, judge):
    suite = suite_of(judge)
    suite["threshold"][1]["critical"] = False
    assert run(ledger, suite).verdict == "QUALIFIED"


def test_one_answer_counts_once_however_often_it_is_rescored(ledger, judge):
    run(ledger, suite_of(judge))
    for _ in range(3):
        ledger.review("latest", labels(cases=range(8, 18)))
        ledger.rescore("latest", record=True)
    (limitation,) = run(ledger, suite_of(judge)).limitations
    assert "5 reviewed as passed and 5 as failed" in limitation.message


def test_a_verifier_counts_the_cited_reviews_again_or_says_that_it_cannot(ledger, judge):
    reviewed = run(ledger, suite_of(judge), "earlier").run_id
    ledger.review("latest", labels())
    run(ledger, suite_of(judge))
    ledger.export("alone.zip", ["latest"])
    (alone,) = verify_bundle("alone.zip").runs
    assert (alone.verdict, alone.reviews_unchecked) == ("QUALIFIED", [reviewed])
    assert "not counted again" in text("verify", "alone.zip").stdout
    ledger.export("both.zip", [reviewed, "latest"])
    assert [each.reviews_unchecked for each in verify_bundle("both.zip").runs] == [[], []]
    for bundle, is_told in (("alone.zip", True), ("both.zip", False)):
        found = check_bundle(bundle, suite_of(judge), model="m").limitations
        assert ("REVIEWS_UNCHECKED" in [each.code for each in found]) == is_told


@pytest.mark.parametrize("forged", ["count", "run"])
def test_signed_reviews_that_never_were_are_caught(ledger, judge, forged):
    reviewed = run(ledger, suite_of(judge)).run_id.encode()
    ledger.review("latest", labels())
    run(ledger, suite_of(judge))
    old, new, code = {
        "count": (b'"true_positive":12', b'"true_positive":99', "REPLAY_DIFFERS"),
        "run": (reviewed, b"0" * 16, "IMPOSSIBLE_RUN"),
    }[forged]
    with rewriting(ledger) as intruder:
        intruder.edit(intruder.find("RunStarted", b"true_positive"), old, new)
    fails(3, code, "verify", "--require", "recomputed")


def test_a_review_of_an_unknown_check_is_refused(ledger, judge):
    run(ledger, suite_of(judge))
    with pytest.raises(InputError, match="no result of the check 'knd'"):
        ledger.review("latest", [{"case": 1, "check": "knd", "label": "passed"}])
