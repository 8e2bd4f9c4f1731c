"""Every other feature, as a command and as a call, on a small run and on a large one."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks.inputs import write_agent_evaluation, write_evaluation, write_other_formats
from benchmarks.measure import Bench, cli, duration, heading, row, timed
from evalledger import Ledger, check_bundle, verify_bundle
from support.witness import Witness

_SUITE, _RESPONSES = "files/suite.toml", "files/responses.jsonl"
_WHY = "Measuring"


def _record_by_hand(ledger: Ledger) -> None:
    with ledger.record(_SUITE, model="harness") as run, Path(_RESPONSES).open() as lines:
        for response in map(json.loads, lines):
            run.add(response["case"], output=response["output"])


def _record_a_history(ledger: Ledger) -> None:
    """Three earlier commits, two attempts at the last, and terms that compare it with the first."""
    for commit in ("1", "2", "3", "last", "last"):
        options = {"model": "nightly", "subject": {"commit": commit}, "label": f"commit-{commit}"}
        metric = next(iter(ledger.run(_SUITE, responses=_RESPONSES, **options).metrics))
    Path("release.toml").write_text(
        f'require_level = "rederived"\nmax_age_days = 30\n[[suite]]\npath = "{_SUITE}"\n'
        f'baseline = {{ run = "commit-1", metric = "{metric}", margin = 0.2 }}\n'
    )


def _features(ledger: Ledger, witness: Witness) -> Iterator[tuple[str, Callable[[], object]]]:
    """In an order in which each finds what it needs. One with no command is named in brackets."""
    yield "pin files/cases.csv", lambda: ledger.pin("files/cases.csv")
    for name in ("cases.csv.gz", "cases.parquet", "cases.xlsx"):
        yield (
            f"pin files/{name} --name {name}",
            lambda name=name: ledger.pin(f"files/{name}", name=name),
        )
    yield (
        f"run {_SUITE} --responses {_RESPONSES} --model m --label first",
        lambda: ledger.run(_SUITE, responses=_RESPONSES, model="m", label="first"),
    )
    yield "pins", ledger.pins
    yield "runs", ledger.runs
    yield "show first", lambda: ledger.show("first")
    yield "show first --cases", lambda: ledger.show("first", cases=True)
    yield "log first", lambda: list(ledger.log("first"))
    yield "identity first", lambda: ledger.identity("first")
    yield "replay first", lambda: ledger.replay("first")
    yield f"check {_SUITE} --model m", lambda: ledger.check(_SUITE, model="m")
    yield (
        "review first --case ticket-1 --item 0 --label SUPPORTED",
        lambda: ledger.review("first", [{"case": "ticket-1", "item": 0, "label": "SUPPORTED"}]),
    )
    for kind in ("html", "md", "xml", "csv"):
        yield f"report first --out r.{kind}", lambda kind=kind: ledger.report(f"r.{kind}", "first")
    yield (
        "export first --with-content --out b.zip",
        lambda: ledger.export("b.zip", ["first"], with_content=True),
    )
    yield "verify b.zip", lambda: verify_bundle("b.zip")
    yield (
        f"check {_SUITE} --model m --bundle b.zip",
        lambda: check_bundle("b.zip", _SUITE, model="m"),
    )
    yield (
        "rescore first --suite files/lenient.toml --record",
        lambda: ledger.rescore("first", "files/lenient.toml", record=True),
    )
    yield "diff first latest", lambda: ledger.diff("first", "latest")
    yield (
        f"run files/figures.toml --responses {_RESPONSES} --model m",
        lambda: ledger.run("files/figures.toml", responses=_RESPONSES, model="m"),
    )
    yield "compare first latest", lambda: ledger.compare("first", "latest")
    yield "runs --model m --since 1d", lambda: ledger.run_lines(model="m", since="1d")
    yield (
        "run agent --responses agent/responses.jsonl --model m --label agent",
        lambda: ledger.run("agent", responses="agent/responses.jsonl", model="m", label="agent"),
    )
    yield "replay agent", lambda: ledger.replay("agent")
    _record_a_history(ledger)
    yield (
        f"check {_SUITE} --model nightly --subject commit=last",
        lambda: ledger.check(_SUITE, model="nightly", subject={"commit": "last"}),
    )
    yield (
        "check --release release.toml --model nightly --subject commit=last",
        lambda: ledger.check(release="release.toml", model="nightly", subject={"commit": "last"}),
    )
    yield "verify", ledger.verify
    yield "checkpoint", ledger.checkpoint
    yield "prove 7 --out proof", lambda: ledger.prove(7)
    yield "sign-off first --signer qa", lambda: ledger.sign_off("first", signer="qa")
    yield (
        f"witness --url {witness.url} --witness-key witness.vkey",
        lambda: ledger.witness(witness.url, "witness.vkey"),
    )
    yield (
        "verify --witness-key witness.vkey",
        lambda: ledger.verify(witness_keys=["witness.vkey"]),
    )
    yield "key rotate", ledger.keys.rotate
    yield "backup --out backup", lambda: ledger.backup("backup")
    yield "rebuild", ledger.rebuild
    yield (
        f"erase first --case ticket-1 --reason {_WHY} --yes",
        lambda: ledger.erase("first", _WHY, cases=["ticket-1"]),
    )
    yield f"readmit first --reason {_WHY}", lambda: ledger.readmit("first", _WHY)
    yield f"void first --reason {_WHY}", lambda: ledger.void("first", _WHY)
    yield f"revoke checks.v1 --reason {_WHY}", lambda: ledger.revoke("checks.v1", _WHY)
    yield "copy --to copied", lambda: ledger.copy("copied")
    yield "(the recorder)", lambda: _record_by_hand(ledger)


def _times(cases: int, *, as_commands: bool) -> dict[str, str]:
    folder = Path(f"{cases}-{as_commands}").absolute()
    folder.mkdir()
    os.environ["EVALLEDGER_HOME"] = str(folder / "home")
    times = {}
    with chdir(folder), Ledger.create() as ledger, Witness() as witness:
        witness.add_key(ledger.keys.show().verifier_key)
        Path("witness.vkey").write_text(witness.key)
        write_evaluation(Path("files"), cases)
        write_agent_evaluation(Path("agent"), cases)
        write_other_formats(Path("files/cases.csv"))
        for command, call in _features(ledger, witness):
            name = command.replace(witness.url, "URL")
            if not as_commands:
                times[name] = duration(timed(call))
            elif not command.startswith("("):
                times[name] = duration(cli(*command.split()).seconds)
    return times


def measure(bench: Bench) -> None:
    small, large = bench.scaled(100), bench.scaled(20_000)
    _times(small - 1, as_commands=False)  # Imports are a cost of the process, not of each call.
    columns = {
        f"{cases:,} cases, {'CLI' if as_commands else 'API'}": _times(
            cases, as_commands=as_commands
        )
        for cases in (small, large)
        for as_commands in (False, True)
    }
    heading("Every feature", "Command", *columns)
    for command in next(iter(columns.values())):
        name = command if command.startswith("(") else f"`{command.replace('files/', '')}`"
        row(name, *(times.get(command, "") for times in columns.values()))
