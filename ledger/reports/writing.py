"""Writing a report to a file, from a ledger or from a bundle that has been verified."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.evidence import Evidence
from evalledger.domain.model import Model
from evalledger.domain.recollection import caveats
from evalledger.projections.comparison import Comparison, compare
from evalledger.projections.diff import Diff, diff
from evalledger.projections.gate.related import with_sources
from evalledger.projections.replay import Replay
from evalledger.projections.run import RecordedRun, all_runs, find_run, runs_with
from evalledger.reports.dossier import Author, Dossier, gather
from evalledger.sharing.bundles import examine_bundle
from evalledger.sharing.disclosure import ALWAYS_DISCLOSED, Disclosed, Disclosure
from evalledger.sharing.reader import open_bundle
from evalledger.sharing.verification import conclude
from evalledger.store.files import staged
from evalledger.store.snapshot import Snapshot
from evalledger.workspace.config import load_config
from evalledger.workspace.opened import FilePath, Workspace

Format = Literal["html", "markdown", "junit", "csv"]
_RENDERERS = {"html": "page", "markdown": "markdown", "junit": "junit", "csv": "spreadsheet"}
_BY_SUFFIX: dict[str, Format] = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".xml": "junit",
    ".csv": "csv",
}


class Report(Model):
    """`discloses` names the kinds of content that the file may hold."""

    out: str
    format: Format
    runs: list[str]
    discloses: list[str]
    always_discloses: list[str] = list(ALWAYS_DISCLOSED)


@contextmanager
def _dossier(
    evidence: Evidence,
    chosen: list[RecordedRun],
    disclosure: Disclosure,
    origin: Author = "ledger",
    *,
    complete: bool = True,
    replayed: Iterable[Replay] = (),
) -> Iterator[Dossier]:
    """Of the `chosen` runs with their sources and rescores, or of every run if none is."""
    names = [run.id for run in chosen]
    if chosen:
        rescores = runs_with(evidence, *(("rescore of", name) for name in names))
        runs = with_sources(evidence, chosen + rescores)
    else:
        runs = list(all_runs(evidence))
    view = Disclosed(evidence, disclosure, (run.started.pins["dataset"] for run in chosen or runs))
    with gather(
        view,
        [run.id for run in runs],
        names,
        origin,
        complete=complete,
        weighed=evidence,
        replayed=replayed,
    ) as dossier:
        if isinstance(evidence, Snapshot) and any(run.is_wrong for run in dossier.runs):
            evidence.audit()  # A run that is validly signed and wrong is reported; damage is not.
        yield dossier


def _save(out: Path, pieces: Iterable[str]) -> None:
    with staged(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def _raise_fault(dossier: Dossier, out: Path, result: object) -> None:
    for run in dossier.runs:
        if run.fault:
            hint = f"{out} was written, and gives run {run.id} no verdict."
            raise type(run.fault)(run.fault.code, run.fault.message, hint, result=result)
    if fault := dossier.gate_fault:
        hint = f"{out} was written, and shows the release gate as closed."
        raise EvidenceError(fault.code, fault.message, hint, result=result)


def _format_of(out: Path, kind: Format | None) -> Format:
    kind = kind or _BY_SUFFIX.get(out.suffix.lower())
    if kind is None or kind not in _RENDERERS:
        hint = f"Give --format: {', '.join(_RENDERERS)}. For a PDF, print the HTML page."
        raise InputError("BAD_USAGE", f"{kind or out.name!r} names no format", hint)
    return kind


def _write(dossier: Dossier, out: Path, kind: Format) -> Report:
    _save(out, import_module(f"evalledger.reports.{_RENDERERS[kind]}").render(dossier))
    runs = [run.id for run in dossier.shown]
    result = Report(out=str(out), format=kind, runs=runs, discloses=sorted(dossier.view.kinds))
    _raise_fault(dossier, out, result)
    return result


def report_ledger(
    workspace: Workspace, out: Path, run: str | None, kind: Format | None, disclosure: Disclosure
) -> Report:
    kind = _format_of(out, kind)
    with workspace.app.snapshot() as snapshot:
        if run is None:
            snapshot.audit()
        snapshot.survey()
        chosen = [] if run is None else [find_run(snapshot, run)]
        with _dossier(snapshot, chosen, disclosure) as dossier:
            return _write(dossier, out, kind)


def _comparison_renderer(out: Path, kind: Format | None) -> Any:
    kind = kind or _BY_SUFFIX.get(out.suffix.lower(), "html")
    if kind not in ("html", "markdown"):
        raise InputError("BAD_USAGE", f"a comparison has no {kind} form", "Write .html or .md.")
    return import_module(
        f"evalledger.reports.{'page' if kind == 'html' else 'comparison_markdown'}"
    )


def report_comparison(
    workspace: Workspace, out: Path, references: Sequence[str], kind: Format | None
) -> Comparison:
    renderer = _comparison_renderer(out, kind)
    with workspace.app.snapshot() as snapshot:
        snapshot.survey()
        runs = [find_run(snapshot, each) for each in references]
        result = compare(runs)
        with _dossier(snapshot, runs, Disclosure()) as dossier:
            _save(out, renderer.render_comparison(dossier, result))
            _raise_fault(dossier, out, result)
    return result


def report_diff(
    workspace: Workspace,
    out: Path,
    before: str,
    after: str,
    kind: Format | None,
    disclosure: Disclosure,
) -> Diff:
    renderer = _comparison_renderer(out, kind)
    with workspace.app.snapshot() as snapshot:
        snapshot.survey()
        runs = [find_run(snapshot, before), find_run(snapshot, after)]
        # Outputs are compared here to find each change's cause, and shown only from the dossier.
        result = diff(*runs)
        with _dossier(snapshot, runs, disclosure) as dossier:
            _save(out, renderer.render_diff(dossier, result))
            _raise_fault(dossier, out, result)
    return result


def report_bundle(
    path: FilePath,
    out: FilePath,
    run: str | None = None,
    *,
    format: Format | None = None,
    keys: Sequence[str] = (),
    checkpoint: FilePath | None = None,
    with_failures: bool = False,
    with_content: bool = False,
    with_notes: bool = False,
    cases: Sequence[str] = (),
) -> Report:
    """Verify a bundle as `verify_bundle` does, then report on `run`, or on all, from its events.

    The page inside the bundle is not used. Nothing is written unless the bundle verifies.
    """
    disclosure = Disclosure(with_failures, with_content, with_notes, frozenset(cases))
    kind = _format_of(Path(out), format)
    with open_bundle(path, load_config().settings, keys, checkpoint) as bundle:
        replayed = conclude(examine_bundle(bundle), None).runs or ()
        for caveat in caveats(bundle.seen_before):
            logging.getLogger("evalledger").warning(caveat)
        chosen = [] if run is None else [find_run(bundle, run)]
        with _dossier(
            bundle,
            chosen,
            disclosure,
            "verified bundle",
            complete=bundle.complete,
            replayed=replayed,
        ) as dossier:
            return _write(dossier, Path(out), kind)


def bundle_page(
    view: Disclosed, runs: list[str], chosen: list[str], complete: bool
) -> Iterator[str]:
    """The report that a bundle carries."""
    from evalledger.reports.page import render

    with gather(view, runs, chosen, "export", complete=complete, weighed=view) as dossier:
        yield from render(dossier)
