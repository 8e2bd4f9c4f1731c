"""A witness's signature on a checkpoint: C2SP tlog-cosignature, of the Ed25519 kind.

It is one more signature line of the note, whose blob is the key ID, the time as 8 big-endian bytes
of seconds, and the signature. That covers `cosignature/v1` LF `time SECONDS` LF and the
checkpoint's text. The witness means that, at that time, this was the newest state that it knew of
the log, and that it extends every state that it had cosigned.
"""

from evalledger.domain.errors import EvidenceError
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.encoding import format_base64
from evalledger.domain.proofs.keys import VerifierKey

_END_OF_YEAR_9999 = 253_402_300_799


class WitnessKey(VerifierKey):
    TYPE = b"\4"
    KIND = "witness key (type 0x04)"

    def _blobs(self, checkpoint: Checkpoint) -> list[bytes]:
        own = self.name, self.id
        return [blob for name, blob in checkpoint.signatures if (name, blob[:4]) == own]

    def cosigned_at(self, checkpoint: Checkpoint) -> int:
        """The witness's time, in seconds since 1970. Raises unless it cosigned exactly once."""
        if len(blobs := self._blobs(checkpoint)) == 1:
            seconds, signature = int.from_bytes(blobs[0][4:12]), blobs[0][12:]
            message = b"cosignature/v1\ntime %d\n%b" % (seconds, checkpoint.text)
            if seconds <= _END_OF_YEAR_9999 and self.signed(message, signature):
                return seconds
        raise EvidenceError(
            "BAD_COSIGNATURE",
            f"the checkpoint of {checkpoint.size:,} events has no valid cosignature by "
            f"{self.name}+{self.id.hex()}",
        )

    def add_cosignature(self, checkpoint: Checkpoint, lines: bytes) -> Checkpoint:
        """The checkpoint with this key's line from a witness's reply, and with no other of them."""
        replied = Checkpoint.parse(checkpoint.note + lines)
        self.cosigned_at(replied)
        line = f"— {self.name} {format_base64(self._blobs(replied)[0])}\n"
        return Checkpoint.parse(checkpoint.note + line.encode())
