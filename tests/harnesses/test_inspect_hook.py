"""The hook, under the real Inspect and its mock model."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from inspect_ai import Epochs, Task, eval, eval_retry
from inspect_ai.dataset import Sample
from inspect_ai.log import edit_score, read_eval_log, write_eval_log
from inspect_ai.scorer import (
    Score,
    ScoreEdit,
    accuracy,
    at_least,
    grouped,
    includes,
    match,
    mean,
    metric,
    scorer,
    stderr,
)
from inspect_ai.solver import solver

from evalledger import UnavailableError
from evalledger.integrations.inspect.hook.session import RecordingError
from evalledger.recording.writer import RunWriter
from support.cli import ok

MODEL = "mockllm/model"
# It answers with its own question, unless a test has something else happen there.
TASK_FILE = """
import os, signal
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import match
from inspect_ai.solver import solver

@solver
def answering():
    async def solve(state, generate):
        if os.environ.get("STOP") and state.sample_id == 3:
            signal.raise_signal(int(os.environ["STOP"]))
            await __import__("asyncio").sleep(60)
        is_wrong = os.environ.get("STOP") and state.sample_id == 2
        state.output = ModelOutput.from_content("m-0613", "no" if is_wrong else state.input)
        return state
    return solve

@task
def echo():
    samples = [Sample(input=word, target=word) for word in ("a", "b", "c", "d")]
    return Task(dataset=samples, solver=answering(), scorer=match())
