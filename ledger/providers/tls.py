"""Whom an outgoing connection trusts: the authorities in `ca_file`, or else Mozilla's."""

import ssl
from pathlib import Path

import httpx

from evalledger.domain.errors import InputError
from evalledger.files.text import read_text


def tls_context(scheme: str, ca_file: Path | None) -> ssl.SSLContext:
    if scheme == "https" and ca_file is None:
        context = httpx.create_ssl_context(trust_env=False)
        # Python would write the session's secrets to whatever SSLKEYLOGFILE names.
        context.keylog_filename = None  # type: ignore[assignment]
        return context
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca_file:
            # Only the comments in a PEM file can be other than ASCII, which `cadata` must be.
            pem = read_text(ca_file, "latin1").encode("ascii", "ignore").decode()
            context.load_verify_locations(cadata=pem)
    except (InputError, OSError, ValueError) as error:
        raise InputError(
            "BAD_SETTING", f"ca_file: {ca_file} holds no certificate", "Name a PEM file."
        ) from error
    return context
