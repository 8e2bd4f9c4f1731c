"""The plug-in, under the real pytest in a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from support.cli import fails, ok

KEY = "sk-proj-0123456789abcdefghijklmnop"
XDIST = ("-n", "2")
# A test passes unless its name is in the variable WRONG.
FOUR_TESTS = {
    "test_a.py": """
        import os, pytest
        def ask(name): assert name not in os.environ.get("WRONG", "")
        def test_one(): ask("one")
        @pytest.mark.quick
        def test_two(): ask("two")
        class TestMore:
            def test_three(self): ask("three")
    """,
    "test_b.py": """
        import os
        def test_four(): assert "four" not in os.environ.get("WRONG", "")
    """,
}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(dedent(text), encoding="utf-8")


@pytest.fixture(autouse=True)
def policy(ledger):
    write({"policy.toml": '[[threshold]]\nmetric = "passed"\nmin = 1', "pytest.ini": ""})


def session(*arguments, **environment):
    plugins = ("evalledger", "xdist", "rerunfailures")
    command = [sys.executable, "-m", "pytest", "-q", *(f"-p{name}" for name in plugins)]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | environment
    done = subprocess.run(
        [*command, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    return done.returncode, done.stdout + done.stderr


def record(*arguments, **environment):
    flags = ("--evalledger", "bot", "--evalledger-policy", "policy.toml")
    return session(*flags, *arguments, **environment)


def rate(run):
    return run.metrics["passed"].numerator, run.metrics["passed"].denominator


def codes(run):
    return [each.code for each in run.limitations]


def events(name):
    return [each for each in ok("log", "latest")["events"] if each["name"].startswith(name)]


def endings():
    errors = {e["data"]["case"]: e["data"].get("error") for e in events("ProviderCalled")}
    return {
        (case := each["data"]["case"]).partition("::")[2]: errors.get(case)
        or each["data"]["results"][0].get("reason")
        for each in events("ComparatorJudged")
    }


def gate(status, *options):
    return ok("check", "bot", *options, status=status)["status"]


def test_a_session_is_a_run_that_the_gate_knows_by_name(ledger):
    write(FOUR_TESTS | {"weights.bin": "1"})
    ships = ("subject", "commit=abc", "artifact", "weights=weights.bin", "model", "m1")
    pairs = list(zip(ships[::2], ships[1::2], strict=True))
    status, output = record(*(f"--evalledger-{k}={v}" for k, v in pairs), "--evalledger-tag=ci=7")
    run = ledger.show("latest")
    assert (status, run.verdict, rate(run), run.tags) == (0, "QUALIFIED", (4, 4), {"ci": "7"})
    assert f"run {run.run_id} of bot: QUALIFIED" in output
    assert gate(0, *(f"--{k}={v}" for k, v in pairs)) == "QUALIFIED"
    assert gate(1, "--model=m1") == "IDENTITY_MISMATCH"
    assert ledger.replay("latest").matches
    assert ledger.verify().problems == []


def test_switched_off_it_loads_nothing_and_the_fixture_still_works(ledger):
    text = """
        import sys
        def test_light(): assert not {"pydantic", "evalledger.domain"} & sys.modules.keys()
        def test_fixture(evalledger): evalledger.output("Lima"); evalledger.score("f1", 1)
    """
    write({"test_a.py": text})
    assert session()[0] == 0
    assert record("--collect-only")[0] == record("--setup-only")[0] == 0
    assert ledger.runs() == []


@pytest.mark.parametrize(
    ("arguments", "passes"),
    [
        (["-k", "one"], 1),
        (["-m", "quick", *XDIST], 1),
        (["--deselect", "test_b.py"], 3),
        (["test_a.py::test_one", "test_b.py"], 2),
    ],
)
def test_a_test_that_is_left_out_counts_against_the_rate(ledger, arguments, passes):
    write(FOUR_TESTS)
    status, _ = record(*arguments)
    run = ledger.show("latest")
    assert (status, run.verdict, rate(run)) == (1, "INSUFFICIENT_EVIDENCE", (passes, 4))
    assert record()[0] == 0
    assert gate(0) == "QUALIFIED"


def test_no_second_try_clears_a_failure(ledger):
    write(FOUR_TESTS)
    assert record("-x", WRONG="two")[0] == 1
    first = ledger.show("latest")
    assert (first.verdict, rate(first)) == ("NOT_QUALIFIED", (1, 4))
    for arguments, passes in [(["--lf"], 1), (["test_b.py"], 1), (XDIST, 4)]:
        record(*arguments)
        run = ledger.show("latest")
        assert (rate(run), run.declared_id) == ((passes, 4), first.declared_id)
        assert gate(1) == "NOT_QUALIFIED"


def test_renaming_a_test_makes_no_new_candidate(ledger):
    write(FOUR_TESTS)
    record(WRONG="four")
    write({"test_b.py": FOUR_TESTS["test_b.py"].replace("test_four", "test_last")})
    assert (record()[0], gate(1)) == (0, "NOT_QUALIFIED")


def test_deleting_a_failed_test_limits_the_next_pass(ledger):
    write(FOUR_TESTS)
    record(WRONG="four")
    Path("test_b.py").unlink()
    assert (record()[0], rate(ledger.show("latest"))) == (0, (3, 3))
    assert [each["code"] for each in ok("check", "bot")["limitations"]] == ["PASSED_AFTER_FAILURE"]


@pytest.mark.parametrize("arguments", [(), XDIST])
def test_each_way_for_a_test_to_end(ledger, arguments):
    text = """
        import httpx, os, pytest, unittest
        @pytest.fixture
        def absent(): raise KeyError("API_KEY")
        @pytest.fixture
        def asks(): assert "Lima" == "Cusco"
        @pytest.fixture
        def checks_afterwards():
            yield
            assert False
        def test_pass(): pass
        def test_fail(): assert False
        @pytest.mark.skip
        def test_skip(): pass
        def test_skip_late(evalledger): evalledger.output("Cusco"); pytest.skip()
        @pytest.mark.xfail
        def test_xfail(): assert False
        @pytest.mark.xfail
        def test_xpass(): pass
        def test_setup(absent): pass
        def test_asking_setup(asks): pass
        def test_teardown(checks_afterwards): pass
        def test_outage(): raise httpx.ConnectError("down")
        tries = []
        @pytest.mark.flaky(reruns=2)
        def test_rerun(): tries.append(1); assert len(tries) > 1
        def test_parts(subtests):
            for n in range(3):
                with subtests.test(n=n): assert n != 1
        class Old(unittest.TestCase):
            def test_old(self):
                with self.subTest(): self.fail()
    """
    write({"test_a.py": text})
    assert record(*arguments)[0] == 1
    assert endings() == {
        "test_pass": None,
        "test_xpass": None,
        **dict.fromkeys(["test_fail", "test_rerun", "test_parts", "Old::test_old"], "TEST_FAILED"),
        **dict.fromkeys(["test_skip", "test_skip_late"], "SKIPPED"),
        **dict.fromkeys(["test_setup", "test_asking_setup"], "SETUP_ERROR"),
        "test_xfail": "XFAILED",
        "test_teardown": "TEARDOWN_ERROR",
        "test_outage": "NETWORK_ERROR",
    }
    run = ledger.show("latest")
    assert rate(run) == (2, 13)
    assert run.counts.errors == {"NETWORK_ERROR": 1, "SETUP_ERROR": 1, "SKIPPED": 1}


@pytest.mark.parametrize(
    ("fault", "arguments"),
    [
        ("import absent", ["--continue-on-collection-errors"]),
        ("import absent", XDIST),
        ("import pytest; pytest.importorskip('absent')", []),
    ],
)
def test_a_file_that_is_not_collected_keeps_any_policy_from_passing(ledger, fault, arguments):
    lenient = '[[threshold]]\nmetric = "passed"\nmin = 0.1'
    write(FOUR_TESTS | {"test_a.py": fault, "policy.toml": lenient})
    assert record(*arguments)[0] == 1
    run = ledger.show("latest")
    assert (run.verdict, rate(run)) == ("INSUFFICIENT_EVIDENCE", (1, 2))
    write(FOUR_TESTS)
    assert (record()[0], rate(ledger.show("latest"))) == (0, (4, 4))


def test_nothing_is_recorded_when_pytest_gives_up_collecting(ledger):
    write(FOUR_TESTS | {"test_a.py": "import absent"})
    status, output = record()
    assert (status, ledger.runs()) == (2, [])
    assert "recorded nothing" in output


@pytest.mark.parametrize(
    ("stop", "status", "left"),
    [("SIGKILL", -signal.SIGKILL, "unfinished"), ("SIGINT", 2, "abandoned")],
)
def test_a_killed_session_leaves_an_attempt_that_stands(ledger, stop, status, left):
    hook = f"""
        import os, signal
        def pytest_runtest_call(item):
            if item.name == "test_three" and "WRONG" in os.environ:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                signal.raise_signal(signal.{stop})
    """
    write(FOUR_TESTS | {"conftest.py": hook})
    assert record(WRONG="two")[0] == status
    run = ledger.show("latest")
    assert (run.status, run.counts.judged, run.counts.planned) == (left, 2, 4)
    assert record()[0] == 0
    assert gate(1) == "NOT_QUALIFIED"


def test_passes_that_are_held_back_go_with_the_next_miss_or_at_the_end(ledger):
    hook = """
        import os, signal
        from evalledger.integrations.pytest import writing
        writing._ALLOWANCE = writing._SHARE = 0
        def pytest_runtest_call(item):
            if item.name == "test_four" and "WRONG" in os.environ:
                signal.raise_signal(signal.SIGKILL)
    """
    write(FOUR_TESTS | {"conftest.py": hook})
    record(WRONG="two")
    assert rate(ledger.show("latest")) == (1, 2)
    assert fails(2, "CANNOT_JUDGE", "resume", "latest")["hint"] == "Run pytest again."
    record()
    assert rate(ledger.show("latest")) == (4, 4)


def test_a_crashed_worker_fails_its_test(ledger):
    write({"test_a.py": "import os\ndef test_crash(): os._exit(1)\ndef test_pass(): pass"})
    assert record("-n", "1")[0] == 1
    assert endings() == {"test_crash": "CRASHED", "test_pass": None}


@pytest.mark.parametrize("arguments", [(), XDIST])
def test_the_fixture_adds_outputs_scores_and_steps(ledger, arguments):
    text = """
        import pytest
        from evalledger.recording.steps import current_steps
        @pytest.mark.parametrize("f1", [0.5, 1])
        def test_answer(evalledger, f1):
            evalledger.tool("search", {"q": "Peru"}, ["Lima"])
            current_steps().add_tool("rerank")
            evalledger.messages([{"role": "assistant", "content": "Lima"}])
            evalledger.output({"city": "Lima"})
            evalledger.score("f1", f1)
    """
    write({"test_a.py": text, "policy.toml": '[[threshold]]\nmetric = "f1.mean"\nmin = 0.8'})
    assert record(*arguments)[0] == 1
    run = ledger.show("latest")
    assert (run.verdict, run.metrics["f1.mean"].value) == ("NOT_QUALIFIED", 0.75)
    assert [len(events(n)) for n in ("ToolCalled", "ProviderCalled", "OutputRecorded")] == [4, 2, 2]
    assert b'{"city":"Lima"}' in stored(ledger)
    assert record("-k", "not 0.5", *arguments)[0] == 1
    assert "SCORES_MISSING" in codes(ledger.show("latest"))


def test_a_narrow_numpy_score_is_kept_without_a_warning_unless_it_is_infinite(ledger):
    text = """
        import numpy, pytest
        def test_similar(evalledger):
            evalledger.score("cosine", numpy.float32(0.5))
            with pytest.raises(Exception, match="not a finite number"):
                evalledger.score("loss", numpy.float32("inf"))
    """
    write({"test_a.py": text})
    assert record("-W", "error::RuntimeWarning")[0] == 0
    assert ledger.show("latest").metrics["cosine.mean"].value == 0.5


def test_check_points_to_the_recorded_suites_when_a_name_is_misspelt(ledger):
    error = fails(2, "UNKNOWN_SUITE", "check", "bto", "--model", "m1")
    assert "`evalledger runs`" in error["hint"]


def stored(ledger, *, content=True):
    with ledger._app.snapshot() as snapshot:
        return b"".join(e.state + (e.body or b"") * content for _, e in snapshot.indexed(None))


def test_private_text_stays_out_of_ids_and_failures(ledger):
    text = f"""
        import os, pytest
        @pytest.mark.parametrize("text", [
            "{KEY}", "ana@example.com", "ana@exämple.com", "/home/ana/x", "x" * 999, "plain"])
        @pytest.mark.parametrize("n", [1])
        def test_text(n, text): assert text == "plain"
        @pytest.mark.parametrize("password", ["hunter2hunter2"])
        def test_named(password): pass
        def test_shortened(): assert "{KEY}" == "other"
        def test_variable(): raise RuntimeError(os.environ["VENDOR_TOKEN"])
    """
    write({"test_a.py": text})
    record(VENDOR_TOKEN="0123456789vendorvendor")
    assert sorted(endings())[:3] == ["test_named[#1]", "test_shortened", "test_text[#1]"]
    assert ("test_text[1-plain]" in endings(), rate(ledger.show("latest"))) == (True, (2, 9))
    assert b"ana@" not in stored(ledger, content=False)
    for private in (b"sk-proj", b"klmnop", b"/home/ana", b"hunter2", b"vendorvendor"):
        assert private not in stored(ledger)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--evalledger-policy=policy.toml"], "needs --evalledger NAME"),
        (["--evalledger", "test_a.py"], "is a path"),
        (["--evalledger=bot", "--evalledger-policy=absent.toml"], "absent.toml"),
        (["--evalledger=bot", "--evalledger-policy=misspelt.toml"], "no metric 'pased'"),
        (["--evalledger=bot", "--evalledger-subject=commit"], "NAME=VALUE"),
    ],
)
def test_bad_options_stop_the_session_before_any_test(ledger, arguments, cause):
    write(FOUR_TESTS | {"misspelt.toml": '[[threshold]]\nmetric = "pased"\nmin = 1'})
    status, output = session(*arguments)
    assert (status, cause in output, ledger.runs()) == (4, True, [])


def test_no_test_runs_without_a_ledger():
    write({"test_a.py": "def test_a(): open('ran', 'w')"})
    status, output = record(EVALLEDGER_LEDGER="elsewhere")
    assert (status, "NO_LEDGER" in output, Path("ran").exists()) == (4, True, False)


@pytest.mark.parametrize("arguments", [(), XDIST])
def test_a_failed_write_stops_the_session_and_fails_it(ledger, arguments):
    hook = """
        from evalledger import UnavailableError
        from evalledger.recording.writer import RunWriter
        append = RunWriter.append
        def until_full(self, commit, drafts):
            if self.fold.judged:
                raise UnavailableError("DISK_FULL", "the disk is full")
            append(self, commit, drafts)
        RunWriter.append = until_full
    """
    write(FOUR_TESTS | {"conftest.py": hook})
    status, output = record(*arguments)
    assert (status, "could not record: the disk is full" in output) == (3, True)
    assert gate(1) == "INSUFFICIENT_EVIDENCE"
