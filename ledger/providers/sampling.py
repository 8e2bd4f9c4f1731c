"""The members of a request beside its model and messages. They are sent as written."""

from typing import Annotated, Any

from pydantic import AfterValidator, JsonValue

from evalledger.domain.identity import Runtime

_RESERVED = ("model", "messages", "stream", "n")
_LIMITS = ("max_tokens", "max_completion_tokens")


def _without_reserved(sampling: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in _RESERVED:
        if name in sampling:
            raise ValueError(f"{name} is not a sampling setting")
    return sampling


Sampling = Annotated[dict[str, JsonValue], AfterValidator(_without_reserved)]


def with_overrides(settings: dict[str, Any], runtime: Runtime) -> dict[str, Any]:
    """A suite's settings under a run's own, with the token limit named as the provider needs it."""
    overrides: Any = runtime.settings.get("sampling", {})
    merged = dict(settings)
    names = [name for name in _LIMITS if name in merged]
    limits = [merged.pop(name) for name in names]
    merged |= overrides
    limit = merged.pop("max_tokens", limits[0] if limits else None)
    # OpenAI's reasoning models refuse the older name, and Ollama ignores the newer one.
    if runtime.provider == "openai" or runtime.settings.get("host") == "api.openai.com":
        names = ["max_completion_tokens"]
    elif runtime.provider == "ollama" or not names:
        names = ["max_tokens"]
    return merged if limit is None else merged | dict.fromkeys(names, limit)
