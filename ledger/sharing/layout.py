"""The members of a bundle, which is a zip.

statement.dsse.json          a signed in-toto statement with the SHA-256 of every other member
checkpoint                   the ledger's signed checkpoint
events/STREAM.jsonl          the stream's events, exactly as stored, one on each line
proofs/STREAM.tlog-proof     the inclusion of its last event; the chain proves the others
content/STREAM.jsonl         the content that is disclosed, the pinned rules among it
order.jsonl                  only in a complete bundle: the streams' turns in the log
consistency/SIZE             that the log extends a stamped, cosigned or given checkpoint
report.html                  the same evidence, for people
"""

import re
from binascii import unhexlify

from evalledger.domain.entries import SALT_SIZE

PREDICATE_TYPE = "urn:evalledger:bundle"
STATEMENT = "statement.dsse.json"
CHECKPOINT = "checkpoint"
ORDER = "order.jsonl"
REPORT = "report.html"
CONSISTENCY = re.compile(r"consistency/([1-9][0-9]{0,18})")

_CONTENT_LINE = re.compile(
    rb'\{"position":([1-9][0-9]{0,18}),"salt":"([0-9a-f]{%d})","content":' % (2 * SALT_SIZE)
)


def events(stream: str) -> str:
    return f"events/{stream}.jsonl"


def proof(stream: str) -> str:
    return f"proofs/{stream}.tlog-proof"


def content(stream: str) -> str:
    return f"content/{stream}.jsonl"


def consistency(old_size: int) -> str:
    return f"consistency/{old_size}"


def format_content_line(position: int, salted: bytes) -> bytes:
    """Valid JSON, in which the content keeps its exact bytes."""
    salt, body = salted[:SALT_SIZE].hex().encode(), salted[SALT_SIZE:]
    return b'{"position":%d,"salt":"%b","content":%b}\n' % (position, salt, body)


def parse_content_line(line: bytes) -> tuple[int, bytes]:
    """`line` has no end."""
    if (match := _CONTENT_LINE.match(line)) is None or not line.endswith(b"}"):
        raise ValueError("a line of content is malformed")
    return int(match[1]), unhexlify(match[2]) + line[match.end() : -1]
