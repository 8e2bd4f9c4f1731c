"""Plain templates skip Jinja for speed, so the two ways must give the same result."""

import random

import pytest

from evalledger import InputError
from evalledger.domain.suites.checks.sandbox import sandboxed
from evalledger.domain.suites.checks.templates import compile_template, evaluate, is_plain

NAMES = ["a", "Upper", "self", "super", "loop", "caller", "range", "if", "in", "_x", "année", "n1"]
VALUES = ["x\r\ny", "", "{{ a }}", "<b>", 7, 1.5, None, True, ["é", 1], {"k": None}]
TEXTS = ["\r\n", "\r", "\n", " ", "\t", "\u2000", "\u2028", "\x85", "\ufdd0", *"{}%#-\\'\"é"]


def outcome(template, fields):
    try:
        return repr(template(fields))
    except InputError as error:
        return error.code


def test_the_two_engines_agree():
    chance, compared = random.Random(1), 0
    for _ in range(1500):
        pieces = [
            chance.choice(["{{%s}}", "{{ %s }}"]) % chance.choice([name, name.title()])
            if chance.random() < 0.4
            else chance.choice(TEXTS)
            for name in chance.choices(NAMES, k=chance.randrange(8))
        ]
        fields = {name: chance.choice(VALUES) for name in chance.sample(NAMES, len(NAMES) - 1)}
        if is_plain(source := "".join(pieces)):
            plain, jinja = compile_template(source), sandboxed(source)
            assert outcome(plain, fields) == outcome(jinja, fields), source
            compared += 1
    assert compared > 1400


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{% if\r\n self %}a\r\n{{ self | upper }}\r{% endif %}", "a\r\nME\r"),
        ("a\r\n{%- if self -%}\r\nb{% endif %}", "ab"),
        ("{{ ['p', 'q'] | join('\r\n\\r') }}", "p\n\rq"),
        ("{% for self in [1, 2] %}\\boxed{{{ self }}}{% endfor %}", "\\boxed{1}\\boxed{2}"),
    ],
)
def test_markup_changes_neither_line_ends_nor_self(template, text):
    assert evaluate(template, {"self": "me"}) == text
