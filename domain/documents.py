"""JSON documents: strict parsing, the canonical form of RFC 8785, and digests."""

import hashlib
import json
import math
from typing import Any, NoReturn

import orjson
import rfc8785

from evalledger.domain.errors import InputError
from evalledger.domain.model import MAX_SAFE_INTEGER

MAX_DEPTH = 100
_TEXT, _ATOMS = frozenset({str}), frozenset({str, bool, type(None)})


def _is_plain(value: Any) -> bool:
    """Whether it has no float, no large integer, and no key that UTF-16 might sort otherwise."""
    if (kind := type(value)) is dict:
        if not (_TEXT.issuperset(map(type, value)) and "".join(value).isascii()):
            return False
        value = value.values()
    elif kind is not list:
        return kind in _ATOMS or (kind is int and abs(value) <= MAX_SAFE_INTEGER)
    return _ATOMS.issuperset(map(type, value)) or all(map(_is_plain, value))


def canonical(document: Any) -> bytes:
    # For most documents orjson writes exactly the form of RFC 8785, many times faster.
    if _is_plain(document):
        try:
            # Copied, since orjson's own bytes hold on to kilobytes of spare room.
            return memoryview(orjson.dumps(document, option=orjson.OPT_SORT_KEYS)).tobytes()
        except orjson.JSONEncodeError:
            pass  # What follows names the fault.
    try:
        return rfc8785.dumps(document)
    except (rfc8785.CanonicalizationError, UnicodeError) as error:
        raise InputError(
            "NOT_CANONICAL",
            f"the document has no RFC 8785 form ({error})",
            "Use valid Unicode and finite numbers; write integers from 2^53 up as strings.",
        ) from error


def digest_bytes(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def digest(document: Any) -> str:
    return digest_bytes(canonical(document))


def utf16_order(text: str) -> bytes:
    """The sort key of RFC 8785 section 3.2.3, used for every sorted list that gets hashed."""
    return text.encode("utf-16-be", "surrogatepass")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _finite(literal: str) -> float:
    if math.isinf(number := float(literal)):
        raise ValueError(f"{literal} is too large for a JSON number")
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} appears twice in one object")
            seen.add(key)
    return members


_STRICT = json.JSONDecoder(
    parse_constant=_refuse_constant, parse_float=_finite, object_pairs_hook=_unique
)
_LAST_KEY_WINS = json.JSONDecoder(parse_constant=_refuse_constant)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def check_depth(value: Any) -> None:
    """Raise `ValueError` past `MAX_DEPTH`, so that no result depends on Python's stack size."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [member for member in level if isinstance(member, dict | list)]
        if not containers:
            return
        level = [
            child
            for member in containers
            for child in (member.values() if isinstance(member, dict) else member)
        ]
    raise ValueError(f"nested deeper than {MAX_DEPTH} levels")


def _decode(decoder: json.JSONDecoder, text: str) -> Any:
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise ValueError(f"nested deeper than {MAX_DEPTH} levels") from None
    if len(text) > MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        check_depth(value)
    return value


def parse_json(text: str) -> Any:
    """Parse a user's JSON. Raises `ValueError`, also for NaN and for a repeated key."""
    return _decode(_STRICT, text)


def parse_output(output: Any) -> Any:
    """A model's output as a JSON value: a string is parsed as JavaScript would parse it."""
    return _decode(_LAST_KEY_WINS, output) if isinstance(output, str) else output


def format_content(value: Any) -> bytes:
    """One line of JSON that keeps key order, big integers and lone surrogates as they are."""
    return _ENCODER.encode(value).encode("utf-8", "backslashreplace")


def parse_content(body: bytes) -> Any:
    return _decode(_LAST_KEY_WINS, body.decode())


def well_formed(value: Any) -> Any:
    """`value` with U+FFFD for each lone surrogate, which native libraries cannot take."""
    if isinstance(value, str):
        if value.isascii():
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, list):
        return [well_formed(member) for member in value]
    if isinstance(value, dict):
        return {well_formed(key): well_formed(member) for key, member in value.items()}
    return value
