"""Made-up evaluations of any size. The seed is new in each run, so nothing is tuned to them."""

import csv
import gzip
import json
import random
from pathlib import Path

from evalledger.scaffold import new_suite

LABELS = ("billing", "bug", "feature", "account")
_WORDS = [
    "the",
    "my",
    "app",
    "invoice",
    "crashes",
    "cannot",
    "export",
    "twice",
    "after",
    "update",
    "señor",
    "設定",
    "please",
    "help",
]
_SUITE = """\
name = "{name}"

[dataset]
path = "cases.csv"

[prompt]
system = "Reply with JSON: the ticket's label, and a quote that supports it."
user = "Ticket from {{{{ region }}}}: {{{{ ticket }}}}"

[[check]]
name = "well_formed"
kind = "json_schema"
trust = true
schema = {{ type = "object", required = ["label", "quote"] }}

[[check]]
name = "grounded"
kind = "grounded"
field = "quote"
evidence = "{{{{ ticket }}}}"

[[check]]
name = "correct"
kind = "json_field"
field = "label"
expected = "{{{{ label }}}}"
ignore_case = {ignore_case}

[[threshold]]
metric = "correct"
min = 0.7
"""
_FIGURES = """\
name = "figures"
dataset = { path = "cases.csv" }
threshold = [{ metric = "label.macroF1", min = 0.5 }, { metric = "latencyP95Ms", max = 1000 }]

[[check]]
name = "label"
kind = "class"
extract = { pattern = '"label": "(\\w+)"' }
expected = "{{ label }}"
normalize = true

[[check]]
name = "quote"
kind = "token_f1"
field = "quote"
expected = "{{ ticket }}"
"""


def sentence(words: int) -> str:
    return " ".join(random.choices(_WORDS, k=words))


def write_evaluation(folder: Path, cases: int) -> tuple[Path, Path]:
    """A suite file and its responses. `lenient.toml`, beside them, is a suite to rescore under."""
    folder.mkdir()
    for name, ignore_case in (("suite", "false"), ("lenient", "true")):
        text = _SUITE.format(name=folder.name, ignore_case=ignore_case)
        (folder / f"{name}.toml").write_text(text, encoding="utf-8")
    (folder / "figures.toml").write_text(_FIGURES, encoding="utf-8")
    with (
        (folder / "cases.csv").open("w", encoding="utf-8", newline="") as table,
        (folder / "responses.jsonl").open("w", encoding="utf-8") as responses,
    ):
        rows = csv.writer(table)
        rows.writerow(["id", "region", "ticket", "label"])
        for number in range(cases):
            name, label = f"ticket-{number}", random.choice(LABELS)
            ticket = sentence(random.randint(8, 50))
            rows.writerow([name, random.choice(["eu", "us"]), ticket, label])
            (given,) = random.choices([label, label.title(), LABELS[0]], [85, 5, 10])
            output = json.dumps({"label": given, "quote": ticket[: random.randint(10, 40)]})
            print(json.dumps({"case": name, "output": output, "latency_ms": 412.5}), file=responses)
    return folder / "suite.toml", folder / "responses.jsonl"


def write_agent_evaluation(folder: Path, cases: int) -> None:
    """The example agent, on cases that each have a history and take five steps."""
    files = new_suite(folder, "agent")
    for role, key in (("dataset", "id"), ("responses", "case")):
        lines = files[role].read_text(encoding="utf-8").splitlines()
        samples = {record[key]: record for record in map(json.loads, lines)}
        sample = samples["follow-up" if role == "dataset" else "renewal"]
        if role == "dataset":
            sample["calls"] = samples["renewal"]["calls"]
        copies = (json.dumps(sample | {key: number}) + "\n" for number in range(cases))
        files[role].write_text("".join(copies), encoding="utf-8")


def write_other_formats(table: Path) -> None:
    """The same cases gzipped, as Parquet and as a workbook."""
    import openpyxl
    import pyarrow.csv
    import pyarrow.parquet

    table.with_suffix(".csv.gz").write_bytes(gzip.compress(table.read_bytes()))
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(table), table.with_suffix(".parquet"))
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for cells in csv.reader(table.read_text(encoding="utf-8").splitlines()):
        sheet.append(cells)
    book.save(table.with_suffix(".xlsx"))
