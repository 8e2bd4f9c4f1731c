"""Policy files: a policy document in JSON, or `[[threshold]]` tables in TOML."""

from pathlib import Path
from typing import Any, Literal

from evalledger.domain.errors import InputError
from evalledger.domain.model import Model, Name, Number, validated
from evalledger.domain.pins import Document
from evalledger.domain.policy import Policy, Threshold
from evalledger.inputs.text import read_json, read_toml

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
    threshold: list[ThresholdTable]


def read_policy(path: Path) -> Document:
    data = read_json(path) if path.suffix.lower() == ".json" else read_toml(path)
    try:
        return _policy_document(data, path.stem)
    except InputError as error:
        raise error.at(path) from error


def _policy_document(data: Any, name: str) -> Document:
    if isinstance(data, dict) and "thresholds" in data:
        body, name, version = data, data.get("task", name), data.get("policyVersion")
    else:
        file = validated(_PolicyFile, data, "BAD_POLICY", _HINT)
        thresholds = [each.model_dump() for table in file.threshold for each in table.thresholds()]
        body, name, version = {"thresholds": thresholds}, file.name or "policy", file.version
    if not validated(Policy, body, "BAD_POLICY", _HINT).thresholds:
        raise InputError(
            "BAD_POLICY", "the policy has no threshold, so nothing could fail it", _HINT
        )
    return Document.of("policy", name, version, body)
