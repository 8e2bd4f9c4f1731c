"""Timestamps from `openssl ts`, served on loopback."""

import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from support import migration
from support.cli import fails, ok
from support.shared import missing
from support.simulator import Intruder, forget_checkpoints, key_of

CONFIG = """
[tsa]
default_tsa = authority
[authority]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256, sha512
"""


def openssl(arguments):
    subprocess.run(["openssl", *arguments.split()], check=True, capture_output=True)


def certificate(name, more=""):
    openssl(
        f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
        f" -keyout {name}.key -out {name}.pem {more}"
    )


class Authority(BaseHTTPRequestHandler):
    """Answers honestly at `/`, and at `/stale` repeats its last answer."""

    def do_POST(self):
        Path("query").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/":
            openssl("ts -reply -config tsa.cnf -queryfile query -out reply")
        self.send_response(503 if self.path == "/down" else 200)
        self.end_headers()
        self.wfile.write(
            b"<html>" if self.path in ("/page", "/down") else Path("reply").read_bytes()
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def url(ledger, tmp_path):
    if not shutil.which("openssl"):
        missing("openssl")
    certificate("root")
    certificate("stranger")
    certificate(
        "tsa",
        "-CA root.pem -CAkey root.key -addext extendedKeyUsage=critical,timeStamping"
        " -addext basicConstraints=CA:FALSE",
    )
    Path("tsa.cnf").write_text(CONFIG)
    Path("serial").write_text("01\n")
    with HTTPServer(("127.0.0.1", 0), Authority) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_token_covers_the_runs_before_it(url, tmp_path):
    before = ok(*migration.run_arguments(tmp_path))["run_id"]
    stamp = ok("timestamp", "--url", url, "--tsa-roots", "root.pem")
    ok(*migration.run_arguments(tmp_path))
    ok("export", "latest", "--out", "part.zip")
    ok("export", "--all", "--out", "all.zip")

    assert (stamp["verified"], stamp["runs"]) == (True, [before])
    for evidence in ([], ["all.zip"], ["part.zip"]):
        assert ok("verify", *evidence, "--tsa-roots", "root.pem")["timestamps"] == [stamp]
        (unchecked,) = ok("verify", *evidence)["timestamps"]
        assert (unchecked["verified"], unchecked["time"]) == (False, None)
        fails(3, "NO_TRUSTED_TIMESTAMP", "verify", *evidence, "--tsa-roots", "stranger.pem")


def test_a_bad_answer_records_nothing(ledger, url):
    fails(4, "BAD_TIMESTAMP", "timestamp", "--url", url, "--tsa-roots", "stranger.pem")
    fails(4, "BAD_TIMESTAMP", "timestamp", "--url", url + "stale")
    fails(4, "BAD_TIMESTAMP", "timestamp", "--url", url + "page")
    fails(4, "AUTHORITY_UNAVAILABLE", "timestamp", "--url", url + "down")
    fails(2, "BAD_URL", "timestamp", "--url", "tsa")
    fails(2, "BAD_ROOTS", "timestamp", "--url", url, "--tsa-roots", "serial")
    assert ledger.checkpoint().size == 1
    fails(4, "NO_TRUSTED_TIMESTAMP", "verify", "--tsa-roots", "root.pem")


def test_a_token_does_not_vouch_for_rewritten_history(ledger, url, tmp_path):
    ok(*migration.run_arguments(tmp_path), "--label", "honest")
    ok("timestamp", "--url", url)
    key, intruder = key_of(ledger), Intruder()
    intruder.edit(intruder.find("RunStarted"), b"honest", b"better")
    intruder.resign(key)
    forget_checkpoints()
    fails(3, "FORKED", "verify", "--tsa-roots", "root.pem")
