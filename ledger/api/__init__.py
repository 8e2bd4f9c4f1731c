"""The Python API. A command that uses a ledger is a thin layer over one of its methods."""

from evalledger.api.deciding import Deciding
from evalledger.api.importing import Importing
from evalledger.api.investigating import Investigating
from evalledger.api.maintaining import Maintaining
from evalledger.api.recording import Recording
from evalledger.api.reporting import Reporting
from evalledger.api.sharing import Sharing


class Ledger(Recording, Importing, Investigating, Deciding, Sharing, Reporting, Maintaining):
    """One ledger. `run` arguments name a run by its ID, a unique prefix, its label or `latest`.

    Methods raise `InputError` for bad input, having written nothing; `EvidenceError` where the
    evidence is wrong; and `UnavailableError` where it cannot be checked or written. A verdict that
    does not qualify is an answer, and raises nothing.
    """
