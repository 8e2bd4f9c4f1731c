"""Scores that are held to their outputs: on import, in a replay and from a bundle."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from evalledger.domain.suites.imported.promptfoo import Assertions
from evalledger.importing import rescoring
from evalledger.integrations.inspect import scorers
from support.cli import fails, ok
from support.logs import (
    codes,
    entry,
    imported,
    inspect_log,
    level,
    policy,
    promptfoo_file,
    promptfoo_row,
    sample,
)
from support.shared import shared, write_json
from support.simulator import stored_bytes

pytestmark = pytest.mark.usefixtures("ledger")
WRONG = "SCORES_CONTRADICT_OUTPUTS"


def matched(name, value, output, **score):
    marks = {"value": value, "answer": output, "explanation": output}
    return sample(name, value, output=output) | {"scores": {"match": marks | score}}


def match_log(second, version="0.3.299", options=None, **spec):
    """Two samples that are both marked right."""
    figures = entry(accuracy=1) | {"name": "match", "scorer": "match", "params": options or {}}
    spec |= {"packages": {"inspect_ai": version}}
    spec |= {"scorers": [{"name": "match", "options": options or {}}]}
    log = inspect_log([matched(1, "C", "yes"), second], figures, **spec)
    return write_json(Path("log.json"), log)


def test_the_shared_pair():
    honest = imported(shared("faults", "inspect", "plain.json"))
    assert level(honest) == "rederived"
    error = fails(3, WRONG, "import", shared("faults", "inspect", "plain_score_changed.json"))
    assert "sample 1 " in error["message"]


def test_a_caught_run_never_qualifies(verifier_key):
    log, gate = match_log(matched(2, "C", "no")), policy("match/accuracy", min=0.1)
    run = imported(log, *gate, status=3)
    assert (run["verdict"], WRONG in codes(run)) == ("INSUFFICIENT_EVIDENCE", True)
    assert ok("check", "--id", run["qualification_id"], status=1)
    again = ok("rescore", "latest", *policy("match/accuracy", min=0.2), "--record")
    assert (again["verdict"], WRONG in codes(again)) == ("INSUFFICIENT_EVIDENCE", True)
    ok("export", "--all", "--out", "public.zip")
    runs = ok("verify", "public.zip", "--key", verifier_key)["runs"]
    assert {each["verdict"] for each in runs} == {"INSUFFICIENT_EVIDENCE"}


def test_the_failure_that_a_wrong_score_hid_stands():
    gate = policy("match/accuracy", min=0.9)
    caught = imported(match_log(matched(2, "C", "no")), *gate, status=3)
    assert caught["verdict"] == "NOT_QUALIFIED"
    assert imported(match_log(matched(2, "C", "yes")), *gate)["verdict"].startswith("QUALIFIED")
    assert ok("check", "--id", caught["qualification_id"], status=1)["status"] == "NOT_QUALIFIED"


@pytest.mark.parametrize(("flags", "count"), [([], 0), (["--with-content"], 2)])
def test_a_bundle_with_content_rederives(verifier_key, flags, count):
    imported(match_log(matched(2, "C", "Oh, YES!")))
    ok("export", "latest", "--out", "run.zip", *flags)
    (run,) = ok("verify", "run.zip", "--key", verifier_key)["runs"]
    assert run["evidence"]["rederived"] == count


def test_a_writer_that_lets_a_wrong_score_by_is_found_out(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(rescoring, "is_same", lambda *_: True)
        imported(match_log(matched(2, "C", "no")))
    assert "2: " in fails(3, "REPLAY_DIFFERS", "replay", "latest")["message"]


def test_the_scorers_leave_the_identity_alone(monkeypatch):
    first = imported(match_log(matched(2, "C", "yes")))
    monkeypatch.setattr(scorers, "_KINDS", {})
    second = imported(match_log(matched(2, "C", "yes!")))
    assert (level(first), level(second)) == ("rederived", "recomputed")
    assert first["qualification_id"] == second["qualification_id"]


@pytest.mark.parametrize(
    ("second", "members"),
    [
        (matched(2, "C", "no"), {"version": "0.3.300"}),
        (matched(2, "C", "no"), {"version": None}),
        (matched(2, "C", "no"), {"options": {"fuzzy": True}}),
        (
            matched(2, "C", "15") | {"target": "5"},
            {"version": "0.3.99", "options": {"numeric": True}},
        ),
        (matched(2, "C", "no", history=[{"value": "I"}, {"value": "C", "provenance": {}}]), {}),
        (matched(2, "C", "no", explanation="Near enough"), {}),
        (matched(2, "C", "It is [REDACTED]"), {}),
        (matched(2, "C", "sk-" + "a1" * 12 + " yes"), {}),
        (matched(2, "C", "<think>Hm</think>yes"), {}),
        (matched(2, "C", "/home/me/a") | {"target": "/home/me/a"}, {}),
    ],
)
def test_doubt_accuses_nobody(second, members):
    assert level(imported(match_log(second, **members))) == "recomputed"


def test_reasoning_hides_no_wrong_score():
    fails(3, WRONG, "import", match_log(matched(2, "C", "<think>yes</think>no")))


@pytest.mark.parametrize(
    ("kind", "value", "holds"),
    [
        ("equals", "It is 42, {{ who }}.", True),
        ("equals", "it is 42, Ann.", False),
        ("not-equals", "42", True),
        ("equals", {"a": 1}, False),
        ("contains", 42, True),
        ("contains", "ann", False),
        ("icontains", "ann", True),
        ("not-icontains", "ann", False),
        ("contains-all", ["42", "Bob"], False),
        ("contains-any", "Bob, Ann", True),
        ("icontains-all", ["IT", "{{who}}"], True),
        ("not-icontains-any", ["x", "y"], True),
        ("starts-with", "It", True),
        ("regex", r"^It is \d{2}\b", True),
        ("not-regex", r"\d", False),
        ("regex", r"(?<=is )42", None),
        ("contains", "{{ who | upper }}", None),
        ("contains", "{{ nobody }}", None),
        ("equals", "file://expected.txt", None),
        ("contains-any", '"a, b", c', None),
        ("contains", 4.2, None),
        ("contains-json", None, None),
    ],
)
def test_promptfoos_assertions(kind, value, holds):
    case = {"input": {"who": "Ann"}, "assert": [{"type": kind, "value": value}]}
    assert Assertions(gives="pass").score(case, "It is 42, Ann.", {}) == holds


def test_promptfoos_weights_and_thresholds():
    listed = [("a", 3, "m"), ("b", 1, "m"), ("c", 0, None), ("a", 4, None)]
    case = {
        "assert": [{"type": "equals", "value": v, "weight": w, "metric": m} for v, w, m in listed]
    }
    scorers = [{"gives": "pass", "threshold": mark} for mark in (None, 0.875, 0.9)]
    scorers += [{"gives": "score"}, {"gives": "score", "metric": "m"}]
    assert [Assertions(**each).score(case, "a", {}) for each in scorers] == [0, 1, 0, 0.875, 0.75]


def results(*rows, **config):
    return write_json(Path("results.json"), promptfoo_file(rows, **config))


def test_a_promptfoo_row_is_caught_beside_an_assertion_that_cannot_run():
    row = promptfoo_row(1, True, response={"output": "no"})
    rubric = {"type": "llm-rubric", "value": "Kind"}
    row["testCase"]["assert"].append(rubric)
    row["gradingResult"]["componentResults"].append({"pass": True, "assertion": rubric})
    error = fails(3, WRONG, "import", results(promptfoo_row(0, True), row))
    assert "sample 2 " in error["message"]
    assert level(imported(results(row, extensions=["file://hooks.js:after"]))) == "recomputed"


@pytest.mark.parametrize(
    ("response", "kept", "is_whole"),
    [
        ({"output": "Thinking: HIDDEN\nHIDDEN\n\nyes, kept"}, b'"yes, kept"', True),
        ({"output": "Thinking: HIDDEN\n\nHIDDEN\n\nyes, kept"}, b'"yes, kept"', False),
        ({"output": "Thinking: yes is kept"}, b'"Thinking: yes is kept"', True),
        (
            {
                "output": "Reasoning: HIDDEN\nyes, kept",
                "raw": {"output": [{"type": "reasoning", "summary": [{"text": "HIDDEN"}]}]},
            },
            b'"yes, kept"',
            True,
        ),
    ],
)
def test_promptfoos_thinking_is_not_kept(response, kept, is_whole):
    run = imported(results(promptfoo_row(0, True, response=response)))
    stored = stored_bytes(".evalledger")
    assert (kept in stored, b"HIDDEN" in stored) == (True, False)
    assert ("output redacted" not in ok("replay", run["run_id"])["unchecked"]) == is_whole


def started(**shift):
    return (datetime.now(UTC) + timedelta(**shift)).isoformat()


def pinned_policy():
    gate = policy("match/accuracy", min=0.5)
    ok("pin", gate[1])
    time.sleep(0.002)
    return gate


def test_a_policy_that_was_pinned_before_the_run_was_not_chosen_after_it():
    gate = pinned_policy()
    run = imported(match_log(matched(2, "C", "yes"), created=started()), *gate)
    assert (run["verdict"], codes(run)) == ("QUALIFIED", [])


@pytest.mark.parametrize("flaw", ["earlier", "future", "no zone", "retried", "other policy"])
def test_otherwise_it_was(flaw):
    gate = pinned_policy()
    times = {"earlier": started(hours=-1), "future": started(hours=1), "no zone": started()[:-6]}
    second = matched(2, "C", "yes") | {
        "started_at": started(hours=-1) if flaw == "retried" else None
    }
    if flaw == "other policy":
        policy("match/accuracy", min=0.4)
    run = imported(match_log(second, created=times.get(flaw, started())), *gate)
    assert codes(run) == ["POLICY_CHOSEN_AFTER_RESULTS"]


def test_a_log_that_was_imported_before_its_own_start_gains_nothing_by_waiting():
    log = match_log(matched(2, "C", "yes"), created=(start := started(seconds=0.7)))
    imported(log)
    gate = pinned_policy()
    time.sleep(max(0, (datetime.fromisoformat(start) - datetime.now(UTC)).total_seconds()))
    assert codes(imported(log, *gate)) == ["POLICY_CHOSEN_AFTER_RESULTS"]
