"""Eight processes start on an empty place and write at once, while two more verify."""

import multiprocessing
from collections import Counter
from pathlib import Path

from evalledger import Ledger
from support.campaigns import Journal, append, appended, fork, size
from support.cli import ask, ok
from support.migration import run_arguments

WRITERS, READERS = 8, 2
ROUNDS = size(quick=1, full=25)
APPENDS = size(quick=5, full=20)


def test_racing_writers_leave_one_log(database, tmp_path, tally):
    arguments, start = run_arguments(tmp_path), multiprocessing.Barrier(WRITERS + READERS)
    inits, runs, calls, readings = map(Journal, ("inits", "runs", "calls", "readings"))

    def write(writer):
        start.wait()
        inits.add((ask("init").error or {}).get("code"))
        with Ledger() as ledger:
            for turn in range(ROUNDS):
                runs.add(ok(*arguments)["run_id"])
                for number in range(APPENDS):
                    append(ledger, name := f"{writer}/{turn}/{number}")
                    calls.add(name)

    def read():
        start.wait()
        exists = False
        while not (exists and Path("done").exists()):
            answer = ask("verify")
            exists = exists or answer.status != 2
            if exists:
                assert answer.status == 0, answer.error
                readings.add(answer.data["events"])

    readers = [fork(read) for _ in range(READERS)]
    writers = [fork(write, number) for number in range(WRITERS)]
    for process in writers:
        process.join()
    Path("done").touch()
    for process in readers:
        process.join(60)

    assert [process.exitcode for process in writers + readers] == [0] * (WRITERS + READERS)
    assert Counter(inits.read()) == {None: 1, "LEDGER_EXISTS": WRITERS - 1}
    assert sorted(run["run_id"] for run in ok("runs")["runs"]) == sorted(runs.read())
    assert appended() == Counter(calls.read())
    verified = ok("verify", "--require", "rederived")
    tally.update(events=verified["events"], runs=len(runs.read()), appends=len(calls.read()))
    tally.update(verifications=len(readings.read()), sizes_verified=len(set(readings.read())))
