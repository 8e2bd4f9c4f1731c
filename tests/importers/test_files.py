"""Folders, labels, repeated imports, and files that are damaged or nobody's."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest

from support import routing
from support.cli import fails, ok, text
from support.logs import (
    entry,
    imported,
    inspect_log,
    promptfoo_file,
    promptfoo_row,
    sample,
    values,
    write_eval,
    write_frames,
)
from support.shared import write_json, write_lines

pytestmark = pytest.mark.usefixtures("ledger")
LOG = inspect_log([sample(1, "C")], entry(accuracy=1))
ROWS = [promptfoo_row(test, True, column) for test in range(3) for column in range(2)]
FOREIGN = {
    "notes.txt": b"Just some notes.",
    "package.json": b'{"name": "x", "results": 3}',
    "list.json": b"[1, NaN]",
    "cases.jsonl": b'{"id": 1}\n{"id": 2}\n',
    "image.png": b"\x89PNG\r\n\x1a\n\xff",
}


@pytest.fixture
def folder():
    Path("logs/deep/.hidden").mkdir(parents=True)
    write_eval("logs/deep/a.eval", LOG)
    Path("logs/deep/.hidden/b.eval").write_bytes(b"PK")
    return Path("logs")


def test_foreign_files_are_passed_over_in_a_folder_and_refused_by_name(folder):
    for name, content in FOREIGN.items():
        (folder / name).write_bytes(content)
        assert name in fails(2, "UNKNOWN_FORMAT", "import", folder / name)["message"]
    (folder / "comments.json").write_text("{ // settings\n}")
    result = ok("import", folder)
    assert (len(result["runs"]), len(result["passed_over"])) == (1, len(FOREIGN) + 1)
    assert "Passed over" in text("import", folder).stderr


@pytest.mark.parametrize(
    "write",
    [
        lambda: write_eval("a.eval", LOG),
        lambda: write_json(Path("a.json"), LOG),
        lambda: write_json(Path("a.json"), promptfoo_file(ROWS)),
        lambda: write_lines(Path("a.jsonl"), ROWS),
    ],
)
def test_a_truncated_log_is_named_and_nothing_is_written(folder, write):
    whole, size = write().read_bytes(), ok("verify")["events"]
    cut = folder / f"z{write().suffix}"
    for length in (9, len(whole) // 2 - 9, len(whole) - 30):
        cut.write_bytes(whole[:length])
        for path in (cut, folder):
            assert str(cut) in fails(2, "TRUNCATED_FILE", "import", path)["message"]
    assert ok("verify")["events"] == size


def test_a_file_cut_inside_a_character_is_refused(folder):
    (folder / "z.json").write_bytes('{"eval": {"task": "é'.encode()[:-1])
    fails(2, "BAD_ENCODING", "import", folder)


def test_nothing_to_import_is_an_error():
    Path("empty").mkdir()
    Path("empty.json").touch()
    with ZipFile("other.eval", "w") as archive:
        archive.writestr("readme", "")
    fails(2, "UNKNOWN_FORMAT", "import", "empty")
    fails(2, "UNKNOWN_FORMAT", "import", "other.eval")
    fails(2, "TRUNCATED_FILE", "import", "empty.json")
    fails(2, "UNREADABLE_FILE", "import", "absent.json")


def test_a_member_is_read_across_zstandard_frames():
    header = json.dumps(LOG).encode()
    path = write_frames("a.eval", "header.json", header[:50], header[50:])
    assert values(imported(path)) == {"s/accuracy": 1}


@pytest.mark.parametrize(
    ("size", "code"),
    [(2**31, "ARCHIVE_TOO_LARGE"), (2**29, "ARCHIVE_TOO_LARGE"), (9, "TRUNCATED_FILE")],
)
def test_an_archive_is_held_to_its_limits_and_its_stated_size(size, code):
    fails(2, code, "import", write_frames("a.eval", "header.json", b" " * 10**6, size=size))


@pytest.mark.parametrize("depth", [150, 100_000])
def test_deep_nesting_is_refused(depth):
    deep = json.dumps(LOG).replace('"target": "yes"', '"target": ' + "[" * depth + "]" * depth)
    Path("deep.json").write_text(deep)
    assert "nested" in fails(2, "BAD_JSON", "import", "deep.json")["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_saved_on_windows_is_the_same_evidence(encoding):
    plain = imported(write_json(Path("a.json"), LOG))
    Path("b.json").write_text(json.dumps(LOG, indent=1), encoding=encoding, newline="\r\n")
    assert imported("b.json")["qualification_id"] == plain["qualification_id"]


def test_a_renamed_file_adds_nothing():
    for document in (promptfoo_file(ROWS), routing.report()):
        path = write_json(Path("a.json"), document)
        first = ok("import", path)
        again = ok("import", shutil.copyfile(path, "renamed.txt"), path)
        assert (again["added"], again["runs"]) == ([], first["runs"])


def test_several_runs_number_their_label(folder):
    assert imported(folder, "--label", "one")["label"] == "one"
    runs = ok("import", write_lines(Path("a.jsonl"), ROWS), "--label", "nightly")["runs"]
    assert [run["label"] for run in runs] == ["nightly-1", "nightly-2"]
