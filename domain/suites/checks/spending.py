"""What the model spent on a trial: time, tokens and money. A judge's calls are not the model's."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, NamedTuple

from pydantic import Field

from evalledger.domain.events import ProviderCalled
from evalledger.domain.metrics import as_written
from evalledger.domain.model import Model, Number
from evalledger.domain.trials import Trial

# Anthropic counts cached input apart from `input_tokens`.
_CACHED = ("cache_read_input_tokens", "cache_creation_input_tokens")


class Prices(Model):
    """For a million tokens, in any one currency."""

    input: Annotated[Number, Field(ge=0)]
    output: Annotated[Number, Field(ge=0)]


class Tokens(NamedTuple):
    """Of one call. `other` is what a total holds beyond the two, such as hidden reasoning."""

    input: int
    output: int
    other: int
    is_split: bool
    is_whole: bool

    @classmethod
    def of(cls, usage: Mapping[str, int] | None) -> "Tokens":
        usage = usage or {}
        taken, given = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if taken is None and "input_tokens" in usage:
            taken = sum(usage.get(name, 0) for name in ("input_tokens", *_CACHED))
        given = usage.get("output_tokens") if given is None else given
        other = max(0, usage.get("total_tokens", 0) - (taken or 0) - (given or 0))
        is_split = taken is not None and given is not None
        return cls(taken or 0, given or 0, other, is_split, is_split or "total_tokens" in usage)

    def cost(self, prices: Prices) -> Fraction:
        """Tokens of unknown kind go at the higher price."""
        each = as_written(prices.input), as_written(prices.output)
        return (self.input * each[0] + self.output * each[1] + self.other * max(each)) / 10**6


class Spent(NamedTuple):
    """Unless `is_known`, the amount is only the least that the trial can have spent."""

    case: str
    amount: float
    is_known: bool
    call_failed: bool


def latency(trial: Trial, _: Prices | None) -> Spent:
    """Of the last attempt. How soon a call failed says nothing of how soon the model answers."""
    reply = trial.reply
    times = [each.latency_ms for each in (trial.steps if reply.latency_ms is None else [reply])]
    is_known = bool(times) and None not in times and not trial.is_unanswered
    amount = sum(filter(None, times)) if is_known else 0
    return Spent(reply.case, amount, is_known, reply.error is not None)


def _calls(trial: Trial) -> tuple[list[Tokens], list[Tokens]]:
    """The calls that must have counts, and the failed ones, which are counted where they do."""
    steps = [each for each in trial.steps if type(each) is ProviderCalled]
    calls = steps if any(each.usage for each in steps) else []
    needed = [each for each in calls if each.error is None]
    failed = [*trial.failed_attempts, *(each for each in calls if each.error is not None)]
    own = [trial.reply] if trial.reply.usage or not needed else []
    return [Tokens.of(c.usage) for c in (*needed, *own)], [Tokens.of(c.usage) for c in failed]


def tokens_in_and_out(trial: Trial) -> tuple[int, int] | None:
    """None unless every call that answered says both."""
    needed, failed = _calls(trial)
    if not all(each.is_split for each in needed):
        return None
    calls = [*needed, *failed]
    return sum(each.input for each in calls), sum(each.output for each in calls)


def tokens(trial: Trial, _: Prices | None) -> Spent:
    needed, failed = _calls(trial)
    amount = sum(each.input + each.output + each.other for each in (*needed, *failed))
    is_known = all(each.is_whole for each in needed) and not trial.is_unanswered
    return Spent(trial.reply.case, amount, is_known, trial.reply.error is not None)


def cost(trial: Trial, prices: Prices | None) -> Spent:
    assert prices is not None
    needed, failed = _calls(trial)
    amount = float(sum(each.cost(prices) for each in (*needed, *failed)))
    is_known = all(each.is_split for each in needed) and not trial.is_unanswered
    return Spent(trial.reply.case, amount, is_known, trial.reply.error is not None)
