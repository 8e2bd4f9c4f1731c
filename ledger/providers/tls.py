"""Whom an outgoing connection trusts: the authorities in `ca_file`, or else the system's."""

import ssl
from pathlib import Path

from evalledger.domain.errors import InputError
from evalledger.files.text import read_text


def tls_context(scheme: str, ca_file: Path | None) -> ssl.SSLContext:
    if scheme == "https" and ca_file is None:
        import certifi
        import truststore

        system = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Mozilla's list too, since a slim container has no store of its own.
        system.load_verify_locations(certifi.where())
        return system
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
