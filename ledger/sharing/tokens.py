"""The requests and replies of RFC 3161. Importing this needs the `timestamp` extra.

A reply is CMS (RFC 5652), which lets a set be in any order, and most authorities list their
certificates from the leaf up. rfc3161-client reads only DER, in which sets are sorted. So the sets
that no signature covers are sorted first. Their members, and all that is signed, stay as they are.
"""

from datetime import datetime

import rfc3161_client
from cryptography.x509 import Certificate
from pyasn1.codec.ber import decoder
from pyasn1.codec.der import encoder
from pyasn1.error import PyAsn1Error
from pyasn1.type import tag, univ
from pyasn1.type.namedtype import NamedType, NamedTypes, OptionalNamedType


def _numbered(number: int) -> tag.Tag:
    return tag.Tag(tag.tagClassContext, tag.tagFormatConstructed, number)


def _sequence(*fields: NamedType) -> univ.Sequence:
    return univ.Sequence(componentType=NamedTypes(*fields))


_SET = univ.SetOf(componentType=univ.Any())
_SIGNED_DATA = _sequence(
    NamedType("version", univ.Integer()),
    NamedType("digestAlgorithms", _SET),
    NamedType("encapContentInfo", univ.Any()),
    OptionalNamedType("certificates", _SET.subtype(implicitTag=_numbered(0))),
    OptionalNamedType("crls", _SET.subtype(implicitTag=_numbered(1))),
    NamedType("signerInfos", _SET),
)
_TOKEN = _sequence(
    NamedType("contentType", univ.ObjectIdentifier()),
    NamedType("content", _SIGNED_DATA.subtype(explicitTag=_numbered(0))),
)
_REPLY = _sequence(NamedType("status", univ.Any()), OptionalNamedType("timeStampToken", _TOKEN))


def request_for(message: bytes) -> rfc3161_client.TimeStampRequest:
    """It holds the SHA-512 of the message, and a nonce."""
    return rfc3161_client.TimestampRequestBuilder().data(message).build()


def _as_der(reply: bytes) -> bytes:
    try:
        parsed, rest = decoder.decode(reply, asn1Spec=_REPLY)
        return bytes(encoder.encode(parsed) + rest)
    except (PyAsn1Error, OverflowError) as error:
        raise ValueError("it is not an RFC 3161 reply") from error


class Token:
    """A parsed reply, or `ValueError`. Nothing in it is verified until `chains_to` says so."""

    def __init__(self, reply: bytes) -> None:
        self._response = rfc3161_client.decode_timestamp_response(_as_der(reply))
        if self._response.status != rfc3161_client.PKIStatus.GRANTED:
            raise ValueError("the request was refused")
        stamped = self._response.tst_info
        self.digest: bytes = stamped.message_imprint.message
        self.nonce: int | None = stamped.nonce
        self.time: datetime = stamped.gen_time

    def chains_to(self, roots: list[Certificate]) -> bool:
        if not roots:
            return False
        verifier = rfc3161_client.VerifierBuilder(roots=roots).build()
        try:
            return verifier.verify(self._response, self.digest)
        except rfc3161_client.VerificationError:
            return False
