"""Other tools' regular expressions: the same matches as Python's, or none at all."""

import re
import warnings
from collections import Counter
from random import Random

import pytest

from evalledger.domain.suites.imported.patterns import Doubt, Patterns

ATOMS = [
    *"aabAk1 .-]}\u00e9",
    *[
        r"\d",
        r"\w",
        r"\s",
        r"\W",
        r"\S",
        r"\D",
        r"\.",
        r"\n",
        r"[ab]",
        r"[^a]",
        r"[a-c\d]",
        r"[\w-]",
        r"[$]",
    ],
]
ODD = [
    *"^$",
    *[r"\b", r"\B", r"\Z", r"\A", r"\1", r"(?=a)", r"{,2}", r"[[:alpha:]]", r"\pL", r"(?i)", r"()"],
]
TIMES = [""] * 8 + ["*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{1,}", "*+"]
LETTERS = [*"aaabbAk11  .-\n", "\r", "\v", "\u00e9", "\u00c9", "\u0661", "\u212a", "\U0001f600"]


def pattern_from(random, depth=0):
    def part():
        if depth < 2 and random.random() < 0.25:
            return random.choice(["({})", "(?:{})"]).format(pattern_from(random, depth + 1))
        return random.choice(ODD if random.random() < 0.1 else ATOMS)

    def branch():
        return "".join(part() + random.choice(TIMES) for _ in range(random.randint(1, 3)))

    return "|".join(branch() for _ in range(random.choice([1, 1, 2])))


def captured(match):
    return [part for part in match.groups() or [match[0]] if part is not None]


def test_each_answer_is_pythons():
    random, seen = Random(1), Counter()
    for _ in range(3000):
        pattern = random.choice(["", "", "(?i)", "(?s)", "(?m)"]) + pattern_from(random)
        text = "".join(random.choices(LETTERS, k=random.randrange(8)))
        try:
            with warnings.catch_warnings(action="ignore"):
                found = list(map(captured, re.finditer(pattern, text)))
                expected = {"first": next(iter(found), None), "every": found}
                expected["without"] = re.sub(pattern, "", text)
        except re.error:
            continue
        for name, value in expected.items():
            try:
                assert getattr(Patterns("python", 8), name)(pattern, text) == value, (pattern, text)
                seen[name] += bool(found)
            except Doubt:
                seen["doubt"] += 1
    assert min(seen.values()) > 150


@pytest.mark.parametrize(
    ("pattern", "text"),
    [("a.b", "a\rb"), (r"\s", "\ufeff"), ("^.$", "\U0001f600"), ("(?i)a", "A"), ("[^]", "a")],
)
def test_where_javascript_differs_there_is_no_answer(pattern, text):
    with pytest.raises(Doubt):
        Patterns("javascript", 3).first(pattern, text)


def test_a_pattern_that_backtracks_for_ever_elsewhere_is_answered():
    assert Patterns("python", 5001).first("(a+)+$", "a" * 5000 + "!") is None


@pytest.mark.parametrize("pattern", ["a*b|a", "(a{1,900}){1,900}", "(?:a?){900}", "a" * 1001])
def test_work_that_outgrows_the_text_is_given_up(pattern):
    with pytest.raises(Doubt):
        Patterns("python", 10**5).every(pattern, "a" * 10**5)
