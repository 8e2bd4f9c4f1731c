"""TOML files, within the limit on nesting."""

import re
import tomllib
from pathlib import Path
from typing import Any

from evalledger.domain.documents import MAX_DEPTH, check_depth
from evalledger.domain.errors import InputError
from evalledger.files.text import read_text

_TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels"
# Each closing quote is optional, so that an unclosed string is passed over once.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
_KEY_OR_VALUE = re.compile(r"[^=,]+")


def _check_keys(text: str) -> None:
    """`tomllib` takes time and memory by the square of a key's parts, so count them first."""
    bare = _STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)
    in_table = 0
    for number, line in enumerate(bare.split("\n"), 1):
        dots = max((piece[0].count(".") for piece in _KEY_OR_VALUE.finditer(line)), default=0)
        if line.lstrip().startswith("["):
            in_table, dots = dots, 0
        if in_table + dots > MAX_DEPTH:
            raise ValueError(f"{_TOO_DEEP} (at line {number})")


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        _check_keys(text)
        document = tomllib.loads(text)
        check_depth(document)
    except (ValueError, RecursionError) as error:
        problem = _TOO_DEEP if isinstance(error, RecursionError) else error
        raise InputError("BAD_TOML", f"{path}: not valid TOML: {problem}", "Correct it.") from error
    return document
