"""What comes back from one attempt at an answer, whoever was asked."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from evalledger.domain.trials import Answer


class Attempt(NamedTuple):
    """An answer, and what came with it that is not recorded."""

    answer: Answer
    #: How many seconds the provider asked us to wait.
    retry_after: float | None = None
    #: The provider's message, or a target's exception. It is not redacted yet.
    complaint: str = ""
    #: A setting that the provider will refuse in every call.
    refused_setting: str | None = None
    #: The keys that a target's own calls were made with.
    secrets: Sequence[str] = ()


def milliseconds_since(began: float) -> float:
    """A call's latency. `began` is a reading of `time.perf_counter`."""
    return round((time.perf_counter() - began) * 1000, 1)
