"""The members of a request beside its model and messages. They are sent as written."""

from typing import Annotated

from pydantic import AfterValidator, JsonValue

_RESERVED = ("model", "messages", "stream", "n")


def _without_reserved(sampling: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in _RESERVED:
        if name in sampling:
            raise ValueError(f"{name} is not a sampling setting")
    return sampling


Sampling = Annotated[dict[str, JsonValue], AfterValidator(_without_reserved)]
