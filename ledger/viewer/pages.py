"""The viewer's pages. They use the reports' own templates, and read only through the checker."""

from copy import copy
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from flask import Blueprint, abort, g, redirect, request
from jinja2 import ChoiceLoader, Environment, PackageLoader
from werkzeug import Response

from evalledger import wording
from evalledger.reports import overview, page, standing
from evalledger.reports.dossier import ATTEMPTS_LISTED, Dossier, ReportedRun
from evalledger.reports.items import Item
from evalledger.reports.overview import SuiteTable
from evalledger.viewer import jobs
from evalledger.viewer.checker import Visit
from evalledger.viewer.index import fold, words_of
from evalledger.viewer.paging import Paged, ServedSite, ServedTable, address

_SUITES_ON_A_PAGE = 10
_ATTEMPTS_LISTED_IN_A_ROW = 2

pages = Blueprint("pages", __name__)
_names: WeakKeyDictionary[ReportedRun, str] = WeakKeyDictionary()


class NotReady(Exception):
    """The page has nothing to show until the checker has done more."""


@cache
def templates() -> Environment:
    loaders = [PackageLoader(f"evalledger.{each}") for each in ("viewer", "reports")]
    return page.environment().overlay(loader=ChoiceLoader(loaders))


def render(template: str, **context: Any) -> str:
    shared = {"site": ServedSite(), "dossier": g.get("dossier"), "visit": g.get("visit")}
    return templates().get_template(template).render(shared | context, source=g.source)


def _visit() -> Visit:
    visit: Visit = g.visit
    return visit


def _dossier(*chosen: str) -> Dossier:
    """A copy of the listing that is this request's own. `chosen` are IDs, labels or `latest`."""
    if (listing := _visit().get(jobs.LISTING)) is None:
        raise NotReady
    dossier = g.dossier = copy(listing)
    dossier.chosen = [_find(listing, each) for each in chosen]
    return dossier


def _find(dossier: Dossier, name: str) -> ReportedRun:
    named = (r for r in reversed(dossier.runs) if name in ("latest", r.started.label))
    return dossier.by_id.get(name) or next(named, None) or _absent(f"There is no run {name}.")


def _absent(problem: str) -> Any:
    if _visit().unfinished or _visit().checked_size < _visit().state.size:
        raise NotReady
    abort(404, problem)


def _weighed(run: ReportedRun) -> ReportedRun:
    return run.weighed(_visit().get(jobs.weighing(run.started, ATTEMPTS_LISTED)))


def _has_words(run: ReportedRun, words: list[str], said: str) -> bool:
    if run not in _names:
        started = run.started
        names = (run.id, run.name, started.suite, started.runtime.model, run.started_at[:10])
        _names[run] = fold(
            "\n".join([*names, overview.subject_of(run), wording.pairs(started.tags)])
        )
    return all(word in _names[run] or word in said.lower() for word in words)


def _in_scope(dossier: Dossier, suite: str | None, model: str | None) -> list[ReportedRun]:
    return [
        run
        for run in dossier.runs
        if suite in (None, run.started.suite) and model in (None, run.started.runtime.model)
    ]


def _tables(runs: list[ReportedRun], query: str) -> list[tuple[SuiteTable, list[ReportedRun]]]:
    """Each suite that has a row for the query, with those rows."""
    identities = {run.started.declared_id: run.started for run in reversed(runs) if run.counts}
    asked = (jobs.weighing(each, _ATTEMPTS_LISTED_IN_A_ROW) for each in identities.values())
    answers = zip(identities, _visit().get_many(asked), strict=True)
    tables = overview.suite_tables(runs, {name: each for name, each in answers if each})
    if not (words := words_of(query)):
        return [(table, table.rows) for table in tables]

    def fits(row: ReportedRun) -> bool:
        return _has_words(g.dossier.by_id[row.id], words, standing.gate_standing(row).headline)

    return [(table, rows) for table in tables if (rows := list(filter(fits, table.rows)))]


