"""What is a copy of an erased case, and how the case is kept out afterwards."""

import shlex
from itertools import count
from pathlib import Path
from zipfile import ZipFile

import pytest

from evalledger import InputError, UnavailableError
from evalledger.domain import streams
from evalledger.domain.entries import Draft
from evalledger.domain.events import CaseRestored
from support import logs
from support.cli import fails, ok, text
from support.shared import write_json
from support.simulator import Intruder, stored_bytes
from support.suites import answers, yes_suite

SOURCE = "support inbox 2026"
PRIVATE = {"question": "Ann Lee of 4 Elm Row wants her refund", "want": "Refund Ann Lee in full"}
OTHERS = [
    {"question": "How do I reset my router?", "want": "Hold the button"},
    {"question": "When does the shop open on Sundays?", "want": "At ten"},
]
ROWS = [row | {"source": SOURCE} for row in (PRIVATE, *OTHERS)]
CHECK = {"name": "correct", "kind": "equals", "expected": "{{ want }}"}
ERASE = ("erase", "first", "--case", "1", "--reason", "Request 41")
_numbers = count(1)


def suite(rows=ROWS, name="desk", **members):
    return yes_suite(rows, name=name, **{"check": [CHECK], **members})


def run(ledger, rows=ROWS, name="desk", label=None):
    """Every answer is wrong, so failure details quote each case. No two runs answer alike."""
    number = next(_numbers)
    responses = answers(*(f"Answer {place} of try {number}" for place in range(len(rows))))
    return ledger.run(suite(rows, name), responses=responses, model="m", label=label).run_id


def is_stored(text="Ann Lee"):
    return text.encode() in stored_bytes(".evalledger")


def listed(texts):
    return [(each["run_id"], each["kind"], each["cases"]) for each in texts]


@pytest.fixture
def erased(ledger):
    run(ledger, label="first")
    ok(*ERASE, "--yes")
    assert not is_stored()


VERSIONS = {
    "the same": ROWS,
    "another row edited": [*ROWS[:2], ROWS[2] | {"want": "At nine"}],
    "renumbered": ROWS[::-1],
    "another field edited": [ROWS[1], ROWS[0] | {"want": "Decline", "source": "mail"}],
    "a column added": [row | {"team": "north"} for row in ROWS],
    "other spacing": [ROWS[0] | {"question": PRIVATE["question"].replace(" of ", "\r\nof ")}],
    "twice": [*ROWS, ROWS[0]],
}


@pytest.mark.parametrize("name", ["desk", "renamed"])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_copy_goes_and_does_not_come_back(ledger, version, name):
    rows = VERSIONS[version]
    run(ledger, label="first")
    other = run(ledger, rows, name)
    copies = [str(number) for number, row in enumerate(rows, 1) if "Ann" in row["question"]]

    result = ok(*ERASE, "--yes")

    assert not is_stored()
    assert listed(result["stays"]) == [(other, "outputs", copies)]
    assert ledger.replay(other).evidence["rederived"] == len(rows) - len(copies)
    for again in (rows, [*rows, {"question": "Is this new?", "want": "Yes"}]):
        with pytest.raises(InputError, match=rf"erased, in row {copies[0]} \(case {copies[0]}\)"):
            run(ledger, again, name)
    assert not is_stored()


@pytest.mark.parametrize("name", ["desk", "other"])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("source", [SOURCE, "exported from the support inbox in March of 2026"])
def test_a_shared_id_and_value_make_no_copy(ledger, name, size, source):
    ours = [{"question": f"{n}+2?", "want": "4", "source": source} for n in range(size)]
    theirs = [{"question": f"{n}*2?", "want": "4", "source": source} for n in range(size)]
    run(ledger, ours, label="first")
    other = run(ledger, theirs, name)

    assert ok(*ERASE, "--yes")["affected_runs"] == []

    assert ledger.replay(other).level == "rederived"
    run(ledger, [*theirs, theirs[0] | {"question": "9*9?"}], name)
    with pytest.raises(InputError, match=r"row 1 \(case 1\)"):
        run(ledger, [ours[0] | {"want": "2"}])


def test_rows_that_only_their_ids_tell_apart_are_not_copies(ledger):
    rows = [{"id": name, "want": "A photograph of a tabby cat"} for name in ("1", "2")]
    definition = {key: value for key, value in suite(rows).items() if key != "prompt"}
    ledger.run(definition, responses=answers("A dog", "A fox"), model="m", label="first")
    assert listed(ok(*ERASE, "--yes")["stays"]) == [(None, "similar cases", ["2"])]
    assert ledger.replay("first").evidence["rederived"] == 1


def test_the_confirmation_names_what_goes_and_what_stays(ledger):
    first, second = run(ledger, label="first"), run(ledger)
    reworded = {"question": "Ann Lee of 4 Elm Row wants a refund", "want": "Pay"}
    run(ledger, [reworded])

    goes, stays = text(*ERASE, input="n\n").stderr.split("so they stay")

    assert f"4 texts about 1 case of run {first}" in goes
    assert f"run {second}: failure details (1), case 1" in goes
    assert f"run {second}: outputs (1), case 1" in stays
    assert "similar cases (1), case 1" in stays


