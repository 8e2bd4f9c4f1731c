"""A log that is read through a small window is the same as one that is read whole."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger import Ledger
from evalledger.domain.errors import InputError
from evalledger.files import unpacking
from evalledger.importing import spool, streaming
from evalledger.importing.spool import Spooled
from support.cli import ok
from support.logs import entry, imported, inspect_log, promptfoo_file, promptfoo_row, sample
from support.shared import shared, write_json

LONG = [("a",), ("a", "*"), ("b", "*", "a")]
SCALARS = st.none() | st.floats() | st.integers(-(2**53) + 1, 2**53 - 1) | st.text(max_size=40)
VALUES = st.recursive(
    SCALARS | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from("ab*"), inner),
)


def parsed(text, window):
    def plain(value):
        return list(value) if isinstance(value, Spooled) else value

    pieces = [text[start : start + 7] for start in range(0, len(text), 7)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "WINDOW", window)
        try:
            return json.dumps(list(streaming.parse_values(pieces, LONG)), default=plain)
        except InputError as error:
            return error.code, error.message.partition(":")[0]


@given(st.lists(VALUES, min_size=1, max_size=3), st.sampled_from([None, 1]), st.integers(0))
def test_any_text_parses_alike(documents, indent, place):
    text = "\n".join(
        json.dumps({"a": each, "b": [{"a": each}]}, indent=indent) for each in documents
    )
    assert parsed(text, 8) == json.dumps([{"a": each, "b": [{"a": each}]} for each in documents])
    place %= len(text)
    for damaged in (text[:place], text[:place] + "?" + text[place + 1 :]):
        assert parsed(damaged, 8) == parsed(damaged, 10**6)


def narrow(monkeypatch):
    monkeypatch.setattr(streaming, "WINDOW", 64)
    monkeypatch.setattr(unpacking, "_PIECE_BYTES", 301)
    monkeypatch.setattr(spool, "_MOST_IN_MEMORY", 1)


def runs_of(*paths, status=0):
    with Ledger.create(name := f"ledger-{len(list(Path().iterdir()))}"):
        runs = ok("import", *paths, "--ledger", name, status=status)["runs"]
    return [[run[key] for key in ("run_id", "metrics", "limitations", "counts")] for run in runs]


def test_made_logs_import_alike(monkeypatch):
    log = inspect_log(
        [sample(n, "C", output="caf\u00e9" * 99) for n in range(5)], entry(accuracy=1)
    )
    rows = [promptfoo_row(test, test < 2, column) for test in range(3) for column in range(2)]
    tests = [row["testCase"] for row in rows]
    paths = [Path("a.json"), write_json(Path("b.json"), promptfoo_file(rows, tests=tests))]
    paths[0].write_text(json.dumps(log, ensure_ascii=False), encoding="utf-8")
    whole = runs_of(*paths)
    narrow(monkeypatch)
    assert runs_of(*paths) == whole


def test_shared_logs_import_alike(monkeypatch):
    paths = [shared("eval-logs"), *(shared("faults", tool) for tool in ("promptfoo", "lm-eval"))]
    whole = runs_of(*paths, status=3)
    narrow(monkeypatch)
    assert runs_of(*paths, status=3) == whole


@pytest.mark.usefixtures("ledger")
def test_a_gzipped_log(monkeypatch):
    narrow(monkeypatch)
    log = inspect_log([sample(n, "C") for n in range(5)], entry(accuracy=1))
    Path("log.json.gz").write_bytes(gzip.compress(json.dumps(log).encode()))
    assert imported("log.json.gz")["counts"]["judged"] == 5
