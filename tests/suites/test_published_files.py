"""Datasets and responses in the forms that people publish."""

import bz2
import gzip
import json
import re
import sys
from datetime import date
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from evalledger import InputError
from evalledger.files import unpacking
from evalledger.files.layout import Layout
from evalledger.inputs.datasets import read_dataset_file
from support.cli import fails, ok
from support.shared import shared, write_lines
from support.suites import answers, fractions, yes_suite

CASES = [{"id": "a", "text": "Où?", "code": "007"}, {"id": "b", "text": "x\ny", "code": "1"}]
LINES = "\n".join(map(json.dumps, CASES)).encode()


def read(name, **layout):
    dataset = read_dataset_file(Path(name), "cases", layout=Layout(**layout))
    return [row.parse() for row in dataset.rows]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("cases.xlsx")
    return "cases.xlsx"


def parquet_of(rows):
    parquet.write_table(pyarrow.Table.from_pylist(rows), "cases.parquet")
    return "cases.parquet"


def zipped(name):
    Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
    return f"{name}.gz"


def test_every_format_gives_the_same_cases_plain_or_gzipped():
    Path("cases.csv").write_text('id,text,code\na,Où?,007\nb,"x\ny",1\n', encoding="utf-8")
    Path("cases.jsonl").write_bytes(LINES)
    Path("lines.json").write_bytes(LINES)
    Path("cases.json").write_text(json.dumps(CASES))
    rows = [["March"], ["ID", "Text", "Code"], ["a", "Où?", "007"], [], ["b", "x\ny", 1]]
    files = ["cases.csv", "cases.jsonl", "lines.json", "cases.json"]
    for name in [*files, workbook(one=rows), parquet_of(CASES)]:
        assert read(name) == read(zipped(name)) == CASES


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.jsonl.gz", gzip.compress(LINES)[:-9], "damaged gzip"),
        ("a.csv.gz", gzip.compress(gzip.compress(LINES)), "gzipped twice"),
        ("a.csv", bz2.compress(LINES), "bzip2"),
        ("a.parquet", LINES, "not a readable Parquet"),
        ("a.xlsx", LINES, "not a readable xlsx"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\r\nsize 3\r\n", "Git LFS"),
    ],
    ids=["cut", "twice", "bzip2", "Parquet", "xlsx", "pointer"],
)
def test_a_file_that_is_something_else_is_called_what_it_is(name, data, said):
    Path(name).write_bytes(data)
    with pytest.raises(InputError, match=said):
        read(name)


def test_cells_of_a_workbook_become_text():
    name = workbook(one=[["a", "b", "c", "d"], [0.1 + 0.2, True, date(2026, 3, 1)]])
    assert read(name) == [{"id": "1", "a": "0.3", "b": "TRUE", "c": "2026-03-01", "d": ""}]


@pytest.mark.parametrize(
    ("cell", "said"), [("=1+1", "B2 holds a formula"), ("#N/A", "B2 holds the")]
)
def test_a_cell_with_no_value_is_not_read_as_empty(cell, said):
    with pytest.raises(InputError, match=said):
        read(workbook(one=[["id", "answer"], ["a", cell]]))


def test_a_formula_gives_its_saved_result_and_a_false_size_cuts_no_row():
    name = workbook(one=[["id", "answer"], ["a", "x"], ["b", "=1+1"]])
    with ZipFile(name) as source, ZipFile("saved.xlsx", "w") as saved:
        for member in source.namelist():
            xml = re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>2</v>", source.read(member))
            saved.writestr(member, xml.replace(b'"A1:B3"', b'"A1:A1"'))
    assert read("saved.xlsx") == [{"id": "a", "answer": "x"}, {"id": "b", "answer": "2"}]


def test_a_sheet_is_never_chosen_by_guess():
    name = workbook(train=[["id"], ["a"]], test=[["id"], ["b"]])
    with pytest.raises(InputError, match="several sheets are filled: train, test"):
        read(name)
    assert read(name, sheet="test") == [{"id": "b"}]


def test_parquet_values_keep_their_types():
    row = {"id": 4, "choices": ["x", None], "meta": {"p": 0.5}, "day": date(2026, 3, 1)}
    assert read(parquet_of([row])) == [row | {"day": "2026-03-01"}]
    with pytest.raises(InputError, match="row 1: 'image' holds bytes"):
        read(parquet_of([{"image": b"\xff"}]))


def test_one_parquet_value_repeated_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(unpacking, "FREE_UNPACKED_BYTES", 0)
    with pytest.raises(InputError, match="expands to over"):
        read(parquet_of([{"text": "x" * 5000}] * 2000))


@pytest.mark.parametrize(("name", "module"), [("a.xlsx", "openpyxl"), ("a.parquet", "pyarrow")])
def test_a_missing_extra_is_named(ledger, monkeypatch, name, module):
    Path(name).write_bytes(b"any")
    monkeypatch.setitem(sys.modules, module, None)
    assert "`tables` extra" in fails(4, "MISSING_EXTRA", "pin", name)["hint"]


