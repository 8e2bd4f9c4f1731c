"""Files as bytes, text, JSON, JSON Lines and TOML."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import webencodings

from evalledger.domain.documents import check_depth, parse_json
from evalledger.domain.errors import InputError

MAX_FILE_BYTES = 2**30


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError("UNREADABLE_FILE", f"cannot read {path}: {error.strerror}", "Check the path.")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            # A pipe or a device has no size, so it is the read that must be bounded.
            data = b"" if size > limit else file.read(size + 1 if size else limit + 1)
    except OSError as error:
        raise unreadable(path, error) from error
    if max(size, len(data)) > limit:
        raise InputError("FILE_TOO_LARGE", f"{path} is over {limit:,} bytes", "Use a smaller file.")
    return data


def read_text(
    path: Path,
    encoding: str = "utf-8",
    hint: str = "Save it as UTF-8.",
    limit: int = MAX_FILE_BYTES,
) -> str:
    """A byte order mark decides the encoding where there is one."""
    try:
        text: str = webencodings.decode(read_bytes(path, limit), encoding, errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            "BAD_ENCODING",
            f"{path}, line {line}: not {encoding.upper()} text; "
            "it may be in another encoding, such as Windows-1252",
            hint,
        ) from error
    return text


def read_json(path: Path) -> Any:
    return json_in(read_text(path), path)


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


def json_lines_in(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    # Not `splitlines`, which also splits on characters that a JSON string may hold.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            try:
                value = parse_json(line)
            except ValueError as error:
                raise _bad_json(place, error, " Each line holds one whole value.") from error
            yield place, value


def _bad_json(place: str, error: ValueError, advice: str = "") -> InputError:
    problem = error.msg if isinstance(error, json.JSONDecodeError) else error
    return InputError("BAD_JSON", f"{place}: not valid JSON: {problem}", f"Correct it.{advice}")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(read_text(path))
        check_depth(document)
    except (ValueError, RecursionError) as error:
        raise InputError("BAD_TOML", f"{path}: not valid TOML: {error}", "Correct it.") from error
    return document
