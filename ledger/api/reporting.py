"""Reports for people and for CI."""

from evalledger.api.base import OpenLedger


class Reporting(OpenLedger):
    pass
