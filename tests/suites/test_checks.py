import pytest

from evalledger import InputError
from evalledger.domain.suites.checks.templates import evaluate
from evalledger.domain.trials import Answer
from evalledger.inputs.suites import load_suite

ROW = {"id": "1", "code": "007", "n": "0.4", "doc": "Use X.\r\nDrop Y.", "tags": ["a", "b"]}
SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "number"}}}
CRITERIA = {
    "actions": [{"id": "swap", "acceptablePatterns": [{"allOf": ["replace", "foo"]}]}],
    "forbiddenModalities": ["maybe"],
}
CHECKS = [
    (
        {"kind": "equals", "expected": "{{ code }}"},
        [(" 007\n", None), ("7", "NO_MATCH"), (7, "NO_MATCH")],
    ),
    (
        {"kind": "equals", "expected": "{{ tags }}"},
        [("b", None), (["a", "b"], None), ("c", "NO_MATCH")],
    ),
    ({"kind": "equals", "expected": "Straße é", "ignore_case": True}, [("STRASSE e\u0301", None)]),
    ({"kind": "equals", "expected": 1}, [("1", None), (1.0, None), (True, "NO_MATCH")]),
    ({"kind": "contains", "expected": "{{ tags }}"}, [("xbx", None), ("A", "NO_MATCH")]),
    (
        {"kind": "contains", "expected": ["a", "b"], "match": "all"},
        [("ba", None), ("a", "NO_MATCH")],
    ),
    (
        {"kind": "contains", "expected": "a", "match": "none"},
        [("b", None), ("a", "FORBIDDEN_TEXT")],
    ),
    (
        {"kind": "regex", "pattern": "b+"},
        [("abba", None), ("\ud800", "NO_MATCH"), ({"b": 1}, None)],
    ),
    ({"kind": "regex", "pattern": "^(a+)+$"}, [("a" * 100_000 + "!", "NO_MATCH")]),
    (
        {"kind": "regex", "pattern": "a", "match": "none", "ignore_case": True},
        [("A", "FORBIDDEN_TEXT")],
    ),
    (
        {"kind": "number", "expected": "{{ n }}", "tolerance": 0.1},
        [("0.3", None), (0.5, None), ("0.29", "OUT_OF_TOLERANCE"), ("1e999", "OUT_OF_TOLERANCE")],
    ),
    (
        {"kind": "number", "expected": 200, "tolerance": 0.01, "relative": True},
        [("202", None), ("NaN", "NOT_A_NUMBER"), ("2,00", "NOT_A_NUMBER"), (True, "NOT_A_NUMBER")],
    ),
    (
        {"kind": "json_schema", "schema": SCHEMA},
        [
            ('{"a": 1}', None),
            ({"a": 10**30}, None),
            ('{"a": "1"}', "OUTPUT_SCHEMA_INVALID"),
            ('{"a": 1e999}', "OUTPUT_JSON_INVALID"),
            ('{"a": NaN}', "OUTPUT_JSON_INVALID"),
            ('```json\n{"a": 1}\n```', "OUTPUT_JSON_INVALID"),
            ("[" * 10_000, "OUTPUT_JSON_INVALID"),
        ],
    ),
    (
        {"kind": "json_field", "field": "a.0", "expected": "{{ n }}"},
        [
            ('{"a": [0.40]}', None),
            ({"a": [1]}, "NO_MATCH"),
            ({"a": []}, "FIELD_MISSING"),
            ("a", "OUTPUT_JSON_INVALID"),
        ],
    ),
    (
        {"kind": "grounded", "field": "quotes", "evidence": "{{ doc }}"},
        [
            ({"quotes": ["X.\nDrop", "Y"]}, None),
            ({"quotes": "use X"}, "EXCERPT_NOT_EXACT"),
            ({"quotes": [" "]}, "MISSING_SUPPORTING_EXCERPT"),
            ({"quotes": []}, "MISSING_SUPPORTING_EXCERPT"),
            ({"quotes": [1]}, "OUTPUT_SCHEMA_INVALID"),
        ],
    ),
    (
        {"kind": "actions", "criteria": CRITERIA},
        [
            ("Replace foo.", None),
            (["Replace foo.", "Maybe replace foo."], "MODALITY_EXPANSION"),
            ("Wait.", "NO_ACCEPTABLE_ACTION_PATTERN"),
            ([], "NO_ACTION_GIVEN"),
        ],
    ),
    (
        {"kind": "structural_action", "declaration": "acts", "changes": ["ops"]},
        [({"acts": True, "ops": [1]}, None), ({"acts": True}, "ACTION_DECLARED_WITHOUT_CHANGE")],
    ),
]


