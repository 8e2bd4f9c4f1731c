"""Outside vectors and tools. A test that needs an absent one skips, or in CI fails.

A clone has no ../shared at all, so there the conformance tests skip even in CI.
"""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is required in CI")
    pytest.skip(f"{what} is not available")


def shared(*parts):
    if not SHARED.is_dir():
        pytest.skip("a conformance test, and the folder ../shared is absent")
    path = SHARED.joinpath(*parts)
    if not path.exists():
        missing(f"../shared/{'/'.join(parts)}")
    return path


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").split("\n") if line]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1), encoding="utf-8")
    return path


def golden(version):
    return shared("depverdict", "datasets", f"golden-dataset{'' if version == 1 else '-v2'}.json")


def history(name):
    return shared("depverdict", "history", name)
