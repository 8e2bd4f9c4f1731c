"""What every format makes a card, a badge or a mark of. It imports nothing heavy."""

from typing import Literal, NamedTuple

Tone = Literal["good", "warn", "bad", "none"]


class Standing(NamedTuple):
    tone: Tone
    headline: str
    meaning: str
