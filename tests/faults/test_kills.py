"""SIGKILL at random moments of run, import, erase, export, backup and single appends."""

import random
import signal
import time
from itertools import count
from pathlib import Path

import pytest

from evalledger import Ledger
from support.campaigns import Journal, append, appended, fork, size
from support.cli import ask, ok
from support.logs import write_quiz
from support.migration import answer, responses, run_arguments
from support.shared import write_json
from support.suites import long_run

KILLS = size(quick=1, full=50)


class Work:
    """`prepare` returns a command, and `is_done` says whether it took effect, or fails if half."""

    def __init__(self, database):
        self.database = database
        self.folder = Path.cwd()

    def after_next_write(self):
        assert list(self.folder.glob("evals/.evalledger-*")) == []


class Run(Work):
    def prepare(self, number):
        self.before = len(ok("runs")["runs"])
        return run_arguments(self.folder)

    def is_done(self):
        added = ok("runs")["runs"][self.before :]
        assert [run["status"] for run in added] in ([], ["concluded"])
        return bool(added) and ok("replay", "latest")["matches"]


class LongRun(Run):
    """Long enough for a worker process, and with steps."""

    def prepare(self, number):
        super().prepare(number)
        return long_run()


class Import(Run):
    def prepare(self, number):
        super().prepare(number)
        # The same bytes would be recognised, and not recorded again.
        Path("new.json").write_bytes(write_quiz().read_bytes() + b" " * number)
        return "import", "new.json"


class Erase(Work):
    def prepare(self, number):
        self.text = f"Replace `fetchAll` with `fetchPage`, customer {number}."
        ask("readmit", "latest", "--reason", "Another round")  # Refused if nothing was erased.
        ok(*run_arguments(self.folder, responses(node=answer(self.text))))
        assert self.text.encode() in self.database.stored_bytes()
        return "erase", "latest", "--case", "act/node", "--reason", "Asked", "--yes"

    def is_done(self):
        with Ledger() as ledger, ledger._app.snapshot() as snapshot:
            entries = snapshot.read(snapshot.streams("run/")[-1])
            self.is_erased = all(self.text.encode() not in (each.body or b"") for each in entries)
        return self.is_erased

    def after_next_write(self):
        super().after_next_write()
        assert (self.text.encode() not in self.database.stored_bytes()) == self.is_erased


class Export(Work):
    command = ("export", "--all", "--with-content", "--out", "out/file")
    check = ("verify", "out/file")

    def prepare(self, number):
        Path("out").mkdir(exist_ok=True)
        Path("out/file").unlink(missing_ok=True)
        return self.command

    def is_done(self):
        return Path("out/file").exists() and bool(ok(*self.check))

    def after_next_write(self):
        ok("checkpoint", "--out", "out/file")
        assert list(Path("out").iterdir()) == [Path("out/file")]


class Backup(Export):
    command = ("backup", "--out", "out/file")
    check = ("verify", "--ledger", "out/file")


@pytest.mark.parametrize(
    "kind", [Run, LongRun, Import, Erase, Export, Backup], ids=lambda k: k.__name__
)
def test_a_killed_command_is_done_or_not_done(database, tmp_path, kind, tally):
    ok("init")
    ok(*run_arguments(tmp_path))
    work, chance, effect_at = kind(database), random.Random(kind.__name__), None
    for number in count(1):
        command = work.prepare(number)
        ok("checkpoint", "--out", "before")
        started, process = time.monotonic(), fork(ok, *command)
        # The first attempt is left to finish. Then every other kill is aimed near the commit.
        is_aimed = number % 2
        process.join(effect_at and effect_at * chance.uniform(0.9 if is_aimed else 0, 1.1))
        process.kill()
        process.join()
        effect_at = effect_at or time.monotonic() - started
        database.wait_until_idle()

        ok("verify", "--checkpoint", "before")
        is_done = work.is_done()
        if is_aimed or is_done:
            effect_at *= 0.9 if is_done else 1.15
        assert process.exitcode == -signal.SIGKILL or (process.exitcode == 0 and is_done)
        ok("pin", write_json(tmp_path / "next.json", [{"id": f"next-{number}"}]))
        work.after_next_write()
        if process.exitcode:
            tally["killed after its effect" if is_done else "killed before its effect"] += 1
        if tally.total() == KILLS:
            break


def test_every_acknowledged_append_survives_a_kill(database, tally):
    def write(turn):
        with Ledger() as ledger:
            for number in count():
                append(ledger, name := f"{turn}/{number}")
                acknowledged.add(name)

    ok("init")
    acknowledged, chance = Journal("acknowledged"), random.Random(0)
    for turn in range(KILLS):
        before, process = len(acknowledged.read()), fork(write, turn)
        while process.is_alive() and len(acknowledged.read()) == before:
            time.sleep(0.005)
        process.join(chance.uniform(0, 0.05))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        found = appended()
        assert set(found.values()) == {1}
        assert set(acknowledged.read()) <= found.keys()
    tally.update(kills=KILLS, acknowledged=len(acknowledged.read()), recorded=len(found))
