"""Files as text, JSON and JSON Lines. Any of them may be gzipped."""

import json
import re
from collections.abc import Iterable, Iterator
from io import IncrementalNewlineDecoder
from pathlib import Path
from typing import Any

import webencodings

from evalledger.domain.documents import parse_json
from evalledger.domain.errors import InputError
from evalledger.files.unpacking import MAX_FILE_BYTES, read_unpacked, unpacked_pieces

_NOT_TEXT = {
    "a zip file or an xlsx workbook": rb"PK\x03\x04",
    "a Parquet file": rb"PAR1\x15",
    "an old or encrypted Excel file": rb"\xd0\xcf\x11\xe0",
    "an Arrow file": rb"ARROW1\0|\xff{4}",
    "a tar archive": rb"(?s).{257}ustar[\0 ][0 ][0\0]",
    "gzipped twice": rb"\x1f\x8b",
    "packed with bzip2, xz or Zstandard": rb"BZh\d1AY&SY|\xfd7zXZ|\(\xb5/\xfd",
}


def read_text(
    path: Path,
    encoding: str = "utf-8",
    hint: str = "Save it as UTF-8.",
    limit: int = MAX_FILE_BYTES,
) -> str:
    """A byte order mark decides the encoding where there is one."""
    data = read_unpacked(path, limit)
    _refuse_other_kinds(data, path)
    try:
        text: str = webencodings.decode(data, encoding, errors="strict")[0]
    except UnicodeDecodeError as error:
        raise _bad_encoding(path, error, encoding, hint) from error
    return text


def text_pieces(path: Path) -> Iterator[str]:
    """As `read_text`, a piece at a time."""
    decoder, lines = webencodings.IncrementalDecoder("utf-8", errors="strict"), 0
    try:
        for number, data in enumerate(unpacked_pieces(path)):
            if not number:
                _refuse_other_kinds(data, path)
            yield decoder.decode(data)
            lines += data.count(b"\n")
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise _bad_encoding(path, error, "utf-8", "Save it as UTF-8.", lines) from error


def _refuse_other_kinds(start: bytes, path: Path) -> None:
    for kind, signature in _NOT_TEXT.items():
        if re.match(signature, start):
            advice = "Use CSV, JSON, Parquet or xlsx, plain or gzipped, with a suffix to match."
            raise InputError("NOT_TEXT", f"{path} is not text: it is {kind}", advice)


def _bad_encoding(
    path: Path, error: UnicodeDecodeError, encoding: str, hint: str, lines_before: int = 0
) -> InputError:
    line = lines_before + error.object.count(b"\n", 0, error.start) + 1
    return InputError(
        "BAD_ENCODING",
        f"{path}, line {line}: not {encoding.upper()} text; "
        "it may be in another encoding, such as Windows-1252",
        hint,
    )


def read_json(path: Path) -> Any:
    return json_in(read_text(path), path)


def read_json_or_lines(path: Path) -> Any:
    """JSON Lines come as a list. Many are published under the suffix `.json`."""
    text = read_text(path)
    try:
        return json_in(text, path)
    except InputError as error:
        if getattr(error.__cause__, "msg", None) != "Extra data" or not re.match(r"\s*{.*}", text):
            raise
    return [value for _, value in json_lines_in([text], path)]


def json_in(text: str, path: Path) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        line = getattr(error, "lineno", None) or _line_of(text, str(error))
        raise _bad_json(f"{path}, line {line}" if line else str(path), error) from error


def _line_of(text: str, problem: str) -> int | None:
    """The parser gives no position for a bad number, so find where its spelling first stands."""
    literal, is_number, _ = problem.partition(" is ")
    for number, line in enumerate(text.split("\n") if is_number else [], 1):
        outside_strings = line.replace("\\\\", "").replace('\\"', "").split('"')[::2]
        if any(literal in part for part in outside_strings):
            return number
    return None


def _lines(pieces: Iterable[str]) -> Iterator[str]:
    begun, newlines = list[str](), IncrementalNewlineDecoder(None, translate=True)
    for piece in pieces:
        # Not `splitlines`, which also splits on characters that a JSON string may hold.
        *ended, rest = newlines.decode(piece).split("\n")
        if ended:
            ended[0], begun = "".join([*begun, ended[0]]), []
            yield from ended
        begun.append(rest)
    yield "".join(begun)


def json_lines_in(pieces: Iterable[str], path: Path) -> Iterator[tuple[str, Any]]:
    name = str(path)
    for number, line in enumerate(_lines(pieces), 1):
        if line and not line.isspace():
            place = f"{name}, line {number}"
            try:
                value = parse_json(line)
            except ValueError as error:
                raise _bad_json(place, error, " Each line holds one whole value.") from error
            yield place, value


def _bad_json(place: str, error: ValueError, advice: str = "") -> InputError:
    problem = error.msg if isinstance(error, json.JSONDecodeError) else error
    return InputError("BAD_JSON", f"{place}: not valid JSON: {problem}", f"Correct it.{advice}")
