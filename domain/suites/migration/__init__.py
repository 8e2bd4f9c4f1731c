"""DepVerdict's three migration suites, which turn release notes into steps for a person to review.

These rules are frozen with their flaws, because history replays only if each decision comes out as
it did. A flaw is fixed under a new version.
"""

from evalledger.domain.suites.migration.suite import built_in, restore

__all__ = ["built_in", "restore"]