def batch_line(case, content="yes", finish="stop", status=200, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    body = {"model": "m", "choices": [choice], "usage": {"total_tokens": 5.0, "queue_time": 0.2}}
    response = {"status_code": status, "body": body if status == 200 else {}}
    return {"id": "r", "custom_id": str(case), "response": response, "error": None}


def test_batch_results_are_read_as_live_replies_are(ledger):
    lines = [
        batch_line(2, finish="length"),
        batch_line(1),
        batch_line(3, None, refusal="No."),
        batch_line(4, status=429),
        {"custom_id": "5", "response": None, "error": {"code": "batch_expired", "message": "Late"}},
    ]
    run = ledger.run(yes_suite(5), responses=zipped(write_lines(Path("b.jsonl"), lines)), model="m")
    assert (fractions(run)["correct"], run.counts.usage) == ((1, 5), {"total_tokens": 15})
    codes = ["OUTPUT_TRUNCATED", "CONTENT_REFUSED", "RATE_LIMITED", "TIMEOUT"]
    assert run.counts.errors == dict.fromkeys(codes, 1)


def test_batch_results_of_the_responses_api(ledger):
    def line(case, **more):
        output = [{"type": "message", "content": [{"type": "output_text", "text": "yes"}]}]
        usage = {"input_tokens": 4, "output_tokens": 1, "input_tokens_details": {"cached": 0}}
        body = {"object": "response", "status": "completed", "output": output, "usage": usage}
        return {"custom_id": case, "response": {"status_code": 200, "body": body | more}}

    cut = line("2", status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    run = ledger.run(yes_suite(2), responses=[line("1", error=None), cut], model="m")
    assert (fractions(run)["correct"], run.counts.errors) == ((1, 2), {"OUTPUT_TRUNCATED": 1})
    assert run.counts.usage == {"prompt_tokens": 8, "completion_tokens": 2}
    with pytest.raises(InputError, match="input_tokens is not a whole number"):
        ledger.run(yes_suite(1), responses=[line("1", usage={"input_tokens": 0.5})], model="m")


def test_anthropics_batch_results(ledger):
    usage = {"input_tokens": 4, "cache_read_input_tokens": 10, "output_tokens": 1}
    content = [{"type": "thinking", "thinking": "no"}, {"type": "text", "text": "yes"}]
    message = {"model": "m", "content": content, "stop_reason": "end_turn", "usage": usage}
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": "Too long."}}
    results = [
        {"type": "succeeded", "message": message},
        {"type": "succeeded", "message": message | {"stop_reason": "max_tokens"}},
        {"type": "errored", "error": error},
        {"type": "canceled"},
        {"type": "expired"},
    ]
    lines = [{"custom_id": str(n), "result": each} for n, each in enumerate(results, 1)]
    run = ledger.run(yes_suite(5), responses=lines, model="m")
    codes = ["OUTPUT_TRUNCATED", "INVALID_REQUEST", "CANCELLED", "TIMEOUT"]
    assert (fractions(run)["correct"], run.counts.errors) == ((1, 5), dict.fromkeys(codes, 1))
    assert run.counts.usage == {"prompt_tokens": 28, "completion_tokens": 2}


@pytest.mark.parametrize(
    "line",
    [
        {"body": {}},
        {"params": {}},
        {"result": "yes"},
        {"response": {"status_code": 200, "body": {"object": "list"}}},
    ],
)
def test_another_kind_of_batch_file_is_not_scored_as_failed_calls(ledger, line):
    with pytest.raises(InputError, match="not the result of asking a model"):
        ledger.run(yes_suite(1), responses=[{"custom_id": "1", **line}], model="m")


def test_completions_may_come_in_any_format(ledger):
    lines = [{"task_id": "1", "completion": "yes"}, {"task_id": "2", "completion": ""}]
    table = workbook(one=[["task_id", "completion"], [1, "yes"], [2]])
    for responses in (lines, parquet_of(lines), table):
        run = ledger.run(yes_suite(2), responses=responses, model="m")
        assert fractions(run)["correct"] == (1, 2)


def test_usage_is_kept_or_refused(ledger):
    def run(**usage):
        return ledger.run(yes_suite(1), responses=[answers("yes")[0] | {"usage": usage}], model="m")

    assert run(total_tokens=12.0, details={"cached": 1}).counts.usage == {"total_tokens": 12}
    for usage in ({"total_tokens": 12.5}, {"total_tokens": "12"}, {"cost": 0.01}, {"a.b": 1}):
        with pytest.raises(InputError, match="usage: "):
            run(**usage)


def test_the_public_files(ledger):
    folder = shared("public-data")
    assert ok("pin", folder / "gsm8k" / "test.jsonl.gz")["cases"] == 1319
    assert [case["id"] for case in read(folder / "HumanEval.jsonl.gz")] == [
        f"HumanEval/{number}" for number in range(164)
    ]
    assert [case["language"] for case in read(folder / "tests.xlsx")][1:] == [
        "French",
        "Pirate",
        "Pirate",
    ]
    suite = yes_suite(
        [{"id": f"request-{number}", "question": "?"} for number in (1, 2, 3)],
        check=[{"name": "correct", "kind": "contains", "expected": "2+2 is 4"}],
    )
    run = ledger.run(suite, responses=folder / "batch_output.jsonl", model="llama-3.1-8b-instant")
    assert fractions(run)["correct"] == (1, 3)
