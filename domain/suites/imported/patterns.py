"""Another tool's regular expressions, run by RE2 so that no pattern and no text can hang us.

Only syntax that RE2 reads as the tool's engine does is taken, and only text on which the two agree.
All else raises `Doubt`, and so does work past a budget that grows with the text.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

Dialect = Literal["python", "javascript"]
_LONGEST = 1000
# In states of the pattern times bytes searched, which bounds the time that RE2 can take.
_WORK_PER_CHARACTER, _FREE_WORK, _MOST_WORK = 3000, 10**6, 10**8

_ESCAPE = r"\\[dDsSwWnrtf!-/:-@\[-`{-~ ]"
_TOKEN = re.compile(
    rf"""(?P<open>\((?:\?:|(?!\?)))|(?P<close>\))|(?P<branch>\|)|(?P<anchor>[$^]|\\b)
    |(?P<times>(?:[*+?]|\{{(?:0|[1-9]\d*)(?:,(?:0|[1-9]\d*)?)?\}})\??)
    |(?P<one>{_ESCAPE}|\[\^?+(?:{_ESCAPE}|[^\\\[\]])+\]|[^\\\[{{(])""",
    re.VERBOSE | re.ASCII,
)
_FLAGS = re.compile(r"\(\?[ims]+\)")
_ODD_SPACE = r"[^\S \t\n\r\f]"
_TWO_UNITS = r"[\U00010000-\U0010ffff]"
# What in a pattern makes the engines differ, and on what in a text.
_DIFFERENCES: dict[Dialect, dict[str, str]] = {
    "python": {
        r"\\[dD]": r"(?![0-9])\d",
        r"\\[sS]": _ODD_SPACE,
        r"\\[wWb]": r"(?![\0-\x7f])\w",
        r"^(?!\(\?\w*m)(?s:.*)(?<!\\)(?:\\\\)*\$": r"\n\Z",
        r"^\(\?\w*i": "[\u0130\u0131\u017f\u212a]",
    },
    "javascript": {
        r"\\[sS]": rf"{_ODD_SPACE}|\ufeff",
        r"\.": r"[\r\u2028\u2029]",
        rf"\.|\[\^|\\[DSW]|{_TWO_UNITS}": _TWO_UNITS,
    },
}


class Doubt(Exception):
    """What the tool would have made of this is not known."""


class _Compiled(NamedTuple):
    program: Any
    can_be_empty: bool
    doubtful_texts: list[re.Pattern[str]]


def _can_be_empty(pattern: str) -> bool:
    """Raises `Doubt` for any syntax that is not common to the dialects."""
    # For each open group: whether an earlier branch can be empty, and each part of the present one.
    groups: list[tuple[bool, list[bool]]] = [(False, [])]
    end, kind = 0, None
    while end < len(pattern):
        if (token := _TOKEN.match(pattern, end)) is None:
            raise Doubt
        end, kind, previous = token.end(), token.lastgroup, kind
        earlier, parts = groups[-1]
        if kind == "open":
            groups.append((False, []))
        elif kind == "branch":
            groups[-1] = (earlier or all(parts), [])
        elif kind == "close" and len(groups) > 1:
            groups.pop()
            groups[-1][1].append(earlier or all(parts))
        elif kind in ("one", "anchor"):
            parts.append(kind == "anchor")
        # Engines differ on how often they repeat what can be empty.
        elif kind == "times" and previous in ("one", "close") and not parts[-1]:
            parts[-1] = token[0].startswith(("*", "?", "{0"))
        else:
            raise Doubt
    return groups[0][0] or all(groups[0][1])


@lru_cache(maxsize=64)
def _compiled(pattern: str, dialect: Dialect) -> _Compiled | None:
    import re2

    flags = ""
    while dialect == "python" and (given := _FLAGS.match(pattern)):
        flags, pattern = flags + given[0][2:-1], pattern[given.end() :]
    if "i" in flags and not pattern.isascii():
        return None
    whole = f"(?{flags}){pattern}" if flags else pattern
    options = re2.Options()
    options.log_errors, options.max_mem = False, 2**20
    try:
        can_be_empty, program = _can_be_empty(pattern), re2.compile(whole.encode(), options)
    except (Doubt, re2.error, UnicodeError):
        return None
    texts = [text for cause, text in _DIFFERENCES[dialect].items() if re.search(cause, whole)]
    return _Compiled(program, can_be_empty, list(map(re.compile, [*texts, r"[\ud800-\udfff]"])))


class Patterns:
    """All the matching that one score takes, under one budget."""

    def __init__(self, dialect: Dialect, characters: int) -> None:
        self._dialect = dialect
        self._work = min(_FREE_WORK + _WORK_PER_CHARACTER * characters, _MOST_WORK)

    def _matches(self, pattern: str, text: str, *, every: bool) -> Iterator[Any]:
        compiled = _compiled(pattern, self._dialect) if len(pattern) <= _LONGEST else None
        if compiled is None or (every and compiled.can_be_empty):
            raise Doubt
        if any(doubtful.search(text) for doubtful in compiled.doubtful_texts):
            raise Doubt
        data, start = text.encode(), 0
        while True:
            self._work -= compiled.program.programsize * (len(data) - start + 1)
            if self._work < 0:
                raise Doubt
            if (found := compiled.program.search(data, start)) is None:
                return
            yield found
            start = found.end()

    def first(self, pattern: str, text: str) -> list[str] | None:
        """The groups that took part in the first match, or all of it if the pattern has none."""
        return next(map(_captured, self._matches(pattern, text, every=False)), None)

    def every(self, pattern: str, text: str) -> list[list[str]]:
        return list(map(_captured, self._matches(pattern, text, every=True)))

    def without(self, pattern: str, text: str) -> str:
        spans = [found.span() for found in self._matches(pattern, text, every=True)]
        ends = [0, *(end for span in spans for end in span), None]
        data = text.encode()
        return b"".join(data[a:b] for a, b in zip(ends[::2], ends[1::2], strict=True)).decode()


def _captured(found: Any) -> list[str]:
    return [part.decode() for part in found.groups() or [found.group()] if part is not None]
