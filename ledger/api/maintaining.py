"""Copying, backing up and recovering a ledger."""

from evalledger.api.base import OpenLedger


class Maintaining(OpenLedger):
    pass
