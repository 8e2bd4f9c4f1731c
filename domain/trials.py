"""A trial, whatever its suite: the answer that goes in, and the events that come out."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from evalledger.domain.events import (
    ComparatorJudged,
    ProviderCalled,
    Reply,
    Result,
    ToolCalled,
    TrustDecided,
)
from evalledger.domain.model import maker

#: A fact of a failed call: the checks that its steps had broken by then.
BROKEN = "broken"
# The model did answer, but not with a usable output.
ANSWERED_ERRORS = frozenset(
    {"OUTPUT_TRUNCATED", "OUTPUT_MALFORMED", "CONTENT_REFUSED", "RESPONSE_TOO_LARGE"}
)
ERROR_CODES = ANSWERED_ERRORS | {
    "ACCESS_DENIED",
    "AUTH_ERROR",
    "CANCELLED",
    "CONFIGURATION_ERROR",
    "IDENTITY_MISMATCH",
    "INSUFFICIENT_CREDIT",
    "INVALID_REQUEST",
    "INVALID_RESPONSE",
    "MODEL_NOT_FOUND",
    "NETWORK_ERROR",
    "PROVIDER_ERROR",
    "PROVIDER_UNAVAILABLE",
    "RATE_LIMITED",
    "SCHEMA_REJECTED",
    "STRUCTURED_OUTPUT_UNSUPPORTED",
    "TARGET_ERROR",
    "TIMEOUT",
    "UNKNOWN",
}


class Step(NamedTuple):
    """One call on the way to an answer. `content` is as `ProviderCalled` and `ToolCalled` say."""

    kind: Literal["provider", "tool"]
    content: dict[str, Any]
    failed: bool = False
    model: str | None = None
    latency_ms: float | None = None
    usage: dict[str, int] | None = None


class Answer(NamedTuple):
    """An `output`, which is any JSON value, or an `error` code, with the `steps` that led to it.

    `given` holds a harness's own results, one for each external check. Steps that were
    `watched` as they happened are all the agent's own, and none is from the case's history.
    """

    output: Any = None
    error: str | None = None
    provider: str | None = None
    model: str | None = None
    latency_ms: float | None = None
    usage: dict[str, int] | None = None
    steps: Sequence[Step] = ()
    given: Mapping[str, Result] = {}
    watched: bool = False


class Judgement(NamedTuple):
    """The events that end a trial, and its bounded failure details, which are content."""

    trust: TrustDecided | None
    judged: ComparatorJudged
    details: list[dict[str, Any]] | None = None


class Trial(NamedTuple):
    """One repeat of one case, as its events tell it. `reply` is the last attempt's.

    `trust` is None where no trust rule had a say. Each of the `failed_attempts` before the last
    has the usage of its steps as its own.
    """

    reply: Reply
    trust: TrustDecided | None
    judged: ComparatorJudged
    steps: Sequence[ProviderCalled | ToolCalled] = ()
    failed_attempts: Sequence[Reply] = ()

    @property
    def is_unanswered(self) -> bool:
        """Whether the call failed through no doing of the model's."""
        return self.reply.error is not None and self.reply.error not in ANSWERED_ERRORS

    @property
    def is_usable(self) -> bool:
        """Whether there is an output, and no trust rule blocks it."""
        return self.reply.error is None and (self.trust is None or self.trust.accepted)

    @property
    def code(self) -> str | None:
        """Why the output is missing, blocked or cut short."""
        return self.reply.error or (self.trust and self.trust.code) or self.judged.cut_short


new_trial = maker(Trial)
