"""How Inspect's scorers read the words and numbers of an answer."""

import math
import re
import string
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation

from evalledger.domain.suites.imported.patterns import Doubt

PADDING = string.whitespace + string.punctuation
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_NEGATIVE = re.compile(r"[(\[{]*+-(?=\.?\d)")
# Currency, thousands and emphasis, each of which LaTeX may have escaped.
_DECORATION = re.compile(r"\\?[$€£,*_]")
_FULL_STOP = re.compile(r"\.(?!\d)")
_ENCLOSING = "!?:;()[]{}'\"`"
# Inspect reads numbers in many further spellings, such as 1'000, --5, fractions and Chinese.
_MAY_BE_A_NUMBER = re.compile(r"[-+.'eE\s\d]*+")
_CHINESE = re.compile(r"[\u25cb\u3000-\u9fff]")


def _finite(word: str) -> float | None:
    try:
        return number if math.isfinite(number := float(word)) else None
    except ValueError:
        return None


def _number(word: str) -> Decimal | None:
    if _finite(word) is not None:
        try:
            return Decimal(word)
        except InvalidOperation:
            raise Doubt from None
    is_odd = not word.isascii() or _MAY_BE_A_NUMBER.fullmatch(word)
    if (is_odd and any(map(str.isnumeric, word))) or _CHINESE.search(word):
        raise Doubt
    return None


def _undecorated(text: str) -> str:
    return _FULL_STOP.sub("", _DECORATION.sub("", text))


def _are_equal(*pair: Decimal) -> bool:
    """Whole numbers exactly, and others to five digits."""
    if all(each == each.to_integral_value() for each in pair):
        return pair[0] == pair[1]
    return f"{float(pair[0]):.5g}" == f"{float(pair[1]):.5g}"


def _numbers_at(text: str, location: str) -> Iterator[Decimal]:
    words = [text] if location == "exact" else [word.strip(_ENCLOSING) for word in text.split()]
    for word in reversed(words) if location == "end" else words:
        if (number := _number(word)) is not None:
            yield number
            if location != "any":
                return


def has_number(text: str, targets: list[str], location: str) -> bool:
    wanted = []
    for target in targets:
        if (number := _number(_undecorated(target).strip(_ENCLOSING))) is None:
            raise Doubt
        wanted.append(number)
    given = _numbers_at(_undecorated(text), location)
    return any(_are_equal(number, each) for number in given for each in wanted)


def _unpunctuated(word: str) -> str:
    """A number keeps its sign and its point, and has one spelling."""
    core = word.strip(PADDING)
    if _finite(word) is None:
        if _finite(core) is None:
            word = word.translate(_NO_PUNCTUATION)
        else:
            word = "-" * word.partition(core)[0].endswith("-") + core
    return word if (number := _finite(word)) is None else str(number)


def plain_words(text: str) -> list[str]:
    """Without case, punctuation and articles. A hyphen parts words, unless it is a minus sign."""
    words = []
    for word in text.casefold().split():
        start = sign.end() if (sign := _NEGATIVE.match(word)) else 0
        first, *others = word[start:].split("-")
        for part in (word[:start] + first, *others):
            words += _ARTICLE.sub(" ", _unpunctuated(part)).split()
    return words
