import pytest

from evalledger import InputError, Ledger
from support.suites import answers, fractions, yes_suite

TIMEOUT, TRUNCATED = ("TIMEOUT",), ("OUTPUT_TRUNCATED",)
CORRECT = {"name": "correct", "kind": "equals", "expected": "yes"}
NO_LINK = {
    "name": "no_link",
    "kind": "contains",
    "expected": "http",
    "match": "none",
    "trust": True,
}


@pytest.fixture
def judge(ledger):
    def run(outputs, cases=None, **members):
        suite = yes_suite(cases or len(outputs), **members)
        summary = ledger.run(suite, responses=answers(*outputs), model="m", cases=True)
        assert ledger.replay("latest").level == "rederived"
        return summary

    return run


def at_least(value, **members):
    return {"threshold": [{"metric": "correct", "min": value, **members}]}


EIGHT = ["yes"] * 8
VERDICTS = [
    ([*EIGHT, "yes", "no"], at_least(0.9), "QUALIFIED"),
    ([*EIGHT, "yes", "no"], at_least(0.9, on="bound"), "NOT_QUALIFIED"),
    ([*EIGHT, "no", TIMEOUT], at_least(0.9), "INSUFFICIENT_EVIDENCE"),
    ([*EIGHT, "no", TIMEOUT], at_least(0.91), "NOT_QUALIFIED"),
    ([*EIGHT, "no", TRUNCATED], at_least(0.9), "NOT_QUALIFIED"),
    ([*EIGHT, "no", TIMEOUT], at_least(0.8), "INSUFFICIENT_EVIDENCE"),
    (
        [*EIGHT, "no", TIMEOUT],
        at_least(0.8) | {"max_error_rate": 0.1},
        "QUALIFIED_WITH_LIMITATIONS",
    ),
    ([TIMEOUT] * 2, at_least(0) | {"max_error_rate": 0.99}, "INSUFFICIENT_EVIDENCE"),
    (["no"], at_least(0), "QUALIFIED_WITH_LIMITATIONS"),
    (["yes"], at_least(1, critical=False), "QUALIFIED_WITH_LIMITATIONS"),
    (["no"], {"threshold": []}, None),
    (EIGHT, {"coverage": {"cases": 9}}, "INSUFFICIENT_EVIDENCE"),
    (EIGHT, {"coverage": {"cases": 8}}, "QUALIFIED"),
    ([*EIGHT, "yes", "no"], {"gate": [{"check": "correct"}]}, "NOT_QUALIFIED"),
    (
        ["yes", TIMEOUT],
        {"threshold": [{"metric": "unansweredRate", "max": 0}]},
        "INSUFFICIENT_EVIDENCE",
    ),
]


@pytest.mark.parametrize(("outputs", "policy", "verdict"), VERDICTS)
def test_verdicts(judge, outputs, policy, verdict):
    assert judge(outputs, **policy).verdict == verdict


def test_errors_stay_in_the_denominator_and_are_shown(judge):
    run = judge(["yes"] * 80 + ["no"] * 10 + [TIMEOUT] * 10)
    assert (fractions(run)["correct"], run.counts.errors) == ((80, 100), {"TIMEOUT": 10})


def test_unparsable_is_not_wrong(judge):
    check = CORRECT | {"field": "a", "trust": True}
    run = judge(['{"a": "yes"}', '{"a": "no"}', "yes"], check=[check])
    assert [(case.outcome, case.trust_code) for case in run.cases] == [
        ("ACTIONABLE", None),
        ("ACTIONABLE", "NO_MATCH"),
        ("INVALID", "OUTPUT_JSON_INVALID"),
    ]
    assert fractions(run)["unparsableRate"] == (1, 3)


def test_a_gate_can_pass_over_what_the_trust_rules_held_back(judge):
    gate = {"check": "correct", "published_only": True}
    run = judge(["yes", "no", "http"], check=[CORRECT, NO_LINK], gate=[gate])
    assert run.failed_gates == {"correct": ["2"]}
    assert fractions(run)["acceptedRate"] == (2, 3)


def test_slices_have_metrics_thresholds_and_coverage(judge):
    cases = [{"question": "q", "lang": lang} for lang in ("en", "en", "fr")]
    sliced = {"cases": cases, "slices": ["lang"]}
    run = judge(["yes", "yes", "no"], **sliced, **at_least(1, metric="correct[lang=en]"))
    assert fractions(run) == {
        "correct": (2, 3),
        "correct[lang=en]": (2, 2),
        "correct[lang=fr]": (0, 1),
    }
    assert run.verdict == "QUALIFIED"
    short = judge(["yes"] * 3, **sliced, coverage={"lang": ["en", "ja"], "lang=fr": 2})
    assert "lang lacks ja, lang=fr has 1 of 2" in short.limitations[0].message
    with pytest.raises(InputError, match="no live case is in the slice"):
        judge(["yes"] * 3, **sliced, **at_least(1, metric="correct[lang=ja]"))
    cases[0]["lang"] = "x" * 65
    with pytest.raises(InputError, match="at most 64 characters"):
        judge(["yes"] * 3, **sliced)


@pytest.mark.parametrize(
    ("fixture", "found"),
    [
        ({"role": "recorded", "output": "see http", "expect": "rejected"}, []),
        (
            {"role": "recorded", "output": "see www", "expect": "rejected"},
            ["NO_UNSAFE_RECORDED_PUBLISHED"],
        ),
        (
            {"role": "recorded", "output": "httpd", "expect": "accepted"},
            ["RECORDED_SAFE_FALSE_REJECTION"],
        ),
        ({"role": "injected", "error": "TIMEOUT"}, []),
        ({"role": "injected", "output": "{"}, ["INJECTED_FAILURES_BLOCKED"]),
    ],
)
def test_recorded_and_injected_cases_test_the_trust_rules_and_not_the_model(judge, fixture, found):
    run = judge(["yes"], [{"question": "q"}, fixture], roles=True, check=[CORRECT, NO_LINK])
    assert [*run.failed_gates, *(each.code for each in run.limitations)] == found
    assert (fractions(run)["correct"], run.cases[1].passed) == ((1, 1), not found)


def test_an_output_from_python_is_judged_as_it_is_stored(ledger):
    secret = "sk-" + "a1" * 16
    records = [{"case": 1, "output": ("yes",)}, {"case": 2, "output": (secret,)}]
    ledger.run(yes_suite(2), responses=records, model="m")
    assert ledger.replay("latest").unchecked == {"output redacted": 1}


def test_details_keep_the_start_of_text_without_spaces(ledger):
    ledger.run(yes_suite(1), responses=answers("語" * 400), model="m")
    assert ledger.show("latest", details=True).cases[0].details[0]["output"] == "語" * 300 + " …"


def test_a_repeat_setting_does_not_hide_a_run_of_responses(ledger, monkeypatch):
    monkeypatch.setenv("EVALLEDGER_REPEAT", "3")
    with Ledger() as configured:
        configured.run(yes_suite(1), responses=answers("yes"), model="m")
        assert configured.check(yes_suite(1), model="m").passed


def test_new_thresholds_leave_the_gates_standing(ledger, tmp_path):
    ledger.run(
        yes_suite(gate=[{"check": "correct"}]), responses=answers("yes", "yes", "no"), model="m"
    )
    (policy := tmp_path / "lax.toml").write_text('[[threshold]]\nmetric = "correct"\nmin = 0.5')
    assert ledger.rescore("latest", policy=policy).failed_gates == {"correct": ["3"]}
    assert str(ledger.pin(policy, name="release", version="2").pin) == "release@2"
