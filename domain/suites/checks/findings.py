"""What a check finds, and the plug-in checks that this process was told to load."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import StringConstraints

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.model import Model, Number, validated

_HINT = "Give True, False, or a Finding whose reason is a code such as TOO_LONG."


class Finding(NamedTuple):
    """The result of your own check. `reason` is a public code, such as `TOO_LONG`."""

    passed: bool
    reason: str | None = None
    score: float | None = None


class _Finding(Model):
    passed: bool
    reason: Annotated[str, StringConstraints(pattern=r"^[A-Z][A-Z0-9_]{0,63}$")] | None = None
    score: Number | None = None


def result_of(check: str, found: object) -> Result:
    """Raises `InputError` for free text, a NaN, or anything else that is not a finding."""
    if not isinstance(found, dict):
        found = found._asdict() if isinstance(found, Finding) else {"passed": found}
    try:
        finding = validated(_Finding, found, "BAD_FINDING", _HINT)
    except InputError as error:
        raise error.at(f"check {check}") from error
    return Result(
        passed=finding.passed,
        reason=finding.reason or (None if finding.passed else "CHECK_FAILED"),
        check=check,
        score=finding.score,
    )


# Called with the output, the case and the check's options. It must be deterministic.
CheckFunction = Callable[[Any, Mapping[str, Any], Mapping[str, Any]], bool | Finding]

#: By name and version. Restoring a run only looks here, so a record can never cause an import.
LOADED: dict[tuple[str, str | None], CheckFunction] = {}
