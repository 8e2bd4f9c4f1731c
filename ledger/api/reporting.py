"""Reports for people and for CI."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from evalledger.api.base import OpenLedger
from evalledger.workspace.opened import FilePath

if TYPE_CHECKING:
    from evalledger.projections.comparison import Comparison
    from evalledger.projections.diff import Diff
    from evalledger.reports.writing import Format, Report


class Reporting(OpenLedger):
    """By default a report holds nobody's text. The options that disclose it are those of `export`.

    If a run does not replay, the file is written and says so, and then `EvidenceError` is raised.
    """

    def report(
        self,
        out: FilePath,
        run: str | None = None,
        *,
        format: Format | None = None,
        with_failures: bool = False,
        with_content: bool = False,
        with_notes: bool = False,
        cases: Sequence[str] = (),
    ) -> Report:
        """Report on `run`, or on the whole ledger. The format defaults to what `out` ends in."""
        from evalledger.reports.writing import report_ledger
        from evalledger.sharing.disclosure import Disclosure

        disclosure = Disclosure(with_failures, with_content, with_notes, frozenset(cases))
        return report_ledger(self._workspace, Path(out), run, format, disclosure)

    def report_diff(
        self,
        out: FilePath,
        before: str,
        after: str,
        *,
        format: Format | None = None,
        with_failures: bool = False,
        with_content: bool = False,
        with_notes: bool = False,
        cases: Sequence[str] = (),
    ) -> Diff:
        """`diff`, also written as HTML or Markdown, by default as `out` ends."""
        from evalledger.reports.writing import report_diff
        from evalledger.sharing.disclosure import Disclosure

        disclosure = Disclosure(with_failures, with_content, with_notes, frozenset(cases))
        return report_diff(self._workspace, Path(out), before, after, format, disclosure)

    def report_comparison(
        self, out: FilePath, *runs: str, format: Format | None = None
    ) -> Comparison:
        """`compare`, also written as HTML or Markdown."""
        from evalledger.reports.writing import report_comparison

        return report_comparison(self._workspace, Path(out), runs, format)

    def view(self, port: int = 0) -> AbstractContextManager[str]:
        """Serve the ledger on loopback, read-only, for a `with` block. It gives the URL.

        Unlike a report, the pages show all text. Port 0 is any free one.
        """
        from evalledger.viewer.serving import serve
        from evalledger.viewer.sources import LedgerSource

        return serve(LedgerSource(self._app), port)
