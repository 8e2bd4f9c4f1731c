import logging
import os
import platform
import sqlite3
import tempfile
from contextlib import chdir
from pathlib import Path

import click

from benchmarks import (
    appending,
    applications,
    everyday,
    features,
    harnesses,
    inspect_logs,
    large_logs,
    live,
    scale,
    viewing,
)
from benchmarks.measure import Bench

GROUPS = {
    "everyday": everyday.measure,
    "append": appending.measure,
    "scale": scale.measure,
    "runs": scale.measure_many_runs,
    "inspect": inspect_logs.measure,
    "large-logs": large_logs.measure,
    "live": live.measure,
    "applications": applications.measure,
    "harnesses": harnesses.measure,
    "features": features.measure,
    "view": viewing.measure,
}


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--peers", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--released", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--size", default=1.0, help="A factor on every input, such as 0.1 for a quick look.")
def main(groups: tuple[str, ...], peers: Path, released: Path, size: float) -> None:
    """Run the named GROUPS, or all. PEERS and RELEASED are virtual environments."""
    for name in [name for name in os.environ if name.startswith("EVALLEDGER_")]:
        del os.environ[name]
    logging.getLogger("evalledger").setLevel(logging.ERROR)  # Warnings would break the tables.
    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    print(f"{os.cpu_count()} cores, {platform.machine()}, {versions}")
    bench = Bench(peers.absolute() / "bin", released.absolute() / "bin", size)
    for name in groups or GROUPS:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            os.environ["EVALLEDGER_HOME"] = str(Path(folder, "home"))
            GROUPS[name](bench)


main()