def test_another_run_loses_the_steps_and_outputs_that_quote_the_case(ledger):
    run(ledger, ROWS[:1], label="first")
    call = {"id": "a", "function": {"name": "clock", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": f"Ticket: {PRIVATE['question']}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Half past noon"},
    ]
    response = {"case": 1, "output": f"You said: {PRIVATE['question']}", "messages": messages}
    other = ledger.run(suite(ROWS[:1]), responses=[response], model="m").run_id

    assert listed(ok(*ERASE, "--yes")["stays"]) == [(other, "steps", ["1"])]

    assert (is_stored(), is_stored("Half past noon")) == (False, True)
    assert ledger.replay(other).matches


def test_outputs_only_keeps_the_case_and_other_runs(ledger):
    responses = answers("Her card ends in 4417, and is blocked", "No", "No")
    ledger.run(suite(), responses=responses, model="m", label="first")
    ledger.rescore("first", suite(check=[CHECK | {"kind": "contains"}]), record=True)
    other = run(ledger)

    result = ok(*ERASE, "--outputs-only", "--yes")

    assert (result["pieces"], is_stored("ends in 4417"), is_stored()) == (4, False, True)
    assert (other, "outputs", ["1"]) in listed(result["stays"])
    assert ledger.replay(other).level == ledger.replay(run(ledger)).level == "rederived"


def test_every_way_in_is_refused(ledger, tmp_path):
    second = run(ledger)
    run(ledger, label="first")
    ok(*ERASE, "--yes")
    size = ledger.checkpoint().size
    sample = logs.sample("s", 0, input=PRIVATE["question"])
    log = write_json(tmp_path / "log.json", logs.inspect_log([sample], logs.entry(accuracy=0)))

    fails(2, "CONTENT_ERASED", "import", log)
    fails(2, "CONTENT_ERASED", "pin", write_json(tmp_path / "cases.json", ROWS[::-1]))
    with pytest.raises(InputError, match="row 1"), ledger.record(suite(), model="m"):
        pass
    with pytest.raises(InputError, match="row 1"):
        ledger.rescore(second, suite(check=[CHECK | {"kind": "contains"}]), record=True)

    assert ledger.checkpoint().size == size
    assert ledger.replay(run(ledger, ROWS[1:])).level == "rederived"


def test_a_run_in_progress_stops_when_its_case_is_erased(ledger):
    run(ledger, label="first")
    recorder = ledger.record(suite(), model="m")

    def answer_after_the_erasure():
        with recorder:
            ok(*ERASE, "--yes")
            recorder.add("1", output="Wrong")

    with pytest.raises(UnavailableError, match="erased while it ran"):
        answer_after_the_erasure()
    assert ledger.show(recorder.run_id).status == "abandoned"
    fails(2, "CONTENT_ERASED", "resume", recorder.run_id)
    assert not is_stored()


@pytest.mark.parametrize("version", ["the same", "renumbered"])
def test_a_readmitted_case_rederives_and_can_be_erased_again(ledger, erased, version):
    rows = VERSIONS[version]
    with pytest.raises(InputError) as refusal:
        run(ledger, rows)
    ok(*shlex.split(refusal.value.hint.split("`")[1])[1:])
    fails(2, "NOT_ERASED", "readmit", "first", "--case", "1", "--reason", "Twice")

    run(ledger, rows, label="back")

    ok("export", "back", "--with-content", "--out", "back.zip")
    assert ledger.replay("back").level == "rederived"
    assert ok("verify", "back.zip")["runs"][-1]["level"] == "rederived"
    ok("export", "back", "--out", "plain.zip")
    assert b"Ann Lee" not in stored_bytes("plain.zip")
    assert ok("verify", "plain.zip")["runs"][-1]["level"] == "recomputed"
    assert ledger.replay("first").unchecked == {"output erased": 1}

    ledger.erase("back", "Request 42", cases=[str(rows.index(ROWS[0]) + 1)])
    assert not is_stored()
    ok("verify")
    for again in (rows, ROWS):
        with pytest.raises(InputError, match="erased"):
            run(ledger, again)


def test_erasing_again_takes_a_readmission_back(ledger, erased):
    ledger.readmit("first", "A mistake")
    assert ok(*ERASE, "--yes")["pieces"] == 0
    with pytest.raises(InputError, match="erased"):
        run(ledger, ROWS[::-1])


def test_no_bundle_holds_a_trace(ledger, erased):
    exported = ok("export", "--all", "--with-content", "--out", "all.zip")
    assert exported["withholds"]["traces of erased cases"] == 1
    with ZipFile("all.zip") as bundle:
        assert [name for name in bundle.namelist() if name.startswith("content/traces")] == []
    assert ok("verify", "all.zip")["complete"]


def test_a_removed_trace_is_tampering(ledger, erased):
    Intruder().sql("DELETE FROM contents WHERE CAST(substr(salted, 17) AS TEXT) LIKE '%\"marks\"%'")
    fails(3, "CONTENT_MISSING", "pin", write_json(Path("cases.json"), ROWS[::-1]))


@pytest.mark.parametrize(("case", "code"), [("1", "WRONG_DIGEST"), ("2", "BAD_CONTENT")])
def test_a_signed_restoration_of_other_text_is_caught(ledger, erased, case, code):
    with ledger._app.commit() as commit:
        (pin,) = (each.pin for each in ledger.pins() if each.kind == "dataset")
        body = b'{"id":"%b","question":"Easier","want":"No"}' % case.encode()
        commit.add([Draft(pin.stream, CaseRestored(case=case), body)])
    fails(3, code, "replay", "first")


@pytest.mark.parametrize("version", ["the same", "another row edited", "renumbered"])
def test_an_erasure_of_format_1_is_known_without_a_trace(ledger, monkeypatch, version):
    run(ledger, label="first")
    monkeypatch.setattr("evalledger.admin.copies.Copies.traces", lambda self: iter(()))
    ok(*ERASE, "--yes")
    assert streams.TRACES not in {event.stream for event in ledger.log()}

    run(ledger, ROWS[1:])
    with pytest.raises(InputError, match="erased") as refusal:
        run(ledger, VERSIONS[version])
    ok(*shlex.split(refusal.value.hint.split("`")[1])[1:])
    assert ledger.replay(run(ledger, VERSIONS[version])).level == "rederived"
