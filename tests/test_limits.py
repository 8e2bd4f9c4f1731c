"""Input past a limit is refused by a process that has too little memory and time to work on it."""

import gzip
import json
import resource
import subprocess
import zipfile
from pathlib import Path

import pytest

from evalledger.domain import pins
from evalledger.domain.entries import MAX_CONTENT_BYTES
from evalledger.domain.errors import InputError
from evalledger.files.toml import read_toml
from evalledger.files.unpacking import MAX_FILE_BYTES
from support import migration
from support.cli import command_line, fails


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def huge_file(name):
    with Path(name).open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)


def deep_json(name):
    Path(name).write_text("[" * 1_000_000)


def deep_toml(name):
    Path(name).write_text("a = " + "[" * 100_000)


def toml_of(text):
    return lambda name: Path(name).write_text(text.replace("KEY", "a." * 40_000 + "a"))


def gzip_bomb(name):
    Path(name).write_bytes(gzip.compress(b"a" * 2**24) * 32)


def bomb(name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("header.json", "{}")
        archive.getinfo("header.json").file_size = 2**40


@pytest.mark.parametrize(
    ("make", "arguments", "code"),
    [
        (huge_file, ["pin", "cases.csv"], "FILE_TOO_LARGE"),
        (huge_file, ["verify", "--checkpoint", "kept"], "FILE_TOO_LARGE"),
        (deep_json, ["pin", "cases.json"], "BAD_JSON"),
        (deep_toml, ["run", "--fake", "suite.toml"], "BAD_TOML"),
        *(
            (toml_of(text), ["run", "--fake", "suite.toml"], "BAD_TOML")
            for text in ("KEY = 1", "[KEY]", "[[KEY]]", "x = {KEY = 1}", "x = " + "{a = " * 9999)
        ),
        (toml_of('"#" . ' * 40_000 + "a = 1"), ["run", "--fake", "suite.toml"], "BAD_TOML"),
        (gzip_bomb, ["pin", "cases.csv.gz"], "ARCHIVE_TOO_LARGE"),
        (bomb, ["pin", "cases.xlsx"], "ARCHIVE_TOO_LARGE"),
        (bomb, ["verify", "bundle.zip"], "ARCHIVE_TOO_LARGE"),
        (bomb, ["import", "log.eval"], "ARCHIVE_TOO_LARGE"),
    ],
)
def test_a_file_past_a_limit_is_refused_under_a_cap(ledger, make, arguments, code):
    make(arguments[-1])
    command = command_line(*arguments, "--json")
    result = subprocess.run(command, preexec_fn=capped, capture_output=True, check=False)
    assert (result.returncode, json.loads(result.stdout)["error"]["code"]) == (2, code)
    assert ledger.checkpoint().size == 1


@pytest.mark.parametrize("form", ['"{}\\""', "'{}'", '"""\n"{}\n""""', "'''\n{}'''", "1 # {}"])
def test_dots_in_toml_text_are_not_nesting(form):
    Path("a.toml").write_text(f"a = {form.format('x.' * 500)}\nb = {[0.5] * 500}\n")
    assert read_toml(Path("a.toml"))["b"] == [0.5] * 500


def test_too_many_cases_are_refused_before_any_is_read():
    with pytest.raises(InputError, match="5,000,001 cases"):
        pins.Dataset.of([None] * (pins.MAX_CASES + 1), "many")


def test_an_output_past_the_limit_writes_nothing(ledger):
    dataset = pins.Dataset.of(migration.dataset(), "")
    responses = migration.responses(python="x" * MAX_CONTENT_BYTES)
    with pytest.raises(InputError, match="takes 67,108,866 bytes"):
        ledger.run("migration-v1", datasets=[dataset], responses=responses, model="m")
    assert ledger.checkpoint().size == 1


@pytest.mark.parametrize(("option", "code"), [("--label", "BAD_RUN"), ("--model", "BAD_SETTING")])
def test_a_long_name_is_refused(ledger, tmp_path, option, code):
    fails(2, code, *migration.run_arguments(tmp_path), option, "x" * 257)
