"""Finding the answer in an output, and reading it as people write it."""

import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger import InputError
from evalledger.domain.suites.checks import extraction, numerals, patterns
from evalledger.domain.suites.checks.normalizing import normalized
from evalledger.domain.trials import Answer
from evalledger.inputs.suites import load_suite
from support.shared import shared
from support.suites import answers, fractions, yes_suite

NUMBERS_ALONE = {
    "6,400": 6400,
    "$31.00": 31,
    "**58**": 58,
    "58.": 58,
    r"\boxed{6400}": 6400,
    r"$\boxed{\dfrac{1}{2}}$": Fraction(1, 2),
    r"-\frac12": Fraction(-1, 2),
    r"2\frac{1}{2}": Fraction(5, 2),
    r"\$1{,}000": 1000,
    r"10,\!000 \text{ metres}": 10000,
    r"90^\circ": 90,
    "-$5": -5,
    "$-5": -5,
    "\u22125": -5,
    "12 €": 12,
    "50%": 50,
    "1/2": Fraction(1, 2),
    "1½": Fraction(3, 2),
    "1e3": 1000,
    r"1.5 \times 10^{3}": 1500,
    "1,00,000": 100000,
    "6\u202f400": 6400,
    "\uff14\uff12": 42,
    "\u0664\u0662": 42,
    ".5": Fraction(1, 2),
    **dict.fromkeys(["1,5", "0,500", "1,2,3", "3-5", "1/0", "5 apples", "2^8", "", "1.234,5"]),
}
LAST_NUMBERS = {
    "It comes to 58!": "58",
    "3 - 8 = -5": "-5",
    "from 3-5": "5",
    "from 3\u20135": "5",
    "10 - 3": "3",
    "(2+3)-4": "4",
    "COVID-19": "19",
    "1,2,3": "3",
    "12,3456": "3456",
    "Of 20, 1,234.50 in all.": "1234.5",
    "so 50%.": "50",
    "about 1/3 of it": "1/3",
    "$5/day": "5",
    "on 3/4/2020": "2020",
    "1e3 times": "1000",
    "25 m^2 of CO2": "25",
    "25 m²": "25",
    r"x \approx3.140": "3.14",
    "答案是42。": "42",
    "wait...5": "5",
    "7, or 2^8": None,
    "no idea": None,
}
CHOICES = {
    "B": "B",
    "(c)": "C",
    "**A.**": "A",
    "A": "A",
    r"So \boxed{\text{D}}": "D",
    "A careful reader picks C.": "C",
    "I think it is B.": "B",
    "A is correct, and B is too slow.": "A",
    "Option A fails. The answer is (D).": "D",
    "The answer is A because B fails.": "A",
    "Answer: B\nNo, wait. Final answer: C": "C",
    "answer: c": "C",
    "B) Paris, unlike C": "B",
    "It is not B, so D.": "D",
    "The answer is B, I think.": "B",
    "Answer: A dog": None,
    "The answer is a dog.": None,
    "A hard one. I cannot say.": None,
    "The answer is A or B.": None,
    "A) one\nB) two": None,
    "Use C++ in the U.S.A.": None,
}
BOXES = {
    r"\boxed{1} or \boxed{\frac{1}{2}}.": r"\frac{1}{2}",
    r"\boxed{\{1, 2\}}": r"\{1, 2\}",
    r"\boxed{ \text{Paris} }": "Paris",
    r"\boxed{1} \boxed{2": None,
    r"\boxed{}": None,
    "1": None,
}


@pytest.mark.parametrize(
    ("read", "table"),
    [
        (numerals.number_alone, NUMBERS_ALONE),
        (extraction.last_number, LAST_NUMBERS),
        (extraction.choice, CHOICES),
        (extraction.boxed, BOXES),
    ],
)
def test_each_way_of_reading(read, table):
    assert {text: read(text) for text in table} == table


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from(["{:,}", "{}", "${:,}", "{}%"]))
def test_a_written_number_reads_back(number, style):
    text = style.format(number)
    assert numerals.number_alone(text) == numerals.last_number(f"7 gives {text}.") == number


@given(
    st.text("ab1é \n", max_size=12),
    st.sampled_from([r"\d+", r"a(\w+)", r"(a)|b", r"a.*b|a", r"(?m)^[^\s]+$", r"(a)?(b)", r"\W"]),
)
def test_the_last_match_is_that_of_searching_in_turn(text, pattern):
    found = list(re.finditer(pattern, text))
    groups = [each for each in found[-1].groups() if each is not None] if found else []
    wanted = (groups or [found[-1][0]])[0] if found else None
    assert patterns.last_matcher(pattern)(text) == wanted


@pytest.mark.parametrize(
    "piece", ["1", "11,", "1,111", "1/", "1 ", "$ ", r"\boxed{", "A ", "\\text{"]
)
def test_no_output_hangs_an_extractor(piece):
    text = piece * (60_000 // len(piece)) + "?"
    readers = [*extraction.NAMED.values(), numerals.number_alone, patterns.last_matcher("1.*x|1")]
    assert all(len(str(read(text))) < 3000 for read in readers)


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("It\u2019s \u201cthe\u201d End.", "it's end", True),
        ("\uff23afe\u0301  well-known", "café well known", True),
        ("U.S. 1,000", "us 1000", True),
        ("-5", "5", False),
        ("3.5", "35", False),
        ("C#", "C", False),
        ("A", "", False),
        ("vitamin A", "vitamin", False),
        ("?", "!", False),
    ],
)
def test_normalizing(one, other, is_same):
    assert (normalized(one) == normalized(other)) == is_same


