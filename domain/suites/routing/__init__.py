"""The routing suite: which stage of a skill router loses a request."""

from evalledger.domain.suites.routing.suite import built_in, restore

__all__ = ["built_in", "restore"]
