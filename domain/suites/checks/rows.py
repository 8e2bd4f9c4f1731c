"""What a suite of checks reads from a case beside its templates: its role and its slices."""

from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.suites.checks.templates import required_field
from evalledger.domain.suites.outputs import as_text
from evalledger.domain.trials import ERROR_CODES, Answer

MAX_SLICE_LENGTH = 64
_EXPECTATIONS = {"accepted": "safe", "rejected": "unsafe"}


def _word(row: dict[str, Any], field: str) -> str:
    return as_text(row.get(field) or "").strip().lower()


def role_of(row: dict[str, Any]) -> tuple[str, Answer | None]:
    """`live`, or else `safe`, `unsafe` or `injected` with the answer that the case brings."""
    role, error = _word(row, "role") or "live", _word(row, "error").upper()
    if role == "live":
        return role, None
    if role == "injected" and error in ERROR_CODES:
        return role, Answer(error=error)
    if role == "injected" and not error and "output" in row:
        return role, Answer(row["output"])
    if role == "recorded" and "output" in row and _word(row, "expect") in _EXPECTATIONS:
        return _EXPECTATIONS[_word(row, "expect")], Answer(row["output"])
    raise InputError(
        "BAD_ROLE",
        "its role is unknown, or lacks what that role needs",
        "A role is live; recorded, with an output and expect = accepted or rejected; "
        "or injected, with an output or an error code.",
    )


def slice_of(row: dict[str, Any], field: str) -> str:
    """The one piece of a dataset's text that enters events, so it is bounded."""
    value = as_text(required_field(row, field)).strip() or "(blank)"
    if len(value) > MAX_SLICE_LENGTH or not value.isprintable():
        raise InputError(
            "BAD_SLICE",
            f"its {field} is not one line of at most {MAX_SLICE_LENGTH} characters",
            "Slice by a short category. Its values are public.",
        )
    return value