ROW = {"work": "2 * 3,200\n#### 6,400", "lang": "C++", "tags": ["a", "b"], "re": "^b+$", "no": ""}
CALLS = {"calls": [{"name": "b"}, {"name": "a"}]}
CHECKS = [
    (
        {"kind": "number", "extract": "last_number", "expected": "{{ work }}"},
        [("So $6400.00.", None), ("64", "OUT_OF_TOLERANCE"), ("Unsure.", "NO_ANSWER_FOUND")],
    ),
    ({"kind": "number", "expected": 6400, "strict": True}, [("6,400", "NOT_A_NUMBER")]),
    ({"kind": "number", "extract": "boxed", "expected": 0.5}, [(r"\boxed{\frac{1}{2}} 3", None)]),
    ({"kind": "equals", "extract": "last_number", "expected": "$31.00"}, [("It is 31.", None)]),
    ({"kind": "equals", "extract": "choice", "expected": "(b)"}, [("B.", None), ("A", "NO_MATCH")]),
    (
        {"kind": "equals", "extract": {"pattern": r"is (\w+)"}, "expected": "café"},
        [("is tea, no, is café.", None), ("\ud800", "NO_ANSWER_FOUND")],
    ),
    (
        {"kind": "json_schema", "extract": {"pattern": r"\{.*\}"}, "schema": {"required": ["a"]}},
        [('Here: {"a": 1}.', None), ("{a}", "OUTPUT_JSON_INVALID")],
    ),
    ({"kind": "equals", "expected": "it's"}, [("it\u2019s", "NO_MATCH")]),
    ({"kind": "contains", "expected": "it's", "normalize": True}, [("Yes, it\u2019s so", None)]),
    (
        {"kind": "regex", "pattern": r"^\{{{ lang }}\} {{ tags }}{2}$"},
        [("{C++} ba", None), ("{CC} ba", "NO_MATCH")],
    ),
    ({"kind": "regex", "pattern": "{{ re }}"}, [("bb", None), ("^b+$", "NO_MATCH")]),
    ({"kind": "regex", "pattern": r"\{{2}|\{%"}, [("{{", None), ("{", "NO_MATCH")]),
    (
        {"kind": "equals", "expected": "{{ tags }}", "match": "list"},
        [('["a", "b"]', None), (["b", "a"], "NO_MATCH"), ('"a"', "NO_MATCH")],
    ),
    (
        {"kind": "equals", "field": "calls.*.name", "expected": "{{ tags }}", "match": "any_order"},
        [
            (CALLS, None),
            ({"calls": CALLS["calls"] * 2}, "NO_MATCH"),
            ({"calls": [1]}, "FIELD_MISSING"),
        ],
    ),
    ({"kind": "json_field", "field": ["a.b", "*"], "expected": 1}, [({"a.b": {"*": 1}}, None)]),
    (
        {"kind": "token_f1", "expected": ["the red fox", "東京都"], "min_score": 0.8},
        [("A red fox ran", None), ("red", "LOW_SCORE"), ("東京", None), ("", "LOW_SCORE")],
    ),
]


def miss(check, output):
    suite = load_suite({"name": "s", "check": [{"name": "c", **check}]}).suite
    [item] = suite.judge(suite.case("1", ROW, None), 0, Answer(output), {}).judged.results
    return None if item.passed else item.reason


@pytest.mark.parametrize(("check", "rows"), CHECKS)
def test_each_setting(check, rows):
    assert [miss(check, output) for output, _ in rows] == [reason for _, reason in rows]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"extract": "first_number"}, 'extract: should be "last_number"'),
        ({"extract": {"regex": "a"}}, "extract: should be"),
        ({"extract": {"pattern": 1}}, "extract.pattern"),
        ({"extract": {"pattern": "(?=a)"}}, "not usable"),
        ({"extract": {"pattern": "a*"}}, "can match nothing"),
        ({"extract": {"pattern": "{{ lang }}"}}, "cannot hold a case's field"),
        ({"extract": "choice", "expected": 1}, "finds nothing in `expected`"),
        ({"match": "list"}, "must be a list"),
        ({"kind": "token_f1", "min_score": 50}, "min_score"),
        ({"kind": "number", "expected": "{{ work }}"}, "`expected` is not a number"),
        ({"kind": "regex", "expected": None, "pattern": "a{{ no }}"}, "is empty"),
        ({"kind": "regex", "expected": None, "pattern": "({{ lang }}"}, "not usable"),
    ],
)
def test_a_bad_setting_is_refused(settings, said):
    check = {"kind": "equals", "expected": "x", **settings}
    with pytest.raises(InputError, match=said) as caught:
        miss({key: value for key, value in check.items() if value is not None}, "1")
    assert caught.value.hint


def test_finding_nothing_is_unparsable_and_a_failure_shows_what_was_found(ledger):
    check = {"name": "correct", "kind": "number", "extract": "last_number", "expected": 4}
    run = ledger.run(yes_suite(check=[check]), responses=answers("4", "2 + 3 = 5", "?"), model="m")
    assert fractions(run) == {"correct": (1, 3), "unparsableRate": (1, 3)}
    assert ledger.show("latest", details=True).cases[1].details[0]["extracted"] == "5"


@pytest.mark.parametrize(
    ("model", "right"),
    [("6b_verification", 515), ("175b_finetuning", 458), ("175b_verification", 742)],
)
def test_gsm8k(ledger, model, right):
    folder = shared("public-data") / "gsm8k"
    check = {"kind": "number", "extract": "last_number", "expected": "{{ answer }}"}
    suite = {
        "name": "gsm8k",
        "dataset": {"path": str(folder / "test.jsonl.gz")},
        "check": [{"name": "correct", **check}],
    }
    run = ledger.run(suite, responses=folder / f"{model}.jsonl", model=model)
    assert fractions(run)["correct"] == (right, 1319)
