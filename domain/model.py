"""The base of every immutable record, and the bounded field types that events are made of."""

from collections.abc import Callable, Iterable
from functools import partial
from math import ceil
from numbers import Real
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from evalledger.domain.errors import InputError

MAX_SAFE_INTEGER = 2**53 - 1
MAX_NAME_LENGTH = 256

Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH)]
Digest = Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")]
Count = Annotated[int, Field(ge=0, le=MAX_SAFE_INTEGER)]
# orjson would write NaN as null, and other readers would round a larger integer.
Number = (
    Annotated[int, Field(ge=-MAX_SAFE_INTEGER, le=MAX_SAFE_INTEGER)]
    | Annotated[float, Field(allow_inf_nan=False)]
)
Scalar = bool | Name | Number | None
Facts = dict[Name, Scalar | list[Scalar] | dict[Name, Scalar]]

_BRANCH_OF_NUMBER = "constrained-int"
_REASONS = {
    "extra_forbidden": "is not a known key here",
    "missing": "is missing",
    "list_type": "should be a list (in TOML, a list of tables is written [[like_this]])",
}


class Model(BaseModel):
    """Frozen and strict. Validators are built on first use, which keeps start-up short."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)


ModelT = TypeVar("ModelT", bound=BaseModel)
TupleT = TypeVar("TupleT", bound=tuple[Any, ...])


def maker(named: type[TupleT]) -> Callable[[Iterable[Any]], TupleT]:
    """Makes a named tuple of all its members, twice as fast as the constructor does."""
    return partial(tuple.__new__, named)


def whole_number(value: Any) -> int | None:
    """12 for 12 and for 12.0, as many tools write it, and None for anything that is not whole."""
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0:
        return None
    return int(value)  # type: ignore[call-overload, no-any-return]


def token_count(value: Any) -> int | None:
    """A count as a provider or a tool gives it. A fraction is rounded up, so no budget gains by it.

    It is far below the largest safe integer, so that a run's sum is too.
    """
    is_count = type(value) in (int, float) and 0 <= value <= MAX_SAFE_INTEGER >> 20
    return ceil(value) if is_count else None


def describe(error: ValidationError) -> str:
    """One fault as `path: reason`. The value is left out, as it may be a secret."""
    faults = error.errors(include_url=False, include_input=False)
    # A misspelt key also shows as a missing one, and the misspelling is the cause.
    fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
    path = [str(part) for part in fault["loc"]]
    reason = _REASONS.get(fault["type"], fault["msg"]).removeprefix("Value error, ")
    if path[-1:] == [_BRANCH_OF_NUMBER]:
        path.pop()
        reason = "should be a number, without quotes" if fault["type"] == "int_type" else reason
    elif fault["type"] == "union_tag_invalid":
        context = fault["ctx"]
        reason = f"{context['discriminator']} should be one of {context['expected_tags']}"
    reason = reason.removeprefix("Input ")
    return f"{'.'.join(path)}: {reason}" if path else reason


def built(model: type[ModelT], members: Any) -> ModelT:
    """As the constructor, which takes half as long again."""
    checked: ModelT = model.__pydantic_validator__.validate_python(members)
    return checked


def validated(model: type[ModelT], value: Any, code: str, hint: str | None = None) -> ModelT:
    """Validate a user's value, raising `InputError` with the path of the first fault."""
    try:
        return built(model, value)
    except ValidationError as error:
        raise InputError(code, describe(error), hint) from error
