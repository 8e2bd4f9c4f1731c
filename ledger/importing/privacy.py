"""What may be kept of a log.

A tool's configuration enters an identity by allow-list, since a secret can sit under any key. What
looks like a secret in the rest of it is hidden wherever else in the log it turns up.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evalledger.domain.documents import MAX_DEPTH, digest, format_content, well_formed
from evalledger.domain.errors import InputError
from evalledger.domain.model import MAX_NAME_LENGTH
from evalledger.domain.redaction import Redactor, without_folders

_NUMERIC_SETTINGS = (
    "best_of do_sample frequency_penalty max_completion_tokens max_gen_toks max_length "
    "max_new_tokens max_output_tokens max_tokens min_p num_beams num_choices presence_penalty "
    "reasoning_tokens repetition_penalty seed temperature top_k top_p"
)
_WORD_SETTINGS = ("dtype", "effort", "quantization", "reasoning_effort", "revision", "verbosity")
_WORD = re.compile(r"[\w.-]{1,64}", re.ASCII)
_KEY_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORDS = re.compile(
    r"(?i)(?:api)?key|token|secret|pass(?:wd|word|phrase)?|auth(?:orization)?|credentials?|cookie"
)
_TOKEN = re.compile(r"(?=[^\d-]*[\d-])[\w+=~-]{16,}", re.ASCII)
# Under a secret's name less will do, but not a plain word, a tokenizer's marker or a placeholder.
_NAMED_SECRET = re.compile(r"(?![a-z]{1,15}$|[<\[{])\S{8,}")
_LONGEST_EXCERPT = 500
_LARGEST = 1e100
_PATH = re.compile(r"(?:^|[ :](?!//)|\w/)(?:/|~/|[A-Za-z]:[\\/]|\\\\)")
_URL = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*).*", re.DOTALL)


def storable(value: Any, depth: int = 0) -> Any:
    """`value` with a canonical form: null for a number that is not finite, and valid Unicode."""
    if depth >= MAX_DEPTH - 1:
        raise InputError("BAD_JSON", f"a value is nested deeper than {MAX_DEPTH - 2} levels")
    if isinstance(value, list):
        return [storable(member, depth + 1) for member in value]
    if isinstance(value, dict):
        return {well_formed(key): storable(member, depth + 1) for key, member in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else well_formed(value)


def number(value: Any) -> float | None:
    """None for NaN, and for all else that is not a number which sums and squares can take."""
    return float(value) if isinstance(value, int | float) and abs(value) <= _LARGEST else None


def extended(value: Any) -> float | None:
    """A score or a figure, however large, since an infinite error must not pass for no error."""
    return float(value) if isinstance(value, int | float) and not math.isnan(value) else None


def _strings(value: Any, is_secret: bool = False) -> Iterator[tuple[str, bool]]:
    """Each string, and whether it lies under a key that names a secret."""
    if isinstance(value, str):
        yield value, is_secret
    elif isinstance(value, list):
        for member in value:
            yield from _strings(member, is_secret)
    elif isinstance(value, dict):
        for key, member in value.items():
            named = any(map(_SECRET_WORDS.fullmatch, _KEY_WORDS.findall(key)))
            if key not in _WORD_SETTINGS:
                yield from _strings(member, is_secret or named)


class Screen:
    """Makes the parts of one log fit to store.

    `connection` says how the model was reached, and any token in it is taken for a secret. In
    `other` configuration a token must also be named as one. No part of a `public` name is either.
    """

    def __init__(
        self,
        redactor: Redactor,
        connection: Any = None,
        other: Sequence[Any] | Iterator[Any] = (),
        public: str = "",
    ) -> None:
        found = (pair for each in other for pair in _strings(storable(each, 1)))
        held = {text for text, named in found if named and _TOKEN.match(text)}
        for text, named in _strings(storable(connection)):
            word = text.rpartition(" ")[2]
            if _TOKEN.fullmatch(word) or (named and _NAMED_SECRET.fullmatch(word)):
                held.add(word)
        secrets = [text for text in held if text not in public]
        self.redactor = redactor.holding(*sorted(secrets, key=lambda text: (-len(text), text)))
        self._names: dict[str, str] = {}
        self._models: dict[str, str] = {}

    def content(self, value: Any) -> Any:
        return self.redactor.redact(storable(value))

    def excerpt(self, value: Any) -> str:
        """Redacted before it is cut, since half a secret would go unnoticed."""
        content = self.content(value)
        text = content if isinstance(content, str) else format_content(content).decode()
        return text if len(text) <= _LONGEST_EXCERPT else text[:_LONGEST_EXCERPT] + "…"

    def digest(self, value: Any) -> str:
        return digest(self.content(value))

    def name(self, text: str) -> str:
        """An ID or a name for an event. One that had to change stays distinct from the others."""
        if (name := self._names.get(text)) is None:
            name = self.content(text)
            if name != text or not 0 < len(name) <= MAX_NAME_LENGTH:
                name = f"{name[: MAX_NAME_LENGTH - 9]}~{digest(ascii(text))[-8:]}"
            self._names[text] = name
        return name

    def model(self, text: str) -> str:
        """A model may be named by a path or a URL, of which only the file or the host is kept."""
        if text not in self._models:
            name = _URL.sub(r"\1\2", text.replace("file://", ""))
            name = re.split(r"[\\/]", name.rstrip("\\/"))[-1] if _PATH.search(name) else name
            self._models[text] = self.content(without_folders(name))[:MAX_NAME_LENGTH] or "unknown"
        return self._models[text]

    def settings(self, *configurations: Mapping[str, Any]) -> dict[str, Any]:
        """The sampling settings among `configurations`, of which a later one wins."""
        given = {key: value for each in configurations for key, value in each.items()}
        numbers = [key for key in _NUMERIC_SETTINGS.split() if number(given.get(key)) is not None]
        words = [key for key in _WORD_SETTINGS if _WORD.fullmatch(str(given.get(key) or ""))]
        return dict(self.content({key: given[key] for key in numbers + words}))
