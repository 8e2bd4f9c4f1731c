"""Two C2SP witnesses on loopback: a small one of our own, and an independent implementation."""

import json
import os
import subprocess
from base64 import b64decode, b64encode
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from evalledger import EvidenceError
from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.keys import VerifierKey
from support.loopback import Loopback, free_port
from support.shared import ROOT, missing

NAME = "witness.example/w1"
# Where `make witness` puts it.
PROGRAM = ROOT / ".venv-witness/bin/aics-witness"


class Witness(Loopback):
    """`answers` are given, one for each request, before it answers honestly again."""

    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.server_port}/w/"
        self._private = Ed25519PrivateKey.generate()
        material = b"\4" + self._private.public_key().public_bytes_raw()
        self._id = sha256(f"{NAME}\n".encode() + material).digest()[:4]
        self.key = f"{NAME}+{self._id.hex()}+{b64encode(material).decode()}"
        self.answers, self.requests = [], []
        self._log_keys, self._seen = [], (0, merkle.EMPTY_ROOT)

    def add_key(self, key):
        self._log_keys.append(VerifierKey.parse(key))

    def cosign(self, text, seconds=1_800_000_000):
        signature = self._private.sign(b"cosignature/v1\ntime %d\n%b" % (seconds, text))
        blob = self._id + seconds.to_bytes(8) + signature
        return f"— {NAME} {b64encode(blob).decode()}\n".encode()

    def _answer(self, path, body):
        self.requests.append(body)
        if self.answers:
            return self.answers.pop(0)
        head, _, note = body.partition(b"\n\n")
        old, *proof = head.split(b"\n")
        new, (size, root) = Checkpoint.parse(note), self._seen
        if path != "/w/add-checkpoint" or all(key.name != new.origin for key in self._log_keys):
            return 404, b""
        try:
            new.signer(self._log_keys)
            if old != b"old %d" % size:
                return 409, b"%d\n" % size
            if size:
                merkle.check_consistency(size, root, new.size, new.root, [*map(b64decode, proof)])
        except EvidenceError as error:
            return 422 if error.code == "FORKED" else 403, b""
        self._seen = new.size, new.root
        return 200, self.cosign(new.text)

    def reply_to(self, path, headers, body):
        return *self._answer(path, body), {}


class IndependentWitness:
    """aics-witness. It would listen on every address, were it not given one."""

    def __enter__(self):
        if not PROGRAM.exists():
            missing("aics-witness (`make witness`)")
        Path("witness").mkdir()
        config = Path("witness/witness.json").absolute()
        self._environment = os.environ | {"AICS_WITNESS_CONFIG": str(config)}
        self._run("init", "--name", NAME)
        self.key = json.loads(self._run("status", "--json"))["witness"]["vkey"]
        self._start()
        return self

    def _run(self, *arguments):
        return subprocess.run(
            [PROGRAM, *arguments], env=self._environment, capture_output=True, check=True
        ).stdout

    def _start(self):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self._process = subprocess.Popen(
            [PROGRAM, "serve", "--listen", address],
            env=self._environment,
            stderr=subprocess.PIPE,
        )
        # Not a probe of the port, which another test might have taken meanwhile.
        assert any(b"listening" in line for line in self._process.stderr)

    def add_key(self, key):
        self.__exit__()
        self._run("add-log", "--origin", key.partition("+")[0], "--vkey", key)
        self._start()

    def __exit__(self, *exception):
        self._process.terminate()
        self._process.communicate()