"""
FAULTS = {}
ASKED = []


@solver
def answering():
    async def solve(state, generate):
        ASKED.append(state.sample_id)
        fault = (FAULTS.get(state.sample_id) or [None]).pop(0)
        if isinstance(fault, BaseException):
            raise fault
        state = await generate(state)
        await asyncio.sleep(0)
        state.output.choices[0].message.content = state.output.completion = fault or state.input
        return state

    return solve


def echo(name="echo", words="abcd", **options):
    samples = [Sample(input=w, target=w, metadata={"is_a": w == "a"}) for w in words]
    return Task(name=name, dataset=samples, solver=answering(), **{"scorer": match()} | options)


def write_policy(name="match/accuracy", least=1):
    Path("policy.toml").write_text(f'[[threshold]]\nmetric = "{name}"\nmin = {least}')


@pytest.fixture(autouse=True)
def switched_on(ledger, monkeypatch, tmp_path):
    FAULTS.clear()
    ASKED.clear()
    write_policy()
    monkeypatch.setenv("EVALLEDGER_RECORD", "1")
    monkeypatch.setenv("EVALLEDGER_POLICY", "policy.toml")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("INSPECT_DISPLAY", "none")


def run(tasks, **options):
    return eval(tasks, model=MODEL, **options)


def codes(summary):
    return [each.code for each in summary.limitations]


def gate(status, *options):
    return ok("check", "echo", "--model", MODEL, *options, status=status)["status"]


def test_a_task_is_a_run_that_rederives_and_that_its_log_does_not_repeat(ledger, monkeypatch):
    monkeypatch.setenv("EVALLEDGER_SUBJECT", "commit=abc")
    run(echo())
    replayed = ledger.replay("latest")
    assert (replayed.verdict, replayed.level, replayed.matches) == ("QUALIFIED", "rederived", True)
    assert replayed.metrics["match/accuracy"].reported == 1
    assert gate(0) == "QUALIFIED"
    monkeypatch.delenv("EVALLEDGER_SUBJECT")
    assert gate(1) == "IDENTITY_MISMATCH"
    for policy in (None, "policy.toml"):
        imported = ledger.import_files("logs", policy=policy)
        assert (imported.added, imported.runs[0].run_id) == ([], replayed.run_id)
    assert ledger.verify().problems == []


def test_the_run_is_on_the_record_before_its_first_sample(ledger):
    seen = []

    @solver
    def looking():
        async def solve(state, generate):
            seen.append(ledger.show("latest"))
            return state

        return solve

    run(echo(setup=looking()), max_samples=1)
    assert (seen[0].status, seen[0].counts.planned, seen[0].counts.judged) == ("unfinished", 4, 0)
    assert seen[0].identity["policy"] == ledger.show("latest").identity["policy"]


def test_other_questions_under_the_same_ids_are_another_dataset(ledger):
    run([echo(), echo(words="abce")])
    assert len({each.identity["dataset"]["digest"] for each in ledger.runs()}) == 2


@metric
def own():
    return lambda scores: 7


@scorer(metrics={"first": [mean(), stderr(), grouped(mean(), "is_a")], "second": [mean()]})
def keyed():
    async def score(state, target):
        return Score(value={"first": state.input == "a", "second": 0.5})

    return score


@pytest.mark.parametrize(
    ("options", "gated"),
    [
        ({}, "match/accuracy"),
        ({"scorer": [match(), match(numeric=True), includes()], "epochs": 2}, "match1/accuracy"),
        ({"epochs": Epochs(2, ["max", "pass_at_2"])}, "match/accuracy@max"),
        ({"epochs": Epochs(2, [])}, "match/accuracy"),
        (
            {"metrics": [accuracy(), own(), grouped(mean(), "is_a"), stderr(cluster="is_a")]},
            "match/True",
        ),
        ({"scorer": keyed()}, "first/mean"),
    ],
)
def test_it_declares_what_an_import_of_the_same_task_does(ledger, monkeypatch, options, gated):
    write_policy(gated, 0.1)
    FAULTS[2] = ["wrong"]
    run(echo(**options), log_dir="hooked")
    hooked = ledger.show("latest")
    monkeypatch.setenv("EVALLEDGER_RECORD", "0")
    FAULTS[2] = ["wrong"]
    run(echo(**options))
    assert len(ledger.runs()) == 1
    (imported,) = ledger.import_files("logs", policy="policy.toml").runs
    assert (hooked.verdict, hooked.run_id == imported.run_id) == ("QUALIFIED", False)
    assert (hooked.identity, hooked.metrics) == (imported.identity, imported.metrics)
    assert ledger.import_files("hooked").added == []


def test_several_tasks_at_once_are_a_run_each(ledger):
    run([echo(f"task{n}", "abcd"[:n], epochs=2) for n in (1, 2, 3)], max_tasks=3)
    found = {each.suite: (each.verdict, each.counts.judged) for each in ledger.runs()}
    assert found == {f"task{n}": ("QUALIFIED", 2 * n) for n in (1, 2, 3)}


@pytest.mark.parametrize("subset", [{"limit": 2}, {"sample_id": [2, 4]}])
def test_a_part_of_the_dataset_grants_nothing_and_its_misses_stand(ledger, subset):
    FAULTS[2] = ["wrong"]
    run(echo(), **subset)
    part = ledger.replay("latest")
    assert (part.verdict, codes(part), part.matches) == (None, ["SAMPLES_LEFT_OUT"], True)
    run(echo())
    assert (ledger.show("latest").verdict, gate(1)) == ("QUALIFIED", "NOT_QUALIFIED")


def test_an_error_counts_against_the_policy_and_a_retried_sample_shows_its_attempts(ledger):
    FAULTS.update({1: [OSError()], 2: [OSError(), OSError()]})
    run(echo(), fail_on_error=False, retry_on_error=1)
    summary = ledger.show("latest")
    assert (summary.verdict, summary.counts.errors) == ("NOT_QUALIFIED", {"PROVIDER_ERROR": 1})
    errors = [each.data.get("error") for each in ledger.log("latest")]
    assert errors.count("SAMPLE_ERROR") == 2


@pytest.mark.parametrize(
    ("was_hooked", "remarks"), [("1", []), ("0", ["POLICY_CHOSEN_AFTER_RESULTS"])]
)
def test_a_retry_takes_over_the_samples_of_its_first_try(ledger, monkeypatch, was_hooked, remarks):
    fault = 'if state.sample_id == 3 and os.environ.get("DOWN"): raise OSError\n        is_wrong ='
    Path("echo.py").write_text(TASK_FILE.replace("is_wrong =", fault))
    with monkeypatch.context() as first_try:
        first_try.setenv("DOWN", "1")
        first_try.setenv("EVALLEDGER_RECORD", was_hooked)
        (log,) = run("echo.py", max_samples=1)
    assert [each.status for each in ledger.runs()] == ["abandoned"] * int(was_hooked)
    eval_retry(log.location)
    summary = ledger.replay("latest")
    assert (summary.counts.answered, codes(summary), summary.level) == (4, remarks, "rederived")
    assert gate(0).startswith("QUALIFIED")
    assert not next(ledger.log("latest")).data.get("as_it_happened")


def test_a_log_that_holds_more_than_the_run_is_imported(ledger):
    (log,) = run(echo())
    write_policy(least=0.5)
    assert len(ledger.import_files("logs", policy="policy.toml").added) == 1
    log = read_eval_log(log.location)
    edit_score(log, 1, "match", ScoreEdit(value="I"))
    write_eval_log(log)
    assert codes(ledger.import_files("logs").runs[0]) == ["SCORES_EDITED"]


def test_a_figure_that_inspect_reaches_in_its_own_way_accuses_nobody(ledger):
    @scorer(metrics=[mean()])
    def half():
        async def score(state, target):
            return Score(value=0.5)

        return score

    write_policy("half/mean", 0)
    run(echo(scorer=half(), epochs=Epochs(2, at_least(1, value=0.5))))
    summary = ledger.show("latest")
    assert (summary.verdict, codes(summary)) == ("INSUFFICIENT_EVIDENCE", ["AGGREGATION_UNKNOWN"])


@pytest.mark.parametrize(
    ("variable", "value", "status", "cause"),
    [
        ("EVALLEDGER_LEDGER", "elsewhere", 2, "NO_LEDGER"),
        ("EVALLEDGER_POLICY", "absent.toml", 2, "absent.toml"),
        ("EVALLEDGER_POLICY", "policy.toml", 2, "Did you mean 'match/accuracy'?"),
    ],
)
def test_nothing_is_asked_off_the_record(ledger, monkeypatch, variable, value, status, cause):
    write_policy("match/acuracy")
    monkeypatch.setenv(variable, value)
    with pytest.raises(RecordingError) as stop:
        run(echo())
    assert (stop.value.exit_code, ASKED, ledger.runs()) == (status, [], [])
    assert cause in str(stop.value)


@pytest.mark.parametrize(("words", "room"), [("abcdefghijkl", 1), ("abcd", 3)])
def test_a_failed_write_stops_the_task_and_the_process(ledger, monkeypatch, words, room):
    append = RunWriter.append

    def until_full(self, commit, drafts):
        if len(self.fold.judged) >= room:
            raise UnavailableError("DISK_FULL", "the disk is full")
        append(self, commit, drafts)

    monkeypatch.setattr(RunWriter, "append", until_full)
    with pytest.raises(RecordingError) as stop:
        run(echo(words=words), max_samples=1, fail_on_error=False)
    assert (stop.value.exit_code, len(ASKED) < 12) == (4, True)
    assert "could not record: the disk is full" in str(stop.value)
    assert ledger.show("latest").status == "abandoned"


def command(*arguments, **environment):
    inspect = [Path(sys.executable).with_name("inspect"), "eval", "echo.py", "--model", MODEL]
    return subprocess.run(
        [*inspect, *arguments],
        env=os.environ | environment,
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        check=False,
    )


@pytest.mark.parametrize(
    ("stop", "left"), [(signal.SIGKILL, "unfinished"), (signal.SIGINT, "abandoned")]
)
def test_a_killed_task_leaves_an_attempt_that_stands(ledger, stop, left):
    Path("echo.py").write_text(TASK_FILE)
    command("--max-samples", "1", STOP=str(stop.value))
    summary = ledger.show("latest")
    assert (summary.status, summary.counts.answered) == (left, 2)
    assert ledger.import_files("logs").added == []
    run("echo.py")
    assert (ledger.show("latest").verdict, gate(1)) == ("QUALIFIED", "NOT_QUALIFIED")


def test_the_command_fails_when_it_cannot_record():
    Path("echo.py").write_text(TASK_FILE)
    write_policy("absent")
    done = command()
    assert (done.returncode, b"could not record: task echo" in done.stderr) == (2, True)


def test_switched_off_it_loads_nothing():
    script = (
        "import sys; from inspect_ai import eval; eval('echo.py', model='mockllm/model');"
        "print([name for name in sys.modules if name.startswith('evalledger')])"
    )
    Path("echo.py").write_text(TASK_FILE)
    environment = os.environ | {"EVALLEDGER_RECORD": ""}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "hook.entry" in loaded
    assert "domain" not in loaded
