"""Numbers as people and models write them, read exactly.

No part of a pattern here is tried twice over the same long stretch, so reading takes linear time.
"""

import re
import unicodedata
from collections import deque
from decimal import Context, Inexact
from fractions import Fraction

_LONGEST = 1000
_CURRENCY = "[$¢£¤¥\u20a0-\u20c0]"
# Minus signs and dashes, then the full-width and Arabic forms of the marks inside a number.
_MARKS = str.maketrans("\u2212\u2013\uff0d\uff0e\u066b\u066c\u2044\u00d7", "---..,/*")
_PLAINER = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        (r"(?<=\d)(?:\{,\}|,\\!|\\,|[\u00a0\u2009\u202f'\u2019])(?=\d{3}(?!\d))", ","),
        (r"\\(?=[$%])|\\!", ""),
        (r"\\(?:times|cdot)", "*"),
        (r"\\(?:approx|sim|[lg]eq?|q?quad|left|right)(?![a-z])|\\[,; ]", " "),
        (r"\\[dt]?frac *+(\d) *+(\d)", r" \1/\2"),
        (r"\\[dt]?frac *+\{ *+(-?\d++) *+\} *+\{ *+(\d++) *+\}", r" \1/\2"),
        (r"(?<=-) (?=\d++/\d)", ""),
    ]
]
_VULGAR = re.compile(r"(?<=(\d))?[¼-¾\u2150-\u215e]")
_WHOLE = r"(?:(?!0)(?:\d{1,3}(?:,\d{3})+|\d\d?(?:,\d\d){1,8},\d{3})(?!\d)|\d++)"
_NUMBER = rf"""
    (?P<sign>(?<![A-Za-z\d)%-])[+-])? (?:{_CURRENCY}\ ?(?P<inner_sign>-)?)?
    (?: (?<!/) (?:(?P<units>\d++)\ {{1,2}})? (?P<above>\d++)/(?P<below>\d++) (?![/.,]\d)
      | (?P<digits>{_WHOLE}(?:\.\d++)?|(?<![\w.])\.\d++)
        (?: [eE](?P<power>[+-]?\d{{1,3}})(?!\d)
          | \ ?[*x]\ ?10\^\{{?(?P<tens>[+-]?\d{{1,3}})(?!\d)\}}? )?
    )"""
# The digits of a name such as CO2, and the power of a unit such as m^2, are no numbers.
_IN_TEXT = re.compile(
    rf"(?<=[A-Za-z])\d[\d.]*+ | (?<=[A-Za-z}}])\^\{{?\d++ | {_NUMBER} (?P<raised>\^\{{?-?\d++)?",
    re.VERBOSE,
)
_ALONE = re.compile(
    rf"""(?:[\s*_`]|\\[(\[]|\\boxed\{{|\$(?![\d.]))*+ {_NUMBER}
    (?:[\s*_`%°.!}}]|{_CURRENCY}|\\[)\]]|\^\{{?\\circ|\\(?:text|mathrm)\{{[^\d{{}}]*+\}})*+""",
    re.VERBOSE,
)


def _plain(text: str) -> str:
    if text.isascii() and "\\" not in text and "'" not in text and "{,}" not in text:
        return text
    text = _VULGAR.sub(
        lambda found: " " * bool(found[1]) + unicodedata.normalize("NFKC", found[0]), text
    )
    text = text.translate(_MARKS)
    for pattern, plain in _PLAINER:
        text = pattern.sub(plain, text)
    return text


def _value(found: re.Match[str]) -> Fraction | None:
    if len(found[0].strip()) > _LONGEST:
        return None
    if found["digits"]:
        whole, _, decimals = found["digits"].replace(",", "").partition(".")
        power = int(found["power"] or found["tens"] or 0) - len(decimals)
        size = int(whole + decimals) * Fraction(10) ** power
    elif below := int(found["below"]):
        size = int(found["units"] or 0) + Fraction(int(found["above"]), below)
    else:
        return None
    return -size if "-" in (found["sign"], found["inner_sign"]) else size


def number_alone(text: str) -> Fraction | None:
    """The number that the text is, apart from emphasis, a currency or a percent sign."""
    found = _ALONE.fullmatch(_plain(text))
    return _value(found) if found else None


def last_number(text: str) -> Fraction | None:
    """None also where the last is a power such as 2^8, as neither part of that is the number."""
    numbers = (each for each in _IN_TEXT.finditer(_plain(text)) if each["digits"] or each["below"])
    last = deque(numbers, maxlen=1)
    return _value(last[0]) if last and not last[0]["raised"] else None


def format_number(number: Fraction) -> str:
    """One spelling for each number: a decimal if there is an exact one, and else a fraction."""
    context = Context(prec=3 * _LONGEST)
    decimal = context.divide(number.numerator, number.denominator)
    return str(number) if context.flags[Inexact] else f"{decimal:f}"
