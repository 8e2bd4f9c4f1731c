"""Importing and rescoring a log that Inspect wrote, beside Inspect itself."""

from itertools import count
from pathlib import Path

from benchmarks.measure import (
    PEER_SCRIPTS,
    Bench,
    cli,
    comparisons,
    duration,
    faster,
    in_turns,
    process,
    row,
    timed,
)
from evalledger import Ledger

_INCLUDES = """\
name = "sums"

[[check]]
name = "includes"
kind = "contains"
expected = "{{ target }}"
ignore_case = true
"""
_NAMES = (f"ledger-{number}" for number in count())


def _compare(bench: Bench, samples: int, rescore_target: float) -> None:
    inspect_log = (bench.peers / "python", PEER_SCRIPTS / "inspect_log.py")
    process(*inspect_log, "write", folder := f"logs-{next(_NAMES)}", samples)
    (log,) = Path(folder).glob("*.eval")

    def import_by_command() -> float:
        cli("init", "--ledger", name := next(_NAMES))
        return cli("import", log, "--ledger", name).seconds

    def import_by_call() -> float:
        with Ledger.create(next(_NAMES)) as ledger:
            return timed(lambda: ledger.import_files(log))

    size = f"{samples:,} samples"
    times = in_turns(
        import_by_command, lambda: process(*inspect_log, "read", log).seconds, rounds=5
    )
    faster(f"`import` of {size}, against reading them; whole process", *times, 2)
    ours, theirs = in_turns(
        import_by_call, lambda: float(process(*inspect_log, "read", log).output)
    )
    row(
        "The same through each API",
        duration(ours),
        duration(theirs),
        f"{theirs / ours:.3g}x the speed",
        "",
    )

    with Ledger.create(name := next(_NAMES)) as ledger:
        ledger.import_files(log)
    rescore = ("rescore", "latest", "--suite", "includes.toml", "--record", "--ledger", name)
    score = (bench.peers / "inspect", "score", log, "--scorer", "includes", "--action", "overwrite")
    times = in_turns(
        lambda: cli(*rescore).seconds,
        lambda: (
            process(*score, "--output-file", f"{next(_NAMES)}.eval", "--display", "none").seconds
        ),
    )
    work = f"`rescore --record` of {size}, against `inspect score`; whole process"
    faster(work, *times, rescore_target)


def measure(bench: Bench) -> None:
    comparisons("Inspect's logs", "Inspect")
    Path("includes.toml").write_text(_INCLUDES, encoding="utf-8")
    _compare(bench, bench.scaled(2000), rescore_target=20)
    _compare(bench, bench.scaled(100), rescore_target=2)
