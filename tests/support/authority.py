"""An RFC 3161 authority on loopback, backed by `openssl ts`."""

import ssl
from contextlib import contextmanager
from pathlib import Path

from support.certificates import FOR_LOOPBACK, certificate, openssl
from support.loopback import Loopback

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
certs = root.pem
"""


class Authority(Loopback):
    """Answers honestly at `/`, and at `/stale` repeats its last answer.

    At `/unsorted` its certificates are out of DER's order, as most real authorities send them.
    """

    def reply_to(self, path, headers, body):
        Path("query").write_bytes(body)
        if path in ("/", "/unsorted"):
            openssl("ts -reply -config tsa.cnf -queryfile query -out reply")
        if path == "/unsorted":
            pems = (Path(name).read_text() for name in ("root.pem", "tsa.pem"))
            low, high = sorted(map(ssl.PEM_cert_to_DER_cert, pems))
            reply = Path("reply").read_bytes().replace(low + high, high + low)
            assert high + low in reply
            Path("reply").write_bytes(reply)
        reply = b"<html>" if path in ("/page", "/down") else Path("reply").read_bytes()
        return 503 if path == "/down" else 200, reply, {}


@contextmanager
def timestamp_authority(scheme="http"):
    """Yields its URL. Its root is `root.pem` in the working folder, and `stranger.pem` is not."""
    certificate("root")
    certificate("stranger")
    certificate(
        "tsa",
        "-CA root.pem -CAkey root.key -addext extendedKeyUsage=critical,timeStamping"
        " -addext basicConstraints=CA:FALSE",
    )
    Path("tsa.cnf").write_text(CONFIG)
    Path("serial").write_text("01\n")
    server = Authority()
    if scheme == "https":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate("server", FOR_LOOPBACK), "server.key")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        yield f"{scheme}://127.0.0.1:{server.server_port}/"
