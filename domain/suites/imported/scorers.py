"""Running another tool's scorer again.

A run's start lists its scorers by key. A result that one of them gives names it in the fact
`SCORER`. Where the tool logged another score than the scorer gives, that is in the fact `GIVES`.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from evalledger.domain.documents import digest
from evalledger.domain.model import Facts, Model
from evalledger.domain.suites.imported.patterns import Doubt

SCORER, GIVES = "scorer", "gives"


class Scorer(Model):
    """A scorer with its options. What a `kind` means is frozen once a run has named it."""

    kind: str

    @cached_property
    def key(self) -> str:
        return digest(self.model_dump())[-10:]

    @abstractmethod
    def _score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float:
        """May raise `Doubt`. `facts` are those of the result."""

    def score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float | None:
        """None where it is not known what the tool would give."""
        try:
            return float(self._score(case, output, facts))
        except Doubt:
            return None


def is_same(ours: float, theirs: object) -> bool:
    return isinstance(theirs, int | float) and math.isclose(ours, theirs, abs_tol=1e-9)


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise Doubt
    return value


def texts(value: Any) -> list[str]:
    """Of one text, or of a list of them."""
    return list(map(text, value if isinstance(value, list) else [value]))
