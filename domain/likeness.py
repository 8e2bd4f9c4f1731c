"""Whether two rows of datasets are the same case.

An ID proves nothing, since most files are numbered from 1. Nor does one shared value, such as a
label or a source. What tells a case from all others is its input, and the text that is its *own*:
the values that no different row of its dataset has.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from evalledger.domain.pins import Pin, Row

# In characters. Unrelated cases may share a phrase by chance, but not a passage.
PHRASE, PASSAGE = 12, 24
_USUAL_INPUTS = ("input", "message", "prompt", "query", "question", "text")
_FEWEST_ROWS_TO_GUESS_FROM = 3
_PLACEHOLDER = re.compile(r"\{[{%]([^{}]*)[%}]\}")

#: Each value as text, after the field that holds it and its path within that field.
Values = tuple[tuple[str, str, str], ...]


def plain_text(value: Any) -> str:
    """The same for a value however its file was saved: as CSV or JSON, with LF or CRLF."""
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(member, f"{path}/{key}")
    elif value is not None and (text := plain_text(value)):
        yield path, text


def size(texts: Iterable[str]) -> int:
    return sum(map(len, texts))


class Profile(NamedTuple):
    """A row less its ID. A twin differs from another row of its dataset in nothing but that."""

    id: str
    values: Values
    own: frozenset[str]
    is_twin: bool

    def values_in(self, fields: Sequence[str]) -> Values:
        return tuple(value for value in self.values if value[0] in fields)


def texts_of(values: Values) -> set[str]:
    return {text for _, _, text in values}


def values_of(row: Row) -> Values:
    fields = sorted((name.lower(), name, value) for name, value in row.parse().items())
    return tuple(
        (name, *leaf) for name, _, value in fields if name != "id" for leaf in leaves(value)
    )


class Inputs(NamedTuple):
    """The fields that a case asks its question with. They are `known`, or else a guess."""

    fields: tuple[str, ...]
    known: bool


class Profiles:
    """The rows of one dataset that have their text, by ID."""

    def __init__(self, pin: Pin, rows: Iterable[Row]) -> None:
        self.pin = pin
        values = {row.id: values_of(row) for row in rows if row.body is not None}
        self._distinct = Counter(values.values())
        uses = Counter(text for each in self._distinct for text in texts_of(each))
        self.rows = {
            name: Profile(
                name,
                each,
                frozenset(text for _, _, text in each if uses[text] == 1),
                self._distinct[each] > 1,
            )
            for name, each in values.items()
        }
        self._askings: dict[tuple[str, ...], Counter[Values]] = {}

    def inputs(self, prompt: Any) -> Inputs:
        """The fields that the prompt reads, else those of a usual name, else the most telling."""
        fields = sorted({value[0] for values in self._distinct for value in values})
        read = " ".join(" ".join(_PLACEHOLDER.findall(text)) for _, text in leaves(prompt)).lower()
        named = [field for field in fields if re.search(rf"(?<!\w){re.escape(field)}(?!\w)", read)]
        if named := named or [field for field in fields if field in _USUAL_INPUTS]:
            return Inputs(tuple(named), known=True)
        lengths, rows = Counter[str](), Counter[str]()
        for row in self.rows.values():
            own = [(field, text) for field, _, text in row.values if text in row.own]
            rows.update({field for field, _ in own})
            for field, text in own:
                lengths[field] += len(text)
        for field, _ in lengths.most_common():
            if rows[field] >= max(_FEWEST_ROWS_TO_GUESS_FROM, len(self.rows) / 2):
                return Inputs((field,), known=False)
        return Inputs(tuple(fields), known=False)

    def asks_alone(self, row: Profile, inputs: Inputs) -> bool:
        """Whether no other row has the same input."""
        if inputs.fields not in self._askings:
            askings = (each.values_in(inputs.fields) for each in self.rows.values())
            self._askings[inputs.fields] = Counter(askings)
        asking = row.values_in(inputs.fields)
        return bool(asking) and self._askings[inputs.fields][asking] == 1


class Original(NamedTuple):
    """A case whose copies are sought."""

    row: Profile
    dataset: Profiles
    inputs: Inputs

    @property
    def asking(self) -> Values:
        return self.row.values_in(self.inputs.fields)

    def has_copy(self, other: Profile, dataset: Profiles) -> bool:
        """Datasets of one name are versions of each other, so less is needed to prove it."""
        row, pin, asked = self.row, self.dataset.pin, texts_of(self.asking)
        is_version = pin.name == dataset.pin.name or pin.digest == dataset.pin.digest
        if is_version and (row.id, row.values) == (other.id, other.values):
            return True
        if (row.is_twin or other.is_twin) and not (self.inputs.known and size(asked) >= PASSAGE):
            return False  # Only the ID tells such rows apart, as where it names an image.
        if row.values == other.values:
            return is_version or size(row.own) >= PHRASE
        shared = size(asked & row.own & other.own)
        if shared >= PASSAGE and asked <= texts_of(other.values):
            return True
        if self.asking == other.values_in(self.inputs.fields):
            is_alone = self.dataset.asks_alone(row, self.inputs)
            return is_version and is_alone and dataset.asks_alone(other, self.inputs)
        is_mostly_kept = shared >= 2 * PASSAGE and 2 * shared > size(asked & row.own)
        return is_version and self.inputs.known and is_mostly_kept

    def resembles(self, other: Profile, dataset: Profiles) -> bool:
        """Whether a person should look at a row that is no proven copy."""
        theirs = other.values_in(self.inputs.fields)
        shared = self.row.own & texts_of(other.values)
        if (theirs and theirs == self.asking) or any(len(text) >= PHRASE for text in shared):
            return True
        words, others = (set(" ".join(texts_of(each)).split()) for each in (self.asking, theirs))
        is_version = self.dataset.pin.name == dataset.pin.name
        return is_version and 2 * len(words & others) > len(words | others)
