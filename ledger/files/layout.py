"""What a user can say about a file of cases, where the file does not say it itself."""

from typing import Annotated

import webencodings
from pydantic import AfterValidator

from evalledger.domain.model import Model


def _known_encoding(label: str) -> str:
    if webencodings.lookup(label) is None:
        raise ValueError("unknown; try utf-8 or windows-1252")
    return label


class Layout(Model):
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
