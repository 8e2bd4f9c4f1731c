"""Templates over a case's fields. A missing field is an error, never an empty string."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.suites.outputs import as_text

Fields = Mapping[str, Any]

FIELD = re.compile(r"\{\{ *(?!(?:true|false|none|case)\b)([a-z_]\w*) *\}\}", re.IGNORECASE)
_MARKUP = re.compile(r"\{[{%#]")
# With more, a template goes to the sandbox, which limits how much text it can make.
_MOST_PLAIN_FIELDS = 16


def field_of(fields: Fields, name: Any) -> Any:
    """Raises `KeyError`. A table's header is kept in lower case, however a template spells it."""
    return fields[name.lower() if isinstance(name, str) and name not in fields else name]


def required_field(fields: Fields, name: str) -> Any:
    try:
        return field_of(fields, name)
    except KeyError:
        raise missing_field(f"there is no field {name!r}", fields, name) from None


def missing_field(problem: str, fields: Fields, name: str = "") -> InputError:
    close = get_close_matches(name, fields, 1)
    known = f"The case has: {', '.join(list(fields)[:20])}."
    return InputError("MISSING_FIELD", problem, f"Did you mean {close[0]!r}?" if close else known)


def is_plain(source: str) -> bool:
    """Whether it is only text and a few fields."""
    texts = FIELD.split(source)[0::2]
    return len(texts) <= _MOST_PLAIN_FIELDS + 1 and not any(map(_MARKUP.search, texts))


@lru_cache(maxsize=1024)
def compile_template(source: str) -> Callable[[Fields], Any]:
    """A template that is one `{{ expression }}` gives its JSON value, and any other gives text."""
    if not is_plain(source):
        from evalledger.domain.suites.checks.sandbox import sandboxed

        return sandboxed(source)
    # Most templates are plain, and Jinja is slow to import and to run. A test holds the two equal.
    parts = FIELD.split(source)
    texts, names = parts[0::2], parts[1::2]
    if texts == ["", ""]:
        return lambda fields: required_field(fields, names[0])
    pairs = list(zip(names, texts[1:], strict=True))
    return lambda fields: (
        texts[0] + "".join([as_text(required_field(fields, name)) + text for name, text in pairs])
    )


def evaluate(template: Any, fields: Fields) -> Any:
    """The value of a setting that is a template, a list of them, or a constant."""
    if isinstance(template, list):
        return [evaluate(member, fields) for member in template]
    return compile_template(template)(fields) if isinstance(template, str) else template


def render(template: str, fields: Fields) -> str:
    return as_text(evaluate(template, fields))


def check_syntax(template: Any) -> None:
    for member in template if isinstance(template, list) else [template]:
        if isinstance(member, str):
            compile_template(member)
