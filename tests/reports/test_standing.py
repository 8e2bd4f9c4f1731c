"""What a report says of a run, and how much it claims to have checked."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from evalledger import wording
from evalledger.domain.metrics import Metric
from evalledger.domain.policy import Threshold
from support import logs, migration
from support.cli import fails, ok
from support.reports import FORMATS, Page, bundled, record, report, rows_of
from support.shared import golden, history, write_json
from support.simulator import Forgery, Intruder, key_of, rewriting
from support.suites import yes_suite


def decisions(*arguments):
    """How JUnit marks the verdict and the release gate."""
    tests = ElementTree.fromstring(report(*arguments, format="junit")).iter("testcase")
    return [test[0].tag for test in tests if test.get("classname").endswith(".decision")]


def rewritten(ledger, change):
    with rewriting(ledger) as intruder:
        change(intruder)


def passed(ledger):
    record(ledger, "yes")


def retried(ledger):
    record(ledger, "no")
    record(ledger, "yes")


def voided(ledger):
    ledger.void(record(ledger, "yes"), "Staging")


def revoked(ledger):
    record(ledger, "yes")
    ledger.revoke(next(pin.digest for pin in ledger.pins() if pin.kind == "dataset"), "Leaked")


def diagnostic(ledger):
    record(ledger, "yes", diagnostic=True)


def rescored(ledger):
    record(ledger, "yes")
    ledger.rescore("latest", yes_suite(1, name="other"), record=True)


def fake(ledger):
    ledger.run(
        "migration-v1", datasets=[write_json(Path("d.json"), migration.dataset())], fake=True
    )


def unfinished(ledger):
    record(ledger, "yes")
    rewritten(ledger, lambda i: i.drop(*range(i.find("GateEvaluated"), i.size)))


def totals_only(ledger):
    log = logs.write_quiz(samples=[], results={"total_samples": 2, "scores": [logs.entry(acc=1)]})
    ledger.import_files(log, policy=logs.policy("s/acc", min=0.9, critical=True)[1])


PASS, FAIL, SKIP = "system-out", "failure", "skipped"
NONE = "Closed: no attempt counts"


@pytest.mark.parametrize(
    ("make", "verdict", "gate", "junit"),
    [
        (passed, "Qualified", "Open: qualified", [PASS, PASS]),
        (retried, "Qualified", "Closed: not qualified", [PASS, FAIL]),
        (voided, "Voided: qualified", NONE, [FAIL, FAIL]),
        (revoked, "Revoked: qualified", "Closed: revoked", [FAIL, FAIL]),
        (diagnostic, "Diagnostic run: no verdict", NONE, [SKIP, SKIP]),
        (rescored, "Rescore: qualified", NONE, [SKIP, SKIP]),
        (fake, "Fake run: qualified with limitations", NONE, [SKIP, SKIP]),
        (unfinished, "Unfinished", "Closed: insufficient evidence", [FAIL, FAIL]),
        (
            totals_only,
            "Totals only: insufficient evidence",
            "Closed: insufficient evidence",
            [FAIL, FAIL],
        ),
    ],
)
def test_only_a_plain_pass_reads_as_one(ledger, make, verdict, gate, junit):
    make(ledger)
    page = Page(report("latest"))
    assert page.headlines == [verdict, gate]
    cards = [name for name in page.classes("div") if name and name.startswith("card ")]
    assert (cards == ["card good"] * 2) == (make is passed)
    assert Page(bundled("latest")).headlines[0] == verdict
    assert Page(bundled("latest")).headlines[1] in (gate, "Open: qualified with limitations")
    comment = report("latest", format="markdown")
    assert comment.partition("\n")[0].endswith(f" {verdict}")
    assert comment.startswith("## ✅") == (make is passed)
    assert gate in comment
    assert decisions("latest") == junit


def test_the_reasons_come_before_the_figures(ledger):
    record(ledger, *["yes"] * 7, "no", "no", ("TIMEOUT",))
    shown = Page(report("latest")).text
    reason = "“Correct” is 70% (7 of 10); the policy requires at least 90%."
    order = [reason, "1 call gave no usable answer: timeout 1.", "39.7% to 89.2%", "How to verify "]
    places = [shown.rindex(each) for each in order]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("metric", "limit", "shown"),
    [
        (Metric.rate(2, 3), 0.5, "66.7%"),
        (Metric.rate(9, 10), 0.9, "90%"),
        (Metric.rate(99_996, 100_000), 0.5, "99.996%"),
        (Metric.rate(89_996, 100_000), 0.9, "89.996%"),
        (Metric.rate(1, 100_000), 0, "0.001%"),
        (Metric.rate(0, 0), 0, "not measured"),
        (Metric(value=1500.04), 1500, "1,500.04"),
        (Metric(value=123456.7), 1, "123,457"),
        (Metric(value=-0.25), 0, "-0.25"),
        (None, 1, "unknown"),
    ],
)
def test_a_figure_is_never_rounded_onto_a_limit(metric, limit, shown):
    threshold = Threshold(metric="m", operator="min", value=limit, critical=True)
    assert wording.figure(metric, [threshold]) == shown


def test_only_text_at_hand_is_shown_as_rederived(ledger):
    record(ledger, "yes", "yes", "yes", "my key is sk-" + "a1B2" * 12)
    ledger.erase("latest", "Asked to", cases=["3"])

    def levels(*options):
        rows = report("latest", *options, format="csv")
        return [part for part in rows.split(",") if part.startswith(("rederived", "recomputed"))]

    withheld, erased = "recomputed (output withheld)", "recomputed (output erased)"
    assert levels() == [withheld, withheld, erased, withheld]
    assert levels("--case", "2") == [withheld, "rederived", erased, withheld]
    assert levels("--with-content") == ["rederived"] * 2 + [erased, "recomputed (output redacted)"]
    assert "rederived" not in Page(report("latest")).text.lower()


@pytest.mark.parametrize(
    ("topic", "old", "new", "said"),
    [
        ("RunConcluded", b'"NOT_QUALIFIED"', b'"QUALIFIED"', "recomputes to 'NOT_QUALIFIED'"),
        ("ComparatorJudged", b'"case":"1"', b'"case":"2"', "judged without an answer"),
    ],
)
def test_a_signed_wrong_record_is_exported_and_called_wrong(ledger, topic, old, new, said):
    record(ledger, "no")
    rewritten(ledger, lambda intruder: intruder.edit(intruder.find(topic), old, new))
    for subject in ("latest", "--all"):
        page = Page(bundled(subject))
        assert page.headlines[0] == "The record is wrong"
        assert "Closed: corrupted" in page.headlines
        assert said in page.text
    code = "REPLAY_DIFFERS" if topic == "RunConcluded" else "IMPOSSIBLE_RUN"
    for name in FORMATS.values():
        fails(3, code, "report", "latest", "--out", name)
    assert ElementTree.parse("r.xml").getroot().get("errors") == "1"
    assert "The record is wrong" in Path("r.md").read_text(encoding="utf-8")
    fails(3, code, "report", "--bundle", "bundle.zip", "--out", "checked.html")
    assert not Path("checked.html").exists()


def test_a_run_under_unknown_rules_is_exported_and_called_unchecked(ledger):
    record(ledger, "yes")
    rewritten(ledger, lambda i: i.edit(i.find("RunStarted"), b'"rules":"', b'"rules":"future-'))
    assert Page(bundled("latest")).headlines == ["Could not be checked"] * 2
    fails(4, "NEWER_FORMAT", "report", "latest", "--out", "r.html")


def test_totals_that_contradict_their_samples_are_in_the_headline(ledger):
    log = logs.write_quiz(accuracy=1)
    fails(3, "TOTALS_CONTRADICT_SAMPLES", "import", log)
    assert Page(report("latest")).headlines[0] == "Contradicted: not gated"


def test_a_tampered_ledger_gets_no_report(ledger):
    record(ledger, "no")
    record(ledger, "yes")
    intruder = Intruder()
    intruder.edit(intruder.find("RunConcluded"), b'"NOT_QUALIFIED"', b'"QUALIFIED"')
    fails(3, "EVENT_CHANGED", "report", "latest", "--out", "r.html")
    assert not Path("r.html").exists()


def test_an_auditor_need_not_take_the_signers_page_on_trust(ledger, verifier_key, move_to):
    record(ledger, "no")
    assert verifier_key not in bundled("latest")
    forgery = Forgery("bundle.zip")
    forgery.members["report.html"] = b"<h1>Qualified</h1>"
    edited = forgery.save("edited.zip")
    forgery.resign(key_of(ledger))
    move_to("auditor")
    fails(3, "MEMBER_CHANGED", "report", "--bundle", edited, "--key", verifier_key, "--out", "r.md")
    fails(4, "SIGNER_UNKNOWN", "report", "--bundle", forgery.save(), "--out", "r.md")
    assert not Path("r.md").exists()
    page = Page(report("latest", "--bundle", "forged.zip", "--key", verifier_key))
    assert page.headlines == ["Not qualified", "Closed: not qualified"]
    assert "cannot rule out other attempts" in page.text


def test_a_bundles_page_covers_its_runs_and_no_others(ledger):
    first, chosen, last = (record(ledger, each) for each in ("no", "yes", "no"))
    stranger = record(ledger, "yes", model="another")
    source = bundled(chosen)
    articles = [each["id"] for tag, each in Page(source).tags if tag == "article"]
    assert articles == [f"run-{each}" for each in (chosen, last, first)]
    assert stranger not in source
    several = [each["id"] for tag, each in Page(bundled(stranger, first)).tags if tag == "article"]
    assert several == [f"run-{each}" for each in (stranger, first, last, chosen)]
    assert "cannot rule out" not in bundled("--all")


def test_gr_01_shows_its_reviews_and_its_lineage(ledger):
    for version in (1, 2):
        ledger.pin(golden(version))
    ledger.import_files(history("rr-01.summary.json"))
    responses = history("gr-01.responses.jsonl")
    ledger.run(
        "migration-v1", responses=responses, diagnostic=True, model="openai/gpt-5.5", label="GR-01"
    )
    ledger.review("GR-01", history("gr-01.reviews.jsonl"))
    ledger.rescore("GR-01", "migration-v2", record=True, label="again")
    ledger.sign_off("GR-01", signer="release-owner")
    page = Page(report("GR-01"))
    assert page.headlines == ["Diagnostic run: no verdict", "Closed: not qualified"]
    for said in (
        "0 Rightly flagged true positive 3 False alarm",
        "0 Missed fault false negative 3 Rightly accepted",
        "This run, rescored under migration-v2",
        "History: ",
        "1 of 4 cases fails: generic/explicit-action, unsupported (WRONG_VERSION_SCOPE).",
        "release-owner+",
    ):
        assert said in page.text
    ok("diff", "GR-01", "again", "--format", "html", "--out", "diff.html")
    compared = Page(Path("diff.html").read_text(encoding="utf-8"))
    assert compared.headlines[0] == "Same answers, judged again"
    changes = rows_of(Path("diff.html").read_text(encoding="utf-8"), "items")
    assert ["The grader changed" in row for row in changes] == [True] * 3


def test_a_diff_page_keeps_the_commands_answer(ledger):
    record(ledger, *["yes"] * 8, label="old")
    record(ledger, *["nope"] * 8, label="new")
    assert ok("diff", "old", "new", "--out", "d.html", status=1) == ok(
        "diff", "old", "new", status=1
    )
    source = Path("d.html").read_text(encoding="utf-8")
    assert Page(source).headlines == ["Verdict lost", "Regression", "Qualified", "Not qualified"]
    assert ["Worse The answer changed" in row for row in rows_of(source, "items")] == [True] * 8
    assert "nope" not in source
    ok("diff", "old", "new", "--out", "d.html", "--case", "2", status=1)
    assert '<pre dir="auto">nope</pre>' in Path("d.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        ("BAD_USAGE", ["report", "--out", "r.html"]),
        ("BAD_USAGE", ["report", "latest", "--all", "--out", "r.html"]),
        ("UNKNOWN_RUN", ["report", "absent", "--out", "r.html"]),
        ("UNKNOWN_CASE", ["report", "latest", "--case", "9", "--out", "r.html"]),
        ("BAD_OUTPUT", ["report", "latest", "--out", "absent/r.html"]),
        ("BAD_USAGE", ["diff", "latest", "latest", "--format", "html"]),
    ],
)
def test_bad_usage_writes_nothing(ledger, code, arguments):
    record(ledger, "yes")
    fails(2, code, *arguments)
    assert not Path("r.html").exists()
