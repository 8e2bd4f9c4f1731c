"""Scripts that run the real tools on generated answers, offline, in a process of their own."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from support.shared import missing

_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def run_tool(package, folder, *arguments):
    """Run `with_<package>.py` in `folder`, which also takes the tool's caches."""
    if find_spec(package) is None:
        missing(package)
    home = {name: str(folder / ".cache") for name in ("HF_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")}
    environment = {k: v for k, v in os.environ.items() if not k.startswith("EVALLEDGER_")}
    script = Path(__file__).with_name(f"with_{package}.py")
    done = subprocess.run(
        [sys.executable, script, *map(str, arguments)],
        cwd=folder,
        env=environment | home | _OFFLINE,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return folder
