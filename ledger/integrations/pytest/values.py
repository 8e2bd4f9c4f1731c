"""A test's own objects as JSON, without running any of their code but `str`."""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import Enum
from numbers import Integral, Real
from typing import Any

from pydantic import BaseModel

from evalledger.domain.documents import well_formed
from evalledger.domain.model import MAX_SAFE_INTEGER

_DEEPEST = 40


def as_json(value: Any, other: Callable[[Any], str] = str, above: tuple[int, ...] = ()) -> Any:
    """`other` names whatever has no form in JSON."""
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return well_formed(str(value))
    if isinstance(value, Integral):
        return int(value) if abs(int(value)) <= MAX_SAFE_INTEGER else hex(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else str(value)
    if id(value) in above or len(above) == _DEEPEST:
        return "…"
    above = (*above, id(value))
    if isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value) and not isinstance(value, type):
        value = {each.name: getattr(value, each.name, None) for each in fields(value)}
    if isinstance(value, dict):
        return {str(as_json(k, other, above)): as_json(v, other, above) for k, v in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((as_json(each, other, above) for each in value), key=repr)
    if isinstance(value, list | tuple):
        return [as_json(each, other, above) for each in value]
    return well_formed(other(value))
