"""The routing suite: which stage of a skill router loses a request."""

from evalledger.domain.suites.routing.suite import restore

__all__ = ["restore"]
