"""The full-disk campaign. It mounts a file system, so it is run in a mount namespace of its own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from support.campaigns import size
from support.cli import ask, ok
from support.migration import run_arguments
from support.postgres import Cluster

FREE_KIB = size(quick=[0, 160], full=range(0, 400, 16))


def campaign(disk, cluster):
    tally, arguments, acknowledged = Counter(), run_arguments(Path.cwd()), set()
    os.environ["EVALLEDGER_LEDGER"] = cluster.url() if cluster else str(disk / "evals")
    ok("init")
    for free in FREE_KIB:
        with (disk / "ballast").open("wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - free * 1024)
        while (answer := ask(*arguments)).status == 0:
            acknowledged.add(answer.data["run_id"])
        assert (answer.status, answer.error["code"]) == (4, "STORAGE_UNAVAILABLE"), answer.error
        tally["refused"] += 1
        ok("verify")  # While the disk is still full.
        (disk / "ballast").unlink()
        assert {run["run_id"] for run in ok("runs")["runs"]} == acknowledged
        acknowledged.add(ok(*arguments)["run_id"])
    ok("verify", "--require", "rederived")
    return {**tally, "acknowledged runs": len(acknowledged)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", folder], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        cluster = stack.enter_context(Cluster(folder)) if sys.argv[1] == "postgres" else None
        print(json.dumps(campaign(Path(folder), cluster)))
