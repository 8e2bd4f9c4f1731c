"""Taking the answer out of a longer output, in linear time. None means that there is none."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, StringConstraints

from evalledger.domain.model import Model
from evalledger.domain.suites.checks import patterns

_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_AS_TEXT = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*+)\}")
_FRACTION = re.compile(r"\\[dt]frac")

_EMPHASIS = re.compile(r"[*_`$]")
_ALONE = re.compile(r"\W*+([A-Ja-j])\W*+")
_LETTER = re.compile(r"(?<![A-Za-z\d'\u2019-])(?<![A-Za-z]\.)[A-J](?![A-Za-z\d'\u2019+#]|[.-]\w)")
_SMALL_LETTER = re.compile(r"(?i:(answer(?: is:?|:)) {1,3})(?:\(([a-j])\)|([a-j])(?=\.?$))", re.M)
# These look at a few characters before a letter, or after it.
_NEAR = 40
_STATED = re.compile(
    r"(?:answer\"?(?: is| would be| will be| must be|\s*[:=])|(?:correct|best|right) "
    r"(?:option|choice)(?: is|:)|choose|pick|select|答案[是为]?)"
    r"[\s:\uff1a]*(?:option|choice)?[\s(\[\"']*\Z",
    re.IGNORECASE,
)
_ENDORSED = re.compile(r"\)? is (?:the )?(?:correct|right|best|answer)")
_NEGATED = re.compile(r"(?:\bnot|n['\u2019]t|\bn?either|\bnor) (?:option )?\(?\Z", re.IGNORECASE)
_REJECTED = re.compile(r"\)? is(?: not|n['\u2019]t| wrong| incorrect| false)")
_HEDGED = re.compile(r"\)?(?:,? or |,? and |, ?|/)\(?(?:[A-HJ]\b|I\b(?!['\u2019]| [a-z]))")
_OPENS_SENTENCE = re.compile(r"(?:\A|[.!?:\n\"\u201c(-])\s*\Z")
_WORD_FOLLOWS = re.compile(r" (?!(?:is|was|because|since|as|and|or|seems|would)\b)\w")


def last_number(text: str) -> str | None:
    from evalledger.domain.suites.checks import numerals

    number = numerals.last_number(text)
    return None if number is None else numerals.format_number(number)


def boxed(text: str) -> str | None:
    """What the last box holds. One that is never closed holds nothing."""
    if (start := text.rfind("\\boxed{")) < 0:
        return None
    start, depth = text.index("{", start), 0
    for brace in _BRACE.finditer(text, start):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            inside = _FRACTION.sub(r"\\frac", text[start + 1 : brace.start()].strip())
            return (words[1].strip() if (words := _AS_TEXT.fullmatch(inside)) else inside) or None
    return None


def _is_word(letter: str, before: str, after: str) -> bool:
    """The pronoun I, or the article A, which is a capital only where it opens a sentence."""
    if letter == "I":
        return re.match(r" (?!(?:is|because)\b)\w", after) is not None
    return letter == "A" and bool(_WORD_FOLLOWS.match(after) and _OPENS_SENTENCE.search(before))


def choice(text: str) -> str | None:
    """The letter from A to J that is last stated as the answer, or else the only one there is."""
    text = _EMPHASIS.sub("", text)
    if alone := _ALONE.fullmatch(boxed(text) or text):
        return alone[1].upper()
    text = _SMALL_LETTER.sub(lambda found: f"{found[1]} ({(found[2] or found[3]).upper()})", text)
    stated: list[str | None] = []
    named: set[str] = set()
    heading: list[re.Match[str]] = []
    for found in _LETTER.finditer(text):
        letter, (start, end) = found[0], found.span()
        before, after = text[max(start - _NEAR, 0) : start], text[end : end + _NEAR]
        if _is_word(letter, before, after) or _NEGATED.search(before) or _REJECTED.match(after):
            continue
        named.add(letter)
        if _STATED.search(before) or _ENDORSED.match(after):
            stated = [None if _HEDGED.match(after) else letter]
        if after.startswith((")", ".", ":")) and before.rpartition("\n")[2].strip() in ("", "("):
            heading = [*heading[:1], found]
    if stated:
        return stated[0]
    if len(heading) == 1 and not text[: heading[0].start()].strip("( \n"):
        return heading[0][0]
    return named.pop() if len(named) == 1 else None


NAMED: dict[str, Callable[[str], str | None]] = {
    "last_number": last_number,
    "boxed": boxed,
    "choice": choice,
}


def _without_fields(pattern: str) -> str:
    if patterns.PLACEHOLDER.search(pattern):
        raise ValueError("cannot hold a case's field; write a brace as \\{")
    return pattern


class ByPattern(Model):
    pattern: Annotated[
        str,
        StringConstraints(min_length=1, max_length=patterns.MAX_LENGTH),
        AfterValidator(_without_fields),
    ]


def _known(setting: Any) -> Any:
    if isinstance(setting, dict) and setting.keys() == {"pattern"}:
        return ByPattern.model_validate(setting)
    if isinstance(setting, ByPattern) or (isinstance(setting, str) and setting in NAMED):
        return setting
    raise ValueError("""should be "last_number", "boxed", "choice" or { pattern = '…' }""")


Extract = Annotated[Literal["last_number", "boxed", "choice"] | ByPattern, BeforeValidator(_known)]


def extractor(setting: Extract) -> Callable[[str], str | None]:
    return NAMED[setting] if isinstance(setting, str) else patterns.last_matcher(setting.pattern)
