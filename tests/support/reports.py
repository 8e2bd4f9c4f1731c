"""Runs to report on, and reading back what a report says."""

import re
import zipfile
from html.parser import HTMLParser
from pathlib import Path

from support.cli import ok
from support.suites import answers, yes_suite

FORMATS = {"html": "r.html", "markdown": "r.md", "junit": "r.xml", "csv": "r.csv"}
# Text that means something to a browser, Markdown, XML, a spreadsheet or a terminal.
AWKWARD_NAME = "=1+1 </script><img src=x onerror=document.title=1> [a](b) ![c](d) @e \\| *f* ]]>"
AWKWARD_TEXT = (
    f"{AWKWARD_NAME}\n\n# <!-- `g` www.h.test http://i.test #7 \x00\x1b\u202e\ud800\uffff"
)


def record(ledger, *outputs, label=None, suite=None, **options):
    """A run of a suite whose every case wants `yes`, and which needs nine in ten right."""
    suite = suite or yes_suite(len(outputs))
    options = {"model": "m", **options}
    return ledger.run(suite, responses=answers(*outputs), label=label, **options).run_id


def record_awkward(ledger):
    suite = yes_suite([{"id": AWKWARD_NAME, "question": AWKWARD_NAME}])
    responses = [{"case": AWKWARD_NAME, "output": AWKWARD_TEXT}]
    ledger.run(suite, responses=responses, label=AWKWARD_NAME, model=AWKWARD_NAME)
    ledger.review("latest", [{"case": AWKWARD_NAME, "label": "SUPPORTED", "note": AWKWARD_TEXT}])
    ledger.void("latest", AWKWARD_TEXT)


def report(*arguments, format="html"):
    ok("report", *arguments, "--format", format, "--out", FORMATS[format])
    return Path(FORMATS[format]).read_text(encoding="utf-8-sig")


def rows_of(source, table):
    """The text of each row of the tables of that class."""
    bodies = re.findall(rf'<table class="[^"]*\b{table}\b.*?<tbody.*?</table>', source, re.DOTALL)
    rows = (row for body in bodies for row in body.partition("<tbody")[2].split("<tr")[1:])
    return [Page(f"<tr{row}").text for row in rows if not row.startswith(' class="texts"')]


def bundled(*arguments):
    ok("export", *arguments, "--out", "bundle.zip")
    with zipfile.ZipFile("bundle.zip") as bundle:
        return bundle.read("report.html").decode()


class Page(HTMLParser):
    """`text` is what shows with scripts off, and `headlines` the large words of each card."""

    def __init__(self, source):
        super().__init__()
        self.text, self.headlines, self.tags = "", [], []
        self._open = None
        self.feed(source)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self._open = (tag, dict(attributes).get("class"))
        self.tags.append((tag, dict(attributes)))

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        if self._open == ("p", "headline"):
            self.headlines.append(data)
        if self._open not in (("script", None), ("style", None)):
            self.text += f" {data}"

    def classes(self, tag):
        return [attributes.get("class") for name, attributes in self.tags if name == tag]
