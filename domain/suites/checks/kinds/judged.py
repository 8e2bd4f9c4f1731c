"""The check whose result a model gives."""

from typing import Literal

from evalledger.domain.model import Name
from evalledger.domain.suites.checks.kinds.base import Check


class Judged(Check):
    """A model gives the result. Its question is private, and `model` is the name expected back."""

    kind: Literal["judge"]
    model: Name
    trust: Literal[False] = False
