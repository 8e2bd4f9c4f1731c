"""Recording and replaying: what is kept, what is refused, and what comes out the same."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import pytest

from support import migration
from support.cli import ask, fails, ok, spawn, text
from support.shared import write_json
from support.simulator import Intruder, stored_bytes

SECRET = "sk-proj-" + "Zx9" * 12


def files(*folders):
    paths = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}


def test_each_step_is_an_event_of_its_own_and_holds_no_text(ledger, tmp_path):
    ok(*migration.run_arguments(tmp_path, migration.responses(node=migration.WRONG)), status=1)
    events = ok("log", "latest")["events"]
    assert Counter(event["name"] for event in events) == {
        "RunStarted.v1": 1,
        **dict.fromkeys(["ProviderCalled.v1", "ComparatorJudged.v2"], 7),
        "TrustDecided.v2": 4,  # No rule sees an abstention or a failed call.
        "GateEvaluated.v1": 13 + 14,
        "RunConcluded.v1": 1,
    }
    assert ok("log")["events"][events[0]["index"] :] == events
    states = b"".join(state for (state,) in Intruder().sql("SELECT state FROM stored_events"))
    assert [word for word in (b"fetchAll", b"private summary", b"cache") if word in states] == []
    assert str(tmp_path).encode() not in stored_bytes(".evalledger")


def test_replay_gives_the_same_bytes_anywhere_and_writes_nothing(ledger, tmp_path):
    output = migration.answer("Remplacez ça par İ, 日本語.")
    ask(*migration.run_arguments(tmp_path, migration.responses(node=output)))
    ledger.close()
    Path("pager.json").unlink()
    Path("responses.jsonl").unlink()
    before = files(tmp_path)

    here = text("replay", "latest", "--json").stdout_bytes
    elsewhere = [
        spawn("replay", "latest", "--json", PYTHONHASHSEED=seed, LC_ALL=locale, TZ=zone)
        for seed, locale, zone in [("1", "C", "Asia/Kathmandu"), ("2", "tr_TR.UTF-8", "UTC")]
    ]

    assert [result.stdout for result in elsewhere] == [here, here]
    assert json.loads(here)["data"]["evidence"]["rederived"] == 7
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("retain", "kept", "level"),
    [
        ("all", [b"passes unseen", b"whole cache"], "rederived"),
        ("failures", [b"whole cache"], "recomputed"),
        ("none", [], "recomputed"),
    ],
)
def test_retention(ledger, tmp_path, retain, kept, level):
    passing = migration.answer("Replace `fetchAll` with `fetchPage`, which passes unseen.")
    records = migration.responses(node=migration.WRONG, python=passing)
    run = ok(*migration.run_arguments(tmp_path, records), "--retain", retain, status=1)
    held = stored_bytes(".evalledger")
    assert [words for words in (b"passes unseen", b"whole cache") if words in held] == kept
    replay = ok("replay", "latest")
    assert (replay["metrics"], replay["evidence"][level]) == (run["metrics"], 7)


@pytest.mark.parametrize("as_string", [False, True])
def test_a_secret_in_an_output_is_scored_and_never_stored(ledger, tmp_path, as_string):
    output = migration.answer(f"Replace `fetchAll` with `fetchPage`:\n{SECRET}_x")
    records = migration.responses(node=json.dumps(output) if as_string else output)
    run = ask(*migration.run_arguments(tmp_path, records), "--cases").data
    ok("export", "--all", "--with-content", "--out", "bundle.zip")

    assert run["cases"][1]["trust_code"] == "IDENTIFIER_NOT_IN_EXCERPT"
    assert SECRET[8:].encode() not in stored_bytes(".evalledger", "bundle.zip")
    replay = ok("replay", "latest")
    assert (replay["evidence"]["rederived"], replay["unchecked"]) == (6, {"output redacted": 1})


def test_a_secret_in_a_document_or_a_name_is_refused(ledger, tmp_path):
    write_json(tmp_path / "cases.json", [{"id": "a", "question": f"Is {SECRET} valid?"}])
    assert SECRET not in str(fails(2, "SECRET_IN_DOCUMENT", "pin", "cases.json"))
    fails(2, "SECRET_IN_IDENTITY", *migration.run_arguments(tmp_path), "--label", SECRET)
    assert SECRET.encode() not in stored_bytes(".evalledger")
    ok("pin", "cases.json", "--test-data")


def test_a_model_named_by_a_private_path_keeps_only_its_file(ledger, tmp_path):
    model = "/home/someone/models/pager.gguf"
    records = [{**record, "model": model} for record in migration.responses()]
    run = ok(*migration.run_arguments(tmp_path, records, model))
    assert run["identity"]["runtime"]["observedModels"] == ["pager.gguf"]
    assert b"someone" not in stored_bytes(".evalledger")


@pytest.mark.parametrize(
    "output",
    [migration.answer("NUL \0 and \ud800"), "[" * 5000, {"n": 10**30}, None, "", "\u2028", "NaN"],
    ids=["NUL and surrogate", "deep", "big", "null", "empty", "separator", "NaN"],
)
def test_an_awkward_output_is_judged_and_replays(ledger, tmp_path, output):
    assert ask(*migration.run_arguments(tmp_path, migration.responses(node=output))).status in (
        0,
        1,
    )
    assert ok("replay", "latest")["evidence"]["rederived"] == 7
    assert ok("show", "latest", "--details")["cases"][1]["passed"] is False
    assert text("show", "latest", "--details").exit_code == 0


def test_model_text_cannot_drive_the_terminal(ledger, tmp_path):
    output = migration.answer("\x1b]0;owned\x07\x9b2J\u202eQUALIFIED\r")
    ask(*migration.run_arguments(tmp_path, migration.responses(node=output)))
    for flags in ([], ["--json"]):
        printed = text("show", "latest", "--details", *flags).stdout
        assert "owned" in printed
        assert not set("\x1b\x07\x9b\u202e\r") & set(printed)


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ('{"case": "act/node", "output": ', "BAD_JSON", "not valid JSON"),
        ('{"case": "act/node", "output": NaN}', "BAD_JSON", "NaN"),
        ('{"case": "act/node", "output": 1e999}', "BAD_JSON", "too large"),
        ('{"case": "act/node", "output": 1, "output": 2}', "BAD_JSON", "twice"),
        ('{"case": "act/node", "output": ' + "[" * 101 + "]" * 101 + "}", "BAD_JSON", "nested"),
        ('{"case": "act/nod", "output": 1}', "UNKNOWN_CASE", "act/nod"),
        ('{"case": "act/generic", "output": 1}', "DUPLICATE_CASE", "act/generic"),
        ('{"case": "act/node"}', "BAD_RESPONSE", "neither"),
        ('{"case": "act/node", "output": 1, "error": "TIMEOUT"}', "BAD_RESPONSE", "both"),
        ('{"case": "act/node", "error": "it broke"}', "BAD_RESPONSE", "known code"),
        ('{"case": "act/node", "output": 1, "latency_ms": -1}', "BAD_RESPONSE", "latency_ms"),
        ("[]", "BAD_RECORD", "object"),
    ],
)
def test_a_bad_response_names_its_line_and_writes_nothing(ledger, tmp_path, line, code, cause):
    arguments = migration.run_arguments(tmp_path)
    lines = Path("responses.jsonl").read_text().split("\n")
    Path("responses.jsonl").write_text("\n".join([lines[0], line, *lines[2:]]))
    error = fails(2, code, *arguments)
    assert "responses.jsonl, line 2: " in error["message"]
    assert cause in error["message"]
    assert error["hint"]
    assert ledger.checkpoint().size == 1


def test_only_a_diagnostic_run_may_leave_cases_out(ledger, tmp_path):
    arguments = migration.run_arguments(tmp_path, migration.responses()[1:])
    assert "no answer for act/generic" in fails(2, "MISSING_CASE", *arguments)["message"]
    assert ledger.checkpoint().size == 1
    assert ok(*arguments, "--diagnostic")["verdict"] is None


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (None, "UNREADABLE_FILE", "pager.json"),
        (b'{\n"cases": [,]}', "BAD_JSON", "pager.json, line 2"),
        (b'{"a": "NaN",\n\n"b": NaN}', "BAD_JSON", "pager.json, line 3"),
        (b'{\n"a": "\xe9"}', "BAD_ENCODING", "pager.json, line 2"),
        (b'{"cases": []}', "BAD_DATASET", "0 cases"),
        (b'{"cases": [{"id": "a", "n": 9007199254740993}]}', "NOT_CANONICAL", "case 1"),
    ],
)
def test_a_bad_dataset_file_names_its_cause(ledger, content, code, cause):
    if content:
        Path("pager.json").write_bytes(content)
    assert (
        cause
        in fails(2, code, "run", "migration-v1", "--fake", "--dataset", "pager.json")["message"]
    )


def test_a_run_is_found_by_id_prefix_label_or_as_the_latest(ledger, tmp_path):
    arguments = migration.run_arguments(tmp_path)
    ids = [ok(*arguments, "--label", label)["run_id"] for label in ("nightly", "nightly", "other")]
    found = [ok("show", name)["run_id"] for name in (ids[0], ids[0][:10], "nightly", "latest")]
    assert found == [ids[0], ids[0], ids[1], ids[2]]
    assert ok("runs", "--limit", 2)["runs"] == [ok("show", run_id) for run_id in ids[1:]]
    fails(2, "UNKNOWN_RUN", "show", "absent")
    fails(2, "BAD_LABEL", *arguments, "--label", "latest")


def test_usage_keeps_only_counts_and_credentials_in_fields_are_redacted(ledger, tmp_path):
    records = migration.responses(node={"headers": {"Authorization": "Basic dXNlcjpwYXNzd29yZA=="}})
    records[0]["usage"] = {SECRET: 1}
    assert SECRET not in str(fails(2, "BAD_RESPONSE", *migration.run_arguments(tmp_path, records)))
    records[0]["usage"] = {"prompt_tokens": 5, "details": {"cached_tokens": 2}}
    run = ask(*migration.run_arguments(tmp_path, records)).data
    assert run["counts"]["usage"] == {"prompt_tokens": 5}
    assert b"dXNlcjpw" not in stored_bytes(".evalledger")
