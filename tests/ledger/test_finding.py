"""Finding runs, and setting them side by side."""

from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from support.attempts import Team, quiz
from support.cli import fails, ok, text
from support.reports import Page
from support.suites import yes_suite


@pytest.fixture
def three(ledger):
    team = Team(ledger, "responses")
    team.run(quiz(40), model="模型", label="base", tags={"branch": "main", "pr": "7"})
    team.run(quiz(40), range(1, 13), model="b", label="worse", tags={"branch": "main"})
    team.run(quiz(40, name="other"), (1,), model="b", label="same")


@pytest.mark.parametrize(
    ("filters", "labels"),
    [
        (["--suite", "yes"], ["base", "worse"]),
        (["--model", "B", "--limit", "1"], ["same"]),
        (["--suite", "yes", "--limit", "1"], ["worse"]),
        (["--tag", "branch=main", "--tag", "pr=7"], ["base"]),
        (["--verdict", "not-qualified"], ["worse"]),
        (["--since", "1h"], ["base", "worse", "same"]),
        (["--since", "2999-01-01"], []),
    ],
)
def test_filters(three, filters, labels):
    assert [run["label"] for run in ok("runs", *filters)["runs"]] == labels
    assert [line.split()[1] for line in text("runs", *filters).stdout.splitlines()[1:]] == labels


def test_a_bad_filter_is_refused(three):
    fails(2, "BAD_TIME", "runs", "--since", "01/02/2027")
    fails(2, "BAD_USAGE", "runs", "--verdict", "green")
    fails(2, "BAD_SETTING", "runs", "--tag", "branch")


def test_the_list_has_the_headline_figure_and_aligns_wide_text(three):
    _, wide, narrow, _ = text("runs").stdout.splitlines()
    assert "correct 28/40 = 70%" in narrow
    assert wide.index("branch=") + len("模型") == narrow.index("branch=")


def test_each_run_is_tested_against_the_first(three):
    data = ok("compare", "base", "worse", "same")
    assert [run["label"] for run in data["runs"]] == ["base", "worse", "same"]
    assert [pair["regression"] for pair in data["pairs"]] == [True, False]
    alone = ok("diff", "base", "worse", status=1)
    assert data["pairs"][0]["paired"] == alone["paired"]
    assert data["pairs"][0]["adjusted_p_value"] == 2 * alone["adjusted_p_value"]
    said = text("compare", "base", "worse", "same").stdout
    for name in ("c.md", "c.html"):
        ok("compare", "base", "worse", "same", "--out", name)
    pages = [MarkdownIt("gfm-like", {"linkify": False}).render(Path("c.md").read_text("utf-8"))]
    pages.append(Path("c.html").read_text("utf-8"))
    for shown in (said, *(Page(page).text for page in pages)):
        for figure in ("70% (28 of 40)", "54.6% to 81.9%", "-30 pts", "worse, on 40 cases"):
            assert figure in shown
    fails(2, "BAD_USAGE", "compare", "base", "same", "--out", "c.csv")


def test_a_diff_in_markdown_discloses_text_only_on_request(ledger):
    for output in ("yes", "PRIVATE <b>"):
        lines = [{"case": case, "output": output} for case in range(1, 9)]
        ledger.run(yes_suite(8), responses=lines, model="m", label=output[:3])
    ok("diff", "yes", "PRI", "--out", "d.md", status=1)
    comment = Path("d.md").read_text("utf-8")
    assert comment.startswith("## ❌ Verdict lost. Regression\n")
    assert "PRIVATE" not in comment
    ok("diff", "yes", "PRI", "--out", "d.md", "--with-content", status=1)
    assert "PRIVATE &lt;b&gt;" in Path("d.md").read_text("utf-8")


def test_pandas_reads_the_csv_as_it_is(ledger):
    checks = [{"name": name, "kind": "equals", "expected": "yes"} for name in ("correct", "model")]
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    lines = [
        {"case": 1, "output": "yes", "usage": usage, "latency_ms": 5},
        {"case": 2, "output": "no"},
        {"case": 3, "error": "TIMEOUT"},
    ]
    ledger.run(yes_suite(check=checks), responses=lines, model="m", tags={"pr": "7"})
    ledger.report("all.csv")
    frame = pd.read_csv("all.csv", parse_dates=["date"])
    assert frame.columns[0] == "run_id"
    first = frame.iloc[0][["model", "suite", "tags", "tag.pr", "total_tokens", "latency_ms"]]
    assert list(first) == ["m", "yes", "pr=7", 7, 9, 5]
    for column in ("correct", "check.model"):
        assert list(frame[column].dropna()) == [True, False]
    assert (frame["total_tokens"].count(), frame["error"][2]) == (1, "TIMEOUT")


def test_a_setting_of_pairs_that_is_a_number_is_named(ledger):
    Path("evalledger.toml").write_text("tags = 1\n")
    assert "tags: should be a table" in fails(2, "BAD_SETTING", "runs")["message"]
