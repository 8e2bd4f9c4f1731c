"""What a user can say about a file of cases, where the file does not say it itself."""

from typing import Annotated

import webencodings
from pydantic import AfterValidator, Field

from evalledger.domain.model import Model, Name


def _known_encoding(label: str) -> str:
    if webencodings.lookup(label) is None:
        raise ValueError("unknown; try utf-8 or windows-1252")
    return label


def _column_names(columns: list[str]) -> list[str]:
    names = [name.strip().lower() for name in columns]
    if not all(names) or len(set(names)) < len(names):
        raise ValueError("each column needs a name of its own")
    return names


def _one_character(separator: str) -> str:
    separator = "\t" if separator in ("tab", r"\t") else separator
    if len(separator) != 1 or separator in '"\r\n\0':
        raise ValueError('should be one character, such as ";", or "tab"')
    return separator


class Layout(Model):
    """`id` is the field that names a case. The rest apply only to the formats that have them."""

    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    id: Name | None = None
    columns: Annotated[list[Name], Field(min_length=1), AfterValidator(_column_names)] | None = None
    separator: Annotated[str, AfterValidator(_one_character)] | None = None
    sheet: Name | None = None