def _suites(runs: list[ReportedRun], model: str | None) -> str:
    table = Paged[Any](_SUITES_ON_A_PAGE)
    table.take(_tables(runs, table.query), len({run.started.suite for run in runs}))
    return render("overview.html", table=table, model=model, runs=runs)


@pages.get("/")
def everything() -> str:
    return _suites(_dossier().runs, None)


@pages.get("/model")
def one_model() -> str:
    name = request.args.get("name", "")
    return _suites(
        _in_scope(_dossier(), None, name) or _absent(f"No run has the model {name}."), name
    )


@pages.get("/suite")
def one_suite() -> str:
    name, table = request.args.get("name", ""), Paged[ReportedRun]()
    runs = _in_scope(_dossier(), name, request.args.get("model"))
    found = _tables(runs or _absent(f"No run has the suite {name}."), table.query)
    suite, rows = found[0] if found else (overview.suite_tables(runs, {})[0], [])
    table.take(rows, len(suite.rows))
    return render("suite.html", table=table, suite=suite, model=request.args.get("model"))


@pages.get("/models")
def every_model() -> str:
    models: dict[str, list[ReportedRun]] = {}
    for run in reversed(_dossier().runs):
        models.setdefault(run.started.runtime.model, []).append(run)
    table = Paged[Any]()
    words = words_of(table.query)
    table.take([e for e in models.items() if all(w in fold(e[0]) for w in words)], len(models))
    return render("models.html", table=table)


@pages.get("/runs")
def every_run() -> str:
    suite, model, table = request.args.get("suite"), request.args.get("model"), Paged[ReportedRun]()
    runs = _in_scope(_dossier(), suite, model)[::-1]
    said, words = {run: standing.standing(run).headline for run in runs}, words_of(table.query)
    found = [run for run in runs if table.show in ("", said[run])]
    if words:
        found = [run for run in found if _has_words(run, words, said[run])]
        found.sort(key=lambda run: table.query.strip() not in (run.id, run.name))
    table.take(found, len(runs))
    return render("runs.html", table=table, suite=suite, model=model, verdicts={*said.values()})


def _examined(name: str) -> jobs.Examined:
    (listed,) = _dossier(name).chosen
    return _visit().get(jobs.indexing(listed.id)) or jobs.Examined(listed, listed)


@pages.get("/runs/<name>")
def one_run(name: str) -> str:
    _, run, cases = _examined(name)
    run, rescores = _weighed(run), []
    for listed in g.dossier.rescores.get(run.id, ()):
        found = _visit().get(jobs.replaying(listed.id))
        rescores.append(found.run if found else listed)
    g.dossier.rescores = {run.id: rescores}
    return render("one_run.html", run=run, site=ServedSite(cases), cases=cases)


@pages.get("/runs/<name>/case")
def one_case(name: str) -> str:
    (_, run, cases), case, table = _examined(name), request.args.get("id", ""), Paged[Item]()
    found, rows = (
        cases.of_case(wording.visible(case), table.start, table.size) if cases else (0, [])
    )
    if not found and not run.fault:
        _absent(f"Run {run.name} has no case {case}.")
    table.fill(found, rows, found)
    return render("case.html", run=run, case=case, table=table)


@pages.get("/compare")
def compared() -> str | Response:
    chosen = _dossier(*request.args.getlist("run")).chosen
    if len(chosen) < 2:
        abort(400, "Choose two or more runs to compare.")
    if "oldest_first" in request.args:
        return redirect(address("compare", run=[r.id for r in g.dossier.runs if r in chosen]))
    ids = [run.id for run in chosen]
    if len(ids) > 2:
        if (several := _visit().get(jobs.comparing(ids))) is None:
            raise NotReady
        return render("several.html", runs=several.runs, result=several.result)
    if (two := _visit().get(jobs.differing(*ids))) is None:
        raise NotReady
    if two.diff is None:
        return render("several.html", runs=two.runs, result=None)
    table, runs = ServedTable(two.changes, "changes", ids[1]), list(map(_weighed, two.runs))
    return render("two.html", runs=runs, diff=two.diff, table=table, filters=two.filters)


@pages.get("/verify")
def how_to_verify() -> str:
    _dossier()
    return render("verifying.html")
