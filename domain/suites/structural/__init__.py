"""The structural-action suites: does a proposal's shape agree with what it declares?"""

from evalledger.domain.suites.structural.suite import built_in, restore

__all__ = ["built_in", "restore"]
