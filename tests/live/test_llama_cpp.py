"""One run against a real server. Set LLAMA_SERVER to its program and LLAMA_MODEL to a GGUF file."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from support.cli import ask, ok
from support.loopback import free_port
from support.suites import edit

SERVER, MODEL = os.environ.get("LLAMA_SERVER"), os.environ.get("LLAMA_MODEL")
KEY = "made-up-for-this-test"


@contextmanager
def llama_cpp():
    port = free_port()
    flags = ["--model", MODEL, "--host", "127.0.0.1", "--port", str(port), "--api-key", KEY]
    with subprocess.Popen([SERVER, *flags, "--threads", "1", "--ctx-size", "2048"]) as server:
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success:
                        break
                time.sleep(0.2)
            assert server.poll() is None
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.mark.skipif(not (SERVER and MODEL), reason="opt in with LLAMA_SERVER and LLAMA_MODEL")
def test_a_real_run_replays_after_the_server_has_stopped(ledger, monkeypatch):
    monkeypatch.setenv("LLAMA_KEY", KEY)
    ok("new", "reviews")
    edit(Path("reviews/suite.toml"), "max_tokens = 256", "max_tokens = 48")
    with llama_cpp() as url:
        flags = ["reviews", "--endpoint", url, "--model", Path(MODEL).name, "--concurrency", 2]
        locked_out = ok("run", *flags, "--diagnostic", "--limit", 1)
        run = ask("run", *flags, "--api-key-env", "LLAMA_KEY").data
    assert locked_out["counts"]["errors"] == {"AUTH_ERROR": 1}
    assert run["counts"]["answered"] > 0
    assert set(run["counts"]["errors"]) <= {"OUTPUT_TRUNCATED"}
    assert run["counts"]["usage"]["completion_tokens"] > 0
    assert run["qualification_id"] == run["declared_id"]
    replayed = ok("replay", "latest")
    assert (replayed["evidence"]["rederived"], replayed["metrics"]) == (6, run["metrics"])
    print(run["verdict"], run["metrics"], run["counts"])
