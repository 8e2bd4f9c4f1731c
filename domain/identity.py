"""Identities: the documents whose digests are qualification IDs.

A suite lays out its identity as it likes, but for one member: `runtime`. A *declared* identity
holds there the provider and model names that the run expects back. The run's own identity holds the
names that did come back, so the two IDs are equal unless something else answered.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import JsonValue

from evalledger.domain.documents import utf16_order
from evalledger.domain.model import Digest, Model, Name

Identity = dict[str, Any]
Api = Literal["chat", "responses", "anthropic"]


class Runtime(Model):
    """What answers. `settings` holds all else that shapes the answers, such as sampling.

    `subject` and `artifacts` name what ships besides the model: by a value, and by digests.
    """

    mode: Literal["fake", "real"] = "real"
    provider: Name
    model: Name
    adapter: Name
    expected_model: Name | None = None
    settings: dict[str, JsonValue] = {}
    subject: dict[Name, Name] = {}
    artifacts: dict[Name, dict[Name, Digest]] = {}

    def declared(self) -> dict[str, Any]:
        return {
            "mode": self.mode,
            "provider": self.provider,
            "model": self.model,
            "adapter": self.adapter,
            "observedProviders": [self.provider],
            "observedModels": [self.expected_model or self.model],
            **{name: v for name in ("settings", "subject", "artifacts") if (v := vars(self)[name])},
        }


def with_observed(declared: Identity, providers: Iterable[str], models: Iterable[str]) -> Identity:
    observed = {
        "observedProviders": sorted(providers, key=utf16_order),
        "observedModels": sorted(models, key=utf16_order),
    }
    return {**declared, "runtime": {**declared["runtime"], **observed}}


def fields(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every leaf of an identity, under its dotted path."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from fields(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class FieldChange(Model):
    field: str
    before: Any
    after: Any


def changed_fields(before: Identity, after: Identity) -> list[FieldChange]:
    old, new = dict(fields(before)), dict(fields(after))
    return [
        FieldChange(field=path, before=old.get(path), after=new.get(path))
        for path in old | new
        if old.get(path) != new.get(path)
    ]
