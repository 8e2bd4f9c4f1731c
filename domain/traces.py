"""What is kept of an erased case, so that its text is known again if it comes back.

A trace holds short hashes, called marks. It is content that no bundle or report ever holds, since
a hash confirms a guess.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b

import orjson

from evalledger.domain.likeness import PASSAGE, Profile, texts_of
from evalledger.domain.model import Model
from evalledger.domain.redaction import has_email_address


class Trace(Model):
    """`places` are the positions, by pin stream, that held the `case` of `run` and its copies."""

    run: str
    case: str
    inputs: list[str]
    places: dict[str, list[int]]
    marks: list[str]


def marks_of(
    origin: str,
    dataset: str,
    row: Profile,
    inputs: Iterable[tuple[str, ...]],
    *,
    only_own: bool = False,
) -> Iterator[str]:
    """The marks of a row of the named `dataset`, in the ledger of `origin`.

    They stand for the row under its ID and under any, its input, and each passage or address in it.
    """
    parts: list[object] = [["case", dataset, row.id, row.values]]
    parts += [["row", row.values]] if row.values else []
    parts += [["input", dataset, asking] for each in inputs if (asking := row.values_in(each))]
    texts = row.own if only_own else texts_of(row.values)
    parts += [text for text in texts if len(text) >= PASSAGE or has_email_address(text)]
    return (blake2b(orjson.dumps([origin, part]), digest_size=8).hexdigest() for part in parts)
