"""What a reader can learn from the pages: who passes now, and what each figure means."""

import html
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.reports.items import indented
from support.cli import ok
from support.reports import Page, bundled, record, report, rows_of
from support.suites import yes_suite


def standings():
    return rows_of(report("--all"), "standings")


def test_passing_rows_lead_and_say_what_was_tested(ledger):
    record(ledger, "yes", model="good", label="first", subject={"commit": "abc"})
    record(ledger, "no", model="bad")
    passing, failing = standings()
    today = ledger.runs()[0].started_at[:10]
    assert passing == (
        "good commit=abc 100% correct 1 of 1, needs at least 90% Open: qualified "
        f"History: no other attempt. {today} first"
    )
    assert failing.startswith("bad 0% correct 0 of 1, needs at least 90% Closed: not qualified")
    assert "1 of 2 passing now" in Page(report("--all")).text


@pytest.mark.parametrize(
    ("newer", "changed"),
    [
        ({"cases": [{"question": "other"}]}, "another dataset"),
        ({"cases": 1, "threshold": [{"metric": "correct", "min": 0.5}]}, "another policy"),
    ],
)
def test_a_pass_under_older_terms_is_superseded(ledger, newer, changed):
    record(ledger, "yes", model="old", label="before")
    record(ledger, "yes", model="new", label="after", suite=yes_suite(**newer))
    assert ledger.check(yes_suite(**newer), model="old").status == "IDENTITY_MISMATCH"
    current, superseded = standings()
    assert "Open: qualified" in current
    assert (
        f"Superseded: was qualified The suite has moved on: run after has {changed}" in superseded
    )
    assert Page(report("before")).headlines == ["Qualified", "Superseded: was qualified"]
    ledger.void("after", "The wrong file")
    assert Page(report("before")).headlines == ["Qualified", "Open: qualified"]


def test_a_run_with_no_policy_is_not_gated_and_no_warning(ledger):
    record(ledger, "no", suite=yes_suite(1, threshold=[]))
    assert Page(report("latest")).headlines == ["Not gated"] * 2
    for subject in ("latest", "--all"):
        classes = " ".join(each.get("class", "") for _, each in Page(report(subject)).tags)
        assert "warn" not in classes
    assert "Not gated" in standings()[0]


def test_each_model_has_its_own_line_which_breaks_where_the_dataset_changes(ledger):
    for commit, (model, second) in enumerate([("a", "no"), ("b", "no"), ("a", "yes")]):
        record(ledger, "yes", second, model=model, subject={"commit": str(commit)})
    record(ledger, "yes", model="b", label="shorter")
    page = Page(report("--all"))
    lines = [each for tag, each in page.tags if tag == "line"]
    (trend,) = (each for each in lines if each["class"].startswith("trend"))
    ends = [trend[name] for name in ("class", "x1", "y1", "x2", "y2")]
    assert ends == ["trend hue0", "12.5%", "50.0%", "62.5%", "0.0%"]
    assert [each["x1"] for each in lines if each["class"] == "shift"] == ["75.0%"]
    assert '<li class="hue0"><bdi>a</bdi></li><li class="hue1"><bdi>b</bdi>' in report("--all")
    assert "Run shorter has another dataset" in page.text


def test_a_green_gate_names_the_run_that_qualified(ledger):
    good = record(ledger, "yes", label="good")
    record(ledger, ("TIMEOUT",))
    page = Page(report("latest"))
    assert page.headlines == ["Insufficient evidence", "Open: qualified"]
    assert f"The gate rests on run good ({good}), which qualified." in page.text
    assert "The gate rests" not in Page(report("good")).text


def test_fixtures_are_told_apart_from_what_the_model_answered(ledger):
    fixtures = [{"output": "no", "expect": "rejected"}, {"output": "yes", "expect": "accepted"}]
    check = {"name": "correct", "kind": "equals", "expected": "yes", "trust": True}
    cases = [
        {"question": "q", "role": "live"},
        *({"question": "q", "role": "recorded"} | each for each in fixtures),
    ]
    suite = yes_suite(cases, check=[check], roles=True)
    record(ledger, "yes", suite=suite)
    source = report("latest")
    assert "3 passed and 0 failed. Of these, 1 went to the model." in Page(source).text
    assert "1 fixture passed by being rejected, as was expected." in Page(source).text
    assert rows_of(source, "items")[1].startswith("2 Passed as expected of this fixture rejected")


