"""The HTML pages. Each is one file, which may run only its own script and can load nothing."""

import hashlib
import shlex
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import chain, islice, zip_longest
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evalledger import wording
from evalledger.domain.identity import fields
from evalledger.domain.proofs.encoding import format_base64
from evalledger.projections.comparison import Comparison
from evalledger.projections.diff import Diff
from evalledger.reports import (
    comparison,
    embedded,
    history,
    items,
    measures,
    overview,
    side_by_side,
    standing,
)
from evalledger.reports.cases import shown_text
from evalledger.reports.dossier import Dossier, ReportedRun
from evalledger.sharing.disclosure import Disclosure

_MOST_IN_FULL = 100
_MOST_ROWS_FOR_A_SUITE = 200


class Site:
    """Where a page's links lead, and how it gets a run's cases. This is for a page in a file."""

    is_served = False
    rows_for_a_suite = _MOST_ROWS_FOR_A_SUITE

    def __init__(self, in_full: list[ReportedRun]) -> None:
        self.in_full = {run.id: run for run in in_full}

    def run(self, run_id: str) -> str | None:
        return f"#run-{run_id}" if run_id in self.in_full else None

    def page(self, name: str, /, **query: Any) -> str | None:
        return None

    def cases(self, run: ReportedRun) -> Any:
        return embedded.case_table(run)


@cache
def _asset(name: str) -> tuple[Markup, str]:
    """The text to inline, and its hash for the Content-Security-Policy."""
    source = (files("evalledger.reports") / "templates" / name).read_text(encoding="utf-8")
    return Markup(source), format_base64(hashlib.sha256(source.encode()).digest())


def security_policy(*, is_served: bool) -> str:
    style, script = _asset("page.css")[1], _asset("page.js")[1]
    reach = "'self'" if is_served else "'none'"
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        f"img-src data:; base-uri 'none'; form-action {reach}; connect-src {reach}"
    )


def _flags(disclosure: Disclosure) -> str:
    """The options that disclose the same again, for a shell, each after a space."""
    named = [name for name in ("failures", "content", "notes") if getattr(disclosure, name)]
    cases = (shlex.quote(f"--case={case}") for case in sorted(disclosure.cases))
    return "".join(f" {flag}" for flag in (*(f"--with-{name}" for name in named), *cases))


def _finalize(value: Any) -> Any:
    return wording.visible(value) if type(value) is str else "" if value is None else value


@cache
def environment() -> Environment:
    made = Environment(
        loader=PackageLoader("evalledger.reports"),
        autoescape=True,
        auto_reload=False,
        optimized=False,  # Folding their few constants takes longer than it saves.
        finalize=_finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {
        "title": lambda name: wording.sentence(wording.words(name)),
        "words": wording.words,
        "counted": wording.counted,
        "moment": wording.moment,
        "text": shown_text,
        "inline": wording.inline,
        "base64": format_base64,
        "number": "{:,}".format,
        "flags": _flags,
    }
    made.globals |= {
        "assets": {"style": _asset("page.css")[0], "script": _asset("page.js")[0]},
        "security_policy": security_policy,
        "comparison": comparison,
        "embedded": embedded,
        "history": history,
        "items": items,
        "measures": measures,
        "overview": overview,
        "say": standing,
        "side_by_side": side_by_side,
        "wording": wording,
        "fields": fields,
    }
    return made


def _in_full(dossier: Dossier, suites: list[overview.SuiteTable]) -> list[ReportedRun]:
    """The chosen runs, then so many of the others: wrong ones, the newest, and the suites' best."""
    others = dossier.shown[len(dossier.chosen) :]
    best = chain.from_iterable(zip_longest(*(suite.rows for suite in suites)))
    wrong, newest = [run for run in others if run.fault], others[: _MOST_IN_FULL // 2]
    ranked = dict.fromkeys(run.id for run in chain(wrong, newest, best, others) if run)
    kept = set(islice(ranked, _MOST_IN_FULL))
    return dossier.chosen + [run for run in others if run.id in kept]


def _render(template: str, dossier: Dossier, site: Site, **context: Any) -> Iterator[str]:
    return environment().get_template(template).generate(dossier=dossier, site=site, **context)


def render(dossier: Dossier) -> Iterator[str]:
    suites = [] if dossier.chosen else overview.suite_tables(dossier.runs, dossier.weighings)
    return _render("report.html", dossier, Site(_in_full(dossier, suites)), suites=suites)


def render_diff(dossier: Dossier, diff: Diff) -> Iterator[str]:
    runs = dossier.by_id[diff.before.run_id], dossier.by_id[diff.after.run_id]
    table = embedded.change_table(diff, runs)
    filters = items.change_filters(diff)
    return _render(
        "diff.html", dossier, Site([]), diff=diff, runs=runs, table=table, filters=filters
    )


def render_comparison(dossier: Dossier, result: Comparison) -> Iterator[str]:
    runs = [dossier.by_id[each.run_id] for each in result.runs]
    return _render("compare.html", dossier, Site([]), result=result, runs=runs)
