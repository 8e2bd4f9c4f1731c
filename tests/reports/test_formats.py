"""Each format discloses only what was asked for, and keeps other people's text as text."""

import csv
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support.cli import ok
from support.reports import AWKWARD_NAME, FORMATS, Page, bundled, record, record_awkward, report
from support.suites import yes_suite

ESCAPED = r"\x00\x1b\u202e\ud800\uffff"


@pytest.fixture
def private(ledger):
    cases = [{"question": f"PRIVATE-input{number}"} for number in (1, 2)]
    suite = yes_suite(cases, prompt={"system": "PRIVATE-prompt", "user": "{{ question }}"})
    record(ledger, "PRIVATE-output1", "PRIVATE-output2", suite=suite)
    ledger.review("latest", [{"case": "1", "label": "SUPPORTED", "note": "PRIVATE-note"}])
    ledger.void("latest", "PRIVATE-reason")


def secrets_in(source):
    return set(re.findall(r"PRIVATE-(\w+)", source))


def test_by_default_no_report_holds_anyones_text(private):
    for subject in ("latest", "--all"):
        for name in FORMATS:
            assert secrets_in(report(subject, format=name)) == set()
        assert secrets_in(bundled(subject)) == set()


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        (["--with-failures"], "output1 output2"),
        (["--with-notes"], "note reason"),
        (["--case", "2"], "input2 output2"),
        (["--with-content"], "input1 input2 output1 output2 prompt note reason"),
    ],
)
def test_a_page_shows_what_was_disclosed(private, options, shown):
    assert secrets_in(report("latest", *options)) == set(shown.split())
    assert secrets_in(bundled("latest", *options)) == set(shown.split())
    from_bundle = report("latest", "--bundle", "bundle.zip", "--with-content")
    assert secrets_in(from_bundle) == set(shown.split())
    assert secrets_in(report("latest", "--bundle", "bundle.zip")) == set()


def test_the_format_follows_the_files_ending(ledger):
    record(ledger, "yes")
    assert [ok("report", "latest", "--out", out)["format"] for out in FORMATS.values()] == [
        *FORMATS
    ]


def test_markdown_has_no_markup_but_its_own(ledger):
    record_awkward(ledger)
    for subject in ("--all", "latest"):
        source = report(subject, "--with-content", format="markdown")
        blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
        inlines = [child for block in blocks for child in block.children or []]
        kinds = {token.type.removesuffix("_open").removesuffix("_close") for token in inlines}
        assert kinds <= {"text", "softbreak", "strong", "code_inline"}
        assert [block.tag for block in blocks if block.type == "heading_open"] == ["h2"]
        texts = [token.content for token in inlines]
        assert AWKWARD_NAME in [each.replace("\u2060", "") for each in texts]
        assert not re.search(r"@\w|#\d|://|www\.", " ".join(texts))
    assert ESCAPED in " ".join(texts)


def test_markdown_fits_a_comment(ledger):
    wide = "&" * 250
    checks = [{"name": f"check{n}", "kind": "equals", "expected": "yes"} for n in range(9)]
    cases = [{"id": f"{wide}{number}", "question": "q"} for number in range(60)]
    responses = [{"case": case["id"], "output": "&" * 1000} for case in cases]
    ledger.run(yes_suite(cases, check=checks, threshold=[]), responses=responses, model="m")
    assert "And 40 more" in report("latest", format="markdown")
    source = report("latest", "--with-content", format="markdown")
    assert len(source.encode()) < 65_536
    assert source.endswith("The HTML report has it.\n")


def test_junit_is_well_formed_whatever_the_text(ledger):
    record_awkward(ledger)
    report("latest", "--with-content", format="junit")
    case = ElementTree.parse("r.xml").findall(".//testcase")[-1]
    assert case.get("name") == AWKWARD_NAME
    assert ESCAPED in case.find("failure").text


def test_junit_agrees_with_the_verdict_and_with_its_own_totals(ledger):
    record(ledger, *["yes"] * 9, "no", model="allowed")
    record(ledger, *["yes"] * 8, "no", "no", model="short")
    root = ElementTree.fromstring(report("--all", format="junit"))
    for element in (root, *root):
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        for total, tag in tags.items():
            assert int(element.get(total)) == len(element.findall(f".//{tag}"))
    short, allowed = root
    assert (allowed.get("failures"), allowed.get("skipped")) == ("0", "1")
    failed = [test.get("name") for test in short.findall("testcase[failure]")]
    assert failed == ["verdict", "release gate", "correct at least 90%", "9", "10"]


def test_junit_names_a_test_alike_in_every_run(ledger):
    def names():
        root = ElementTree.fromstring(report("latest", format="junit"))
        elements = [each for each in root.iter() if each.tag.startswith("test")]
        return [(each.get("classname"), each.get("name")) for each in elements]

    record(ledger, "yes", "yes", model="old", label="build-1")
    first = names()
    record(ledger, "yes", "no", model="new", label="build-2")
    assert names() == first
    assert 'name="run" value="build-2"' in report("latest", format="junit")


def test_csv_holds_no_formula(ledger):
    record_awkward(ledger)
    outputs = ["+1", "-1", "@SUM(1)", " \n=1", "\t1", "\uff1d1"]
    record(ledger, *outputs, "plain, é")
    rows = list(csv.DictReader(io.StringIO(report("--all", "--with-content", format="csv"))))
    assert [row["output"] for row in rows[:-1]] == [*(f"'{each}" for each in outputs), "plain, é"]
    assert rows[-1]["case"] == rows[-1]["label"] == f"'{AWKWARD_NAME}"
    assert rows[-1]["output"].endswith(ESCAPED)
    assert rows[-1]["run_standing"] == "Voided: not qualified"


def test_html_has_no_markup_but_its_own(ledger):
    record_awkward(ledger)
    record(ledger, "yes")
    ok("diff", AWKWARD_NAME, "latest", "--with-content", "--out", "diff.html", status=4)
    sources = [report(each, "--with-content") for each in (AWKWARD_NAME, "--all")]
    for source in (*sources, Path("diff.html").read_text(encoding="utf-8")):
        page = Page(source)
        assert AWKWARD_NAME in page.text
        assert "<img" not in source
        assert "<!--" not in source
        addresses = {each["href"] for _, each in page.tags if "href" in each}
        assert {each for each in addresses if not each.startswith("#")} == {"data:,"}
    assert ESCAPED in Page(sources[0]).text