def miss(check, output, **members):
    """The reason that the check fails the output for, or None."""
    suite = load_suite({"name": "s", "check": [{"name": "c", **check}], **members}).suite
    [item] = suite.judge(suite.case("1", ROW, None), 0, Answer(output), {}).judged.results
    return None if item.passed else item.reason


@pytest.mark.parametrize(("check", "rows"), CHECKS, ids=[check["kind"] for check, _ in CHECKS])
def test_each_kind(check, rows):
    assert [miss(check, output) for output, _ in rows] == [reason for _, reason in rows]


def test_unfencing_takes_only_a_fence_that_is_the_whole_output():
    check, fenced = {"kind": "json_schema", "schema": SCHEMA}, '```json\r\n{"a": 1}\r\n```\n'
    assert miss(check, fenced, unfence=True) is None
    assert miss(check, f"Here:\n{fenced}", unfence=True) == "OUTPUT_JSON_INVALID"


@pytest.mark.parametrize(
    "check",
    [
        {"kind": "contains", "expected": ""},
        {"kind": "number", "expected": "1,5"},
        {"kind": "actions", "criteria": "{{ doc }}"},
        {"kind": "json_schema", "schema": {"$ref": "other.json"}},
    ],
)
def test_a_check_that_makes_no_sense_is_refused(check):
    with pytest.raises(InputError, match="check c"):
        miss(check, "1")


FIELDS = {"a": "x", "items": [1, None], "o": {"items": True}, "my col": "y", "many": [0] * 1000}


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{{ A }} {{ case['My Col'] }}\n", "x y\n"),
        ("{{ o.items }}", True),
        ("is {{ o }}", 'is {"items": true}'),
        ("{% for i in items %}{{ loop.index }}={{ i }} {% endfor %}", "1=1 2=null "),
        ("{% if b is defined %}b{% elif a == 'x' %}{{ a | upper }}{% endif %}", "X"),
        ("{{ b | default('d') }}{{ items[-1:] | join('-') }}{{ a | tojson }}", 'dnull"x"'),
        ("{{ 'p|q' | split('|') }}", ["p", "q"]),
        ("{{ 'no' if a != 'x' }}!", "!"),
        ('{"a": {"b": 1}}', '{"a": {"b": 1}}'),
    ],
)
def test_templates(template, value):
    assert evaluate(template, FIELDS) == value


@pytest.mark.parametrize(
    ("template", "code"),
    [
        ("{{ b }}!", "MISSING_FIELD"),
        ("{{ o.b }}", "MISSING_FIELD"),
        ("{{ [b] }}", "MISSING_FIELD"),
        ("{{ b | upper }}", "MISSING_FIELD"),
        ("{% for i in b %}{% endfor %}", "MISSING_FIELD"),
        ("{{ a.__class__ }}", "MISSING_FIELD"),
        ("{% if true %}{{ self }}{% endif %}", "MISSING_FIELD"),
        ("{{ a.upper() }}", "BAD_TEMPLATE"),
        ("{{ 9 ** 9 ** 9 }}", "BAD_TEMPLATE"),
        ("{{ a | random }}", "BAD_TEMPLATE"),
        ("{% include 'suite.toml' %}", "BAD_TEMPLATE"),
        ("{% set a = 1 %}", "BAD_TEMPLATE"),
        ("{{ " + "[" * 2000 + "]" * 2000 + " }}", "BAD_TEMPLATE"),
        ("{% for i in many %}" * 5 + "{% endfor %}" * 5, "TEMPLATE_TOO_COSTLY"),
        ("{{ many | join(many | join(many | join)) }}", "TEMPLATE_TOO_COSTLY"),
        ("{% for i in many %}" + "x" * 90_000 + "{% endfor %}", "TEMPLATE_TOO_COSTLY"),
    ],
    ids=lambda each: each[:30],
)
def test_a_template_that_is_unsafe_or_runs_away_is_stopped(template, code):
    with pytest.raises(InputError) as caught:
        evaluate(template, FIELDS)
    assert caught.value.code == code