def test_a_comparison_says_what_each_figure_covers(ledger):
    record(ledger, *["yes"] * 20, label="old")
    record(ledger, *["yes"] * 18, "no", ("TIMEOUT",), label="new")
    ledger.report_diff("diff.html", "old", "new")
    source = Path("diff.html").read_text(encoding="utf-8")
    assert "Worse in total, but not significantly on paired cases: correct" in Page(source).text
    assert re.search("on 19 paired cases 100% 20 of 20 .* 18 of", rows_of(source, "compared")[0])


def test_a_ledgers_page_holds_only_so_many_runs_in_full(ledger, monkeypatch):
    monkeypatch.setattr("evalledger.reports.page._MOST_IN_FULL", 2)
    best, *middle, newest = (record(ledger, "no" if n else "yes", model=f"m{n}") for n in range(5))
    for source in (report("--all"), bundled("--all")):
        articles = [each["id"] for tag, each in Page(source).tags if tag == "article"]
        assert articles == [f"run-{newest}", f"run-{best}"]
        assert [row.split()[3] for row in rows_of(source, "runs")] == middle[::-1]


def test_every_link_within_a_page_leads_somewhere(ledger):
    record(ledger, "no", label="old")
    record(ledger, "yes")
    ledger.rescore("old", yes_suite(1, name="other"), record=True)
    ledger.report_diff("diff.html", "old", "latest")
    diff = Path("diff.html").read_text(encoding="utf-8")
    for source in (report("old"), report("--all"), bundled("old"), diff):
        tags = [each for _, each in Page(source).tags]
        targets = {each["href"][1:] for each in tags if each.get("href", "").startswith("#")}
        assert {"content", "verify"} <= targets <= {each.get("id") for each in tags}


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-9, 9) | st.text('a "\\{[,:é'),
        lambda inner: st.lists(inner) | st.dictionaries(st.text('a"}'), inner),
        max_leaves=8,
    )
)
def test_json_is_indented_as_the_standard_library_would(value):
    line, laid_out = (json.dumps([value], indent=each) for each in (None, 2))
    assert indented(line) == laid_out


def test_indenting_changes_nothing_but_spacing():
    assert indented('{"a":1.50,"a":1E3}') == '{\n  "a": 1.50,\n  "a": 1E3\n}'
    assert indented("{not, json}") == "{not, json}"


def test_how_to_verify_works_when_pasted_on_another_machine(ledger, verifier_key, tmp_path):
    cases = [{"id": "-it's", "question": "PRIVATE-1"}, {"id": "b", "question": "PRIVATE-2"}]
    responses = [{"case": each["id"], "output": "no"} for each in cases]
    ledger.run(yes_suite(cases), responses=responses, model="m")
    source = report("latest", "--case=-it's", "--with-notes").partition('id="verify"')[2]
    install, export, *checks = map(html.unescape, re.findall("<pre>(.*?)</pre>", source))
    assert install.endswith("pip install ./evalledger")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-c", export], env=os.environ | path, check=True)
    (clean := tmp_path / "clean").mkdir()
    Path("evidence.zip").rename(clean / "evidence.zip")
    assert ok("key", "show")["keys"][0]["verifier_key"] == verifier_key
    subprocess.run(
        ["bash", "-ec", "\n".join(checks)],
        input=f"{verifier_key}\n".encode(),
        env=path | {"EVALLEDGER_HOME": str(clean / "home")},
        cwd=clean,
        check=True,
    )
    checked = (clean / "checked.html").read_text(encoding="utf-8")
    assert set(re.findall(r"PRIVATE-\d", checked)) == {"PRIVATE-1"}
