"""The manual's examples, run in order, each page in an empty folder of its own.

- A block with `title="NAME"` is written to that file.
- In a `console` block, each line after `$ ` is run by bash. The lines below it must appear in its
  output in order, where `…` stands for anything. It must exit 0, unless `[exit N]` follows.
- A `python` block is run, after the page's earlier ones.
- Other blocks, such as `sh`, are not run.
"""

import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from evalledger.domain.events import EVENT_TYPES
from support.shared import ROOT, shared

PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
DATA_VARIABLES = {"DEPVERDICT": "depverdict"}


def blocks(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [(token.info, token.content) for token in tokens if token.type == "fence"]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    headings = (text for start, text in pairwise(tokens) if start.type == "heading_open")
    return {re.sub(r"[^\w -]", "", text.content.lower()).replace(" ", "-") for text in headings}


def has_examples(page):
    return any(info in ("console", "python") for info, _ in blocks(page))


def run_console(block):
    for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, _, expected = example.replace("\\\n", " ").partition("\n")
        status = re.search(r"^\[exit (\d)\]$", expected, re.MULTILINE)
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            **{
                name: str(shared(folder))
                for name, folder in DATA_VARIABLES.items()
                if name in command
            },
        }
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        )
        assert result.returncode == (int(status[1]) if status else 0), f"{command}\n{result.stdout}"
        rest = " ".join(result.stdout.split())
        for piece in re.split(r"…|\n", expected.replace(status[0], "") if status else expected):
            _, found, after = rest.partition(" ".join(piece.split()) or rest[:1] or " ")
            assert found or not piece.strip(), f"{command}\nlacks {piece!r}\n{result.stdout}"
            rest = after if piece.strip() else rest


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples_work(page):
    namespace = {"__name__": "__main__"}
    for info, content in blocks(page):
        if title := re.search(r'title="([^"]+)"', info):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_text(content, encoding="utf-8")
        elif info == "console":
            run_console(content)
        elif info == "python":
            exec(compile(content, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = page.parent / (name or page.name)
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text(encoding="utf-8")
    assert {page.name for page in PAGES if f"]({page.name})" not in index} == {"README.md"}


def test_the_format_lists_every_event_with_its_fields():
    rows = (ROOT / "docs/format.md").read_text(encoding="utf-8").split("\n")
    for name, event in EVENT_TYPES.items():
        row = next(row for row in rows if f"| `{name}`" in row)
        assert re.findall(r"`(\w+)`", row.split("|")[3]) == list(event.model_fields), name
