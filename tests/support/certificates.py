"""Certificates made with `openssl` in the working folder."""

import shutil
import subprocess
from pathlib import Path

from support.shared import missing

FOR_LOOPBACK = "-addext subjectAltName=IP:127.0.0.1"


def openssl(arguments):
    program = shutil.which("openssl") or missing("openssl")
    subprocess.run([program, *arguments.split()], check=True, capture_output=True)


def certificate(name, more=""):
    """Writes NAME.key and NAME.pem, and returns the path of the second."""
    openssl(
        f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
        f" -keyout {name}.key -out {name}.pem {more}"
    )
    return Path(f"{name}.pem").resolve()
