"""Policy files: a policy document in JSON, or `[[threshold]]` tables in TOML."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

from evalledger.domain.errors import InputError
from evalledger.domain.model import Model, Name, Number, validated
from evalledger.domain.pins import Document
from evalledger.domain.policy import Policy, Threshold
from evalledger.files.text import read_json
from evalledger.files.toml import read_toml
from evalledger.files.unpacking import format_suffix

_HINT = 'A threshold looks like: [[threshold]] metric = "accuracy", min = 0.9, critical = true.'


class ThresholdTable(Model):
    metric: Name
    min: Number | None = None
    max: Number | None = None
    critical: bool = True
    on: Literal["value", "bound"] = "value"

    def thresholds(self) -> list[Threshold]:
        limits = {"min": self.min, "max": self.max}
        if self.min is None and self.max is None:
            raise InputError(
                "BAD_POLICY", f"the threshold on {self.metric} has no min or max", _HINT
            )
        shared = self.model_dump(exclude=set(limits))
        return [
            Threshold.model_validate({**shared, "operator": operator, "value": value})
            for operator, value in limits.items()
            if value is not None
        ]


class _PolicyFile(Model):
    name: Name | None = None
    version: Name | None = None
    attempts: Literal["each", "pooled"] = "each"
    threshold: list[ThresholdTable]


def read_policy(
    path: Path, name: str | None = None, version: str | None = None, *, onto: Document | None = None
) -> Document:
    """`name` and `version` serve where the file states none.

    A file of `[[threshold]]` tables can state nothing else, so it keeps the rest of `onto`.
    """
    data = read_json(path) if format_suffix(path) == ".json" else read_toml(path)
    try:
        if isinstance(data, dict) and "thresholds" in data:
            body, name = data, data.get("task", name or path.stem)
            version = data.get("policyVersion", version)
        else:
            file = validated(_PolicyFile, data, "BAD_POLICY", _HINT)
            thresholds = [t.model_dump() for table in file.threshold for t in table.thresholds()]
            kept = {k: v for k, v in (onto.body if onto else {}).items() if k != "policyVersion"}
            pooling = file.model_dump(include={"attempts"}, exclude_defaults=True)
            body = {**kept, "thresholds": thresholds, **pooling}
            name, version = file.name or name or "policy", file.version or version
        if not validated(Policy, body, "BAD_POLICY", _HINT).thresholds:
            raise InputError("BAD_POLICY", "it has no threshold, so nothing could fail it", _HINT)
        return Document.of("policy", name, version, body)
    except InputError as error:
        raise error.at(path) from error


def require_known(name: str, known: Sequence[str], what: str = "metric") -> None:
    """A misspelt name in a policy would pass for a miss, or for a mere limitation."""
    if name not in known:
        close = get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known[:30])}."
        raise InputError("UNKNOWN_METRIC", f"there is no {what} {name!r}", hint)


def require_metrics(policy: Document, known: Iterable[str]) -> None:
    names = list(known)
    for threshold in policy.body["thresholds"]:
        require_known(threshold["metric"], names)
