"""Text without the differences that a reader would pass over."""

import re
import unicodedata
from collections import Counter
from fractions import Fraction

_ARTICLES = ("a", "an", "the")
_SAME_MARKS = {**dict.fromkeys("\u2018\u2019\u02bc\u00b4", "'"), "\u2212": "-"}
# A sign, and a mark between digits, are part of a number: -5 is not 5, and 3.5 is not 35.
_MARK = re.compile(r"(?![^\W_]|\s)(?:((?<![\w-])[-.](?=\d)|(?<=\d)[.,:/](?=\d))|.)")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Left for `re` to compile when it is first used, which is slow for so wide a range.
_TOKEN = f"[{_UNSPACED}]|[^ {_UNSPACED}]+"


def _without_mark(found: re.Match[str]) -> str:
    mark, category = found[0], unicodedata.category(found[0])
    if mark in "'." or category == "Cf":
        return found[1] or ""
    is_punctuation = mark == "`" or (category[0] == "P" and mark not in "#%")
    return " " if is_punctuation and not found[1] else mark


def normalized(text: str) -> str:
    """In one Unicode form and case, without punctuation, articles or runs of white space."""
    for mark, same in _SAME_MARKS.items():
        text = text.replace(mark, same)
    text = unicodedata.normalize("NFKC", text).casefold()
    words = _MARK.sub(_without_mark, _THOUSANDS.sub("", text)).split() or text.split()
    # An article stands before a word, so the choice A and vitamin A keep their letter.
    return " ".join([word for word in words[:-1] if word not in _ARTICLES] + words[-1:])


def tokens(text: str) -> Counter[str]:
    """Its normalized words. Chinese and Japanese have no spaces, so each character is one."""
    return Counter(re.findall(_TOKEN, normalized(text)))


def token_f1(found: Counter[str], wanted: Counter[str]) -> Fraction:
    size = found.total() + wanted.total()
    return Fraction(2 * (wanted & found).total(), size) if size else Fraction(1)
