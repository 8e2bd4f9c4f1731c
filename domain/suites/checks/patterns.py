"""Users' patterns. Both engines take linear time, so no output can hang a run or its replay."""

import re
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

from evalledger.domain.documents import well_formed
from evalledger.domain.errors import InputError
from evalledger.domain.suites.checks.templates import Fields, evaluate
from evalledger.domain.suites.outputs import as_text

MAX_LENGTH = 10_000
#: Narrower than a template's markup, since braces also mean something in a pattern.
PLACEHOLDER = re.compile(r"(?<!\\)\{\{ *[A-Za-z_].*?\}\}")
_SPECIAL = re.compile(r"[\x00-/:-@\[-`{-\x7f]")
_ESCAPE_OR_SET = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]\\])*+\]", re.DOTALL)
_ESCAPE = re.compile(r"\\.", re.DOTALL)
# RE2 reads these as ASCII, where the `regex` check reads them as Unicode.
_UNICODE = {r"\w": r"\pL\pM\p{Nd}_", r"\d": r"\p{Nd}", r"\s": r"\s\pZ"}


def _unusable(problem: str) -> InputError:
    return InputError(
        "BAD_PATTERN",
        f"the pattern is not usable: {problem}",
        "Patterns run in linear time, so they have no look-around or back-references.",
    )


@lru_cache(maxsize=256)
def searcher(pattern: str) -> Callable[[str], bool]:
    try:
        schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except SchemaError as error:
        raise _unusable(str(error).splitlines()[-1].strip().removeprefix("error: ")) from error


def filled(pattern: str, case: Fields) -> str:
    """A field inside a pattern stands for its text. A field on its own is the pattern."""

    def texts(placeholder: str) -> list[str]:
        value = evaluate(placeholder, case)
        found = [well_formed(as_text(v)) for v in (value if isinstance(value, list) else [value])]
        if not (found and all(found)):
            problem = f"{placeholder} in its pattern is empty, and so matches every output"
            raise InputError("BAD_PATTERN", problem, "Give the case some text there.")
        return found

    def literally(found: re.Match[str]) -> str:
        escaped = (_SPECIAL.sub(lambda c: rf"\x{ord(c[0]):02x}", each) for each in texts(found[0]))
        return f"(?:{'|'.join(escaped)})"

    if PLACEHOLDER.findall(pattern) == [pattern]:
        pattern = "|".join(f"(?:{each})" for each in texts(pattern))
    else:
        pattern = PLACEHOLDER.sub(literally, pattern)
    if len(pattern) > 10 * MAX_LENGTH:
        raise _unusable(f"with the case's text it is over {10 * MAX_LENGTH:,} characters long")
    return pattern


def _widened(found: re.Match[str]) -> str:
    part = found[0]
    if part.startswith("["):
        return _ESCAPE.sub(lambda escape: _UNICODE.get(escape[0], escape[0]), part)
    members = _UNICODE.get(part.lower())
    return f"[{'^' * part.isupper()}{members}]" if members else part


@lru_cache(maxsize=256)
def last_matcher(pattern: str) -> Callable[[str], str | None]:
    """Finds the last match, and gives its first group that took part, or else all of it."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(pattern, options)
        # One pass over every match in turn, as searching again after each can take square time.
        every = re2.compile(f"(?:(?s:.*?)({_ESCAPE_OR_SET.sub(_widened, pattern)}))+", options)
    except re2.error as error:
        raise _unusable(error.args[0].decode(errors="replace")) from error
    if every.match(""):
        raise InputError(
            "BAD_PATTERN",
            "the pattern can match nothing at all, so its last match is always empty",
            "Make it need some text, as with + in place of *.",
        )

    def last_match(text: str) -> str | None:
        data = well_formed(text).encode()
        if (found := every.match(data)) is None:
            return None
        # A group keeps what it held in an earlier match.
        groups = (n for n in range(2, every.groups + 1) if found.start(n) >= found.start(1))
        taken: bytes = found[next(groups, 1)]
        return taken.decode(errors="replace")

    return last_match
