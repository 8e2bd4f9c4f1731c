import csv
import io
import json
from pathlib import Path

import pytest

from evalledger import InputError
from evalledger.files.layout import Layout
from evalledger.inputs.datasets import read_dataset_file
from support.cli import fails, ok
from support.shared import read_lines
from support.suites import edit, fractions, run_of, suite_folder

ROWS = [
    ["id", "text", "code"],
    ["a", 'Où, "here"; or\nthere', "007"],
    ["b", " 1,5\t", ""],
    ["007", "x|y", "1e3"],
]
CASES = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def saved(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def read(data, suffix=".csv", **options):
    path = Path("cases" + suffix)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return read_dataset_file(path, "cases", layout=Layout(**options))


FORMS = {
    "plain": (saved(),),
    "BOM": (saved().encode("utf-8-sig"),),
    "UTF-16": (saved(delimiter="\t").encode("utf-16"),),
    "CRLF": (saved().replace("\n", "\r\n"),),
    "CR": (saved().replace("\n", "\r"),),
    "semicolons": (saved(delimiter=";"),),
    "separator line": ("sep=;\n" + saved(delimiter=";"),),
    "TSV": (saved(delimiter="\t"), ".TSV"),
    "all quoted": (saved(quoting=csv.QUOTE_ALL),),
    "blank rows": (saved([[], ROWS[0], ["", "", ""], *ROWS[1:], [], [" "]]),),
    "header case": (saved([["ID", " Text ", "CODE"], *ROWS[1:]]),),
    "title": ("Cases, March\n\n" + saved(),),
    "padded title": ("Cases;;\n;;\n" + saved(delimiter=";"),),
    "empty columns": (saved([["", *row, ""] for row in ROWS]),),
    "other order": (saved([row[::-1] for row in ROWS]),),
    "JSON": (json.dumps(CASES), ".json"),
    "JSON Lines": ("\r\n\r\n".join(map(json.dumps, CASES)), ".jsonl"),
}


@pytest.mark.parametrize("form", FORMS)
def test_however_it_was_saved_it_has_one_digest(form):
    dataset = read(*FORMS[form])
    assert [row.parse() for row in dataset.rows] == CASES
    assert dataset.pin == read(saved()).pin


def test_a_header_is_not_taken_for_a_title_when_the_rows_end_in_separators():
    assert read("q,a\nx,y,\nz,w,\n").pin == read("q,a\nx,y\nz,w\n").pin


def test_rows_with_no_id_are_numbered():
    assert [row.parse() for row in read("q\na;b\n\nc\n").rows] == [
        {"id": "1", "q": "a;b"},
        {"id": "2", "q": "c"},
    ]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("id,a\n1,x\n2,y\n3,z,w\n", "line 4: the header has 2 cells, not 3"),
        ("id,a\n1,x, y\n2,z, w\n", "line 2: the header has 2 cells, not 3"),
        ("id,a,b\n1,x,y\n2,x,y\n3\n", "line 4: the header has 3 cells, not 1"),
        ('id,a\n1,x\n2,"y\n3,z\n', "line 3: its quotes"),
        ("id,a,A\n1,x,y\n", "two columns are named 'a'"),
        ("id,a,\n1,x,y\n", "line 2: it fills a column"),
        ("id,a\n1,x\n1,y\n", "line 3: the ID '1' is repeated"),
        ("id,a\n,x\n", "line 2: the case has no usable ID"),
        ("id,a\n", "has 0 cases"),
        ("", "no row that names the columns"),
        ("id,a\n1,x\n".encode("utf-16-le"), "UTF-16"),
        ("id,a\n1,é\n".encode("cp1252"), "line 2: not UTF-8"),
    ],
)
def test_a_faulty_table_is_explained(data, said):
    with pytest.raises(InputError, match=said):
        read(data)


def test_an_unnamed_first_column_is_traced_to_pandas():
    with pytest.raises(InputError, match="does not name") as caught:
        read(",id,a\n0,1,x\n")
    assert "index=False" in caught.value.hint


def test_windows_1252_is_read_once_the_suite_names_it(ledger):
    folder = suite_folder()
    edit(folder / "cases.csv", "利用カードをなくしました", "€")
    clean = ok(*run_of(folder), status=1)
    (folder / "cases.csv").write_bytes((folder / "cases.csv").read_text("utf-8").encode("cp1252"))
    assert 'encoding = "windows-1252"' in fails(2, "BAD_ENCODING", *run_of(folder))["hint"]
    edit(folder / "suite.toml", "[dataset]", '[dataset]\nencoding = "windows-1252"')
    assert ok(*run_of(folder), status=1)["qualification_id"] == clean["qualification_id"]


def test_responses_may_be_a_table_or_an_array(ledger):
    folder = suite_folder()
    records = read_lines(folder / "responses.jsonl")
    rows = [[each["case"], each.get("output"), each.get("error"), 12.5] for each in records]
    Path("r.csv").write_text(
        saved([["Case", "Output", "Error", "latency_ms"], *rows], delimiter=";")
    )
    Path("r.json").write_text(json.dumps(records, indent=1))
    for name in ("r.csv", "r.json"):
        run = ledger.run(folder, responses=name, model="m")
        assert (fractions(run)["correct"], run.counts.errors) == ((7, 10), {"TIMEOUT": 1})


@pytest.mark.parametrize("column", ["case", "case_id", "Ticket ID"])
def test_rows_are_not_numbered_past_a_column_that_names_them(column):
    Path("cases.csv").write_text(f"{column},answer\n2,b\n1,a\n")
    with pytest.raises(InputError, match="looks like one"):
        read_dataset_file(Path("cases.csv"), "any")
    Path("cases.csv").write_text(f"{column},answer\n7,b\n7,a\n")
    assert [row.id for row in read_dataset_file(Path("cases.csv"), "any").rows] == ["1", "2"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("min = 0.9\n", 'min = "0.9"\n', "threshold.0.min: should be a number, without quotes"),
        ("[[check]]", "[[checks]]", "checks: is not a known key"),
        ('"equals"', '"equal"', "'kind' should be one of 'equals'"),
    ],
)
def test_a_slip_in_a_suite_file_is_named_in_plain_words(ledger, old, new, said):
    edit((folder := suite_folder()) / "suite.toml", old, new)
    assert said in fails(2, "BAD_SUITE", *run_of(folder))["message"]
