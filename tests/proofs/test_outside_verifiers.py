"""Verifiers that share no code with ours accept what we sign."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from evalledger.domain.proofs.keys import VerifierKey
from support import migration
from support.cli import ok
from support.shared import missing, shared
from support.simulator import Forgery

DEBIAN_GO_SOURCES = Path("/usr/share/gocode")


@pytest.fixture
def gocheck(tmp_path):
    source = shared("tools", "gocheck", "main.go")
    if not shutil.which("go") or not (DEBIAN_GO_SOURCES / "src/golang.org/x/mod").exists():
        missing("Go with Debian's golang-golang-x-mod-dev")
    cache = Path(sys.prefix, "go-cache")
    settings = {"GO111MODULE": "off", "GOPATH": str(DEBIAN_GO_SOURCES), "GOCACHE": str(cache)}
    subprocess.run(["go", "build", "-o", "gocheck", source], env=os.environ | settings, check=True)
    return lambda *arguments: subprocess.run(["./gocheck", *arguments], check=False).returncode


def test_go_accepts_our_checkpoints_and_proofs(ledger, verifier_key, gocheck, tmp_path):
    ok(*migration.run_arguments(tmp_path))
    size = ledger.checkpoint().size
    for index in (0, 1, 15, 16, 31, 32, size - 1):
        ok("prove", index, "--out", "proof", "--entry-out", "entry")
        assert gocheck(verifier_key, "proof", "entry") == 0

    ledger.export("bundle.zip")
    members = Forgery("bundle.zip").members
    for name in [name for name in members if name.startswith("events/")]:
        Path("entry").write_bytes(members[name].split(b"\n")[-2])
        Path("proof").write_bytes(members[f"proofs/{name[7:-6]}.tlog-proof"])
        assert gocheck(verifier_key, "proof", "entry") == 0

    Path("entry").write_bytes(b"another event")
    assert gocheck(verifier_key, "proof", "entry") == 1


def test_securesystemslib_accepts_our_envelope(ledger, verifier_key, tmp_path):
    ok(*migration.run_arguments(tmp_path))
    ledger.export("bundle.zip", ["latest"])
    members = Forgery("bundle.zip").members
    ours = VerifierKey.parse(verifier_key)
    key = SSlibKey(ours.id.hex(), "ed25519", "ed25519", {"public": ours.public.hex()})
    envelope = Envelope.from_dict(json.loads(members.pop(Forgery.STATEMENT)))

    assert envelope.verify([key], 1) == {key.keyid: key}
    statement = json.loads(envelope.payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert {each["name"]: each["digest"]["sha256"] for each in statement["subject"]} == {
        name: hashlib.sha256(data).hexdigest() for name, data in members.items()
    }

    envelope.payload += b" "
    with pytest.raises(VerificationError):
        envelope.verify([key], 1)
