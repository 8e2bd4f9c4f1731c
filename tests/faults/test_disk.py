"""A disk that fails or fills up under a ledger."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from support.campaigns import size
from support.cli import command_line, ok
from support.migration import run_arguments
from support.shared import ROOT, missing

# These are the calls that SQLite makes. `+` fails that call and all after it.
FAULTS = size(
    quick=[("pwrite64", "ENOSPC", "+", [20]), ("fsync,fdatasync", "EIO", "", [3])],
    full=[
        (call, error, onward, None)
        for call in ("pwrite64", "fsync,fdatasync", "ftruncate", "unlink")
        for error, onward in (("EIO", ""), ("ENOSPC", "+"))
    ],
)


@pytest.mark.parametrize(("call", "error", "onward", "turns"), FAULTS)
def test_an_error_at_each_write_and_sync(tmp_path, tally, call, error, onward, turns):
    strace = shutil.which("strace") or missing("strace")
    ok("init")
    ok(*(arguments := run_arguments(tmp_path)))
    ok("checkpoint", "--out", "before")
    for name in (".evalledger", "home"):
        shutil.copytree(name, f"saved/{name}")

    for turn in turns or count(1):
        for name in (".evalledger", "home"):
            shutil.rmtree(name)
            shutil.copytree(f"saved/{name}", name)
        inject = f"inject={call}:error={error}:when={turn}{onward}"
        tracing = [
            strace,
            "-f",
            "--seccomp-bpf",
            "-o",
            "trace",
            "-e",
            f"trace={call}",
            "-e",
            inject,
        ]
        result = subprocess.run(
            [*tracing, *command_line(*arguments, "--json")], capture_output=True
        )
        if "(INJECTED)" not in Path("trace").read_text():
            assert tally and not turns
            break
        code = (json.loads(result.stdout)["error"] or {}).get("code")
        assert b"Traceback" not in result.stderr
        ok("verify", "--checkpoint", "before", "--require", "rederived")
        outcome = (result.returncode, code, len(ok("runs")["runs"]) == 2)
        assert outcome in [
            (0, None, True),
            (4, "STORAGE_UNAVAILABLE", False),
            (4, "COMMIT_IN_DOUBT", False),
            (4, "COMMIT_IN_DOUBT", True),
        ]
        ok(*arguments)
        tally[f"{code or 'succeeded'}, {'recorded' if outcome[2] else 'not recorded'}"] += 1


@pytest.mark.parametrize("kind", size(quick=["sqlite"], full=["sqlite", "postgres"]))
def test_a_full_disk(kind, tally):
    """On a small file system that only the campaign's own process can see."""
    if kind == "postgres" and os.geteuid():
        pytest.skip("only root can mount a disk that the server's own user can use")
    private = ["unshare", "--mount", *(["--map-root-user"] if kind == "sqlite" else [])]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        missing("a mount namespace")
    result = subprocess.run(
        [*private, sys.executable, "-m", "support.full_disk", kind],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    tally.update(json.loads(result.stdout))
