"""Base64 and decimals in their one canonical spelling. Python's own parsers accept more."""

import base64
import re

_DECIMAL = re.compile(r"0|[1-9][0-9]{0,18}")


def format_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def parse_base64(text: str) -> bytes:
    data = base64.b64decode(text, validate=True)
    if format_base64(data) != text:
        raise ValueError("base64 is not in its canonical form")
    return data


def parse_decimal(text: str) -> int:
    if not _DECIMAL.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not a decimal number")
    return int(text)
