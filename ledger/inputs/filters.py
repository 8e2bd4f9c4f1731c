"""Which runs a user asks to see."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypedDict, Unpack, get_args

from evalledger.domain.errors import InputError
from evalledger.domain.policy import Verdict
from evalledger.projections.listing import RunFilter
from evalledger.store.clock import format_time
from evalledger.workspace.config import Config

_AGE = re.compile(r"([0-9]{1,4})([hdw])")
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}


class Filters(TypedDict, total=False):
    """`since` is a date, a time, or an age such as `7d`. With no zone it is UTC."""

    suite: str | None
    model: str | None
    tags: Mapping[str, str] | None
    verdict: str | None
    since: str | date | None


def _since(given: str | date) -> str:
    try:
        if age := _AGE.fullmatch(text := str(given).strip()):
            return format_time(datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])}))
        time = datetime.fromisoformat(text)
        return format_time(time if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        hint = "Write it like 2027-01-31, 2027-01-31T09:00Z or 7d."
        raise InputError("BAD_TIME", f"{given!r} is not a date or an age", hint) from None


def run_filter(config: Config, **filters: Unpack[Filters]) -> RunFilter:
    parts: dict[str, Any] = dict(filters)
    if tags := filters.get("tags"):
        parts["tags"] = config.with_flags({"tags": tags}).settings.tags
    if since := filters.get("since"):
        parts["since"] = _since(since)
    if verdict := filters.get("verdict"):
        parts["verdict"] = re.sub("[ -]", "_", verdict.upper())
        if parts["verdict"] not in get_args(Verdict):
            hint = f"Use one of: {', '.join(get_args(Verdict))}."
            raise InputError("BAD_USAGE", f"{verdict!r} is not a verdict", hint)
    return RunFilter(**parts)
