"""What people's reviews say of a judge. A run weighs them once, as it starts, and cites them."""

from collections.abc import Iterator, Mapping
from itertools import islice

from evalledger.domain import streams
from evalledger.domain.agreement import Agreement, JudgeReviews
from evalledger.domain.events import Reviewed, RunStarted
from evalledger.domain.evidence import Evidence
from evalledger.domain.suites.base import Suite
from evalledger.projections.notes import read_notes
from evalledger.projections.reviews import cell_of, key_of
from evalledger.projections.run import RecordedRun, runs_with

# An event names them all, and is bounded.
MAX_CITED_RUNS = 200


def _shared_judges(suite: Suite, run: RecordedRun) -> list[str]:
    theirs = run.suite.judges
    return [check for check, judge in suite.judges.items() if theirs.get(check) == judge]


def _reviewed_runs(evidence: Evidence, suite: Suite) -> Iterator[tuple[str, int]]:
    """Newest first. A voided run counts, or voiding would bury a judge's mistakes."""
    for run in reversed(runs_with(evidence, ("uses", suite.documents["judge"].pin.digest))):
        reviews = read_notes(evidence, run.id).reviews
        if reviews and _shared_judges(suite, run):
            # A rescore may hold replies that its source was given under another edition.
            source = RecordedRun(evidence, run.started.source_run or run.id)
            if source.started.edition == run.started.edition:
                yield run.id, len(reviews)


def _weigh(evidence: Evidence, suite: Suite, runs: Mapping[str, int]) -> JudgeReviews:
    # A rescore holds the same answers as its source, and each answer counts once.
    latest: dict[str, dict[object, tuple[str, str]]] = {check: {} for check in suite.judges}
    counted = {}
    for run_id, count in sorted(runs.items()):
        run = RecordedRun(evidence, run_id)
        entries = evidence.read(streams.notes_stream(run_id))
        reviews = [entry for entry in entries if entry.is_a(Reviewed)][:count]
        counted[run_id] = len(reviews)
        labels = {key_of(entry.event_of(Reviewed)): entry for entry in reviews}
        checks = _shared_judges(suite, run)
        for recorded in run.trials():
            judged = recorded.trial.judged
            for number, result in enumerate(judged.results):
                entry = labels.get((judged.case, judged.repeat, number))
                if entry and result.check in checks and "other_judge" not in result.facts:
                    answer = run.started.source_run or run_id, judged.case, judged.repeat
                    cell = cell_of(result, entry.event_of(Reviewed).label)
                    found = str(entry.member("time")), cell
                    own = latest[str(result.check)]
                    own[answer] = max(found, own.get(answer, found))
    agreements = {
        check: Agreement.of(cell for _, cell in cells.values()) for check, cells in latest.items()
    }
    return JudgeReviews(runs=counted, checks=agreements)


def citing_reviews(evidence: Evidence, suite: Suite, started: RunStarted) -> RunStarted:
    """A run's start, with all the reviews of its judges that are now at hand."""
    suite = suite.for_run(started)
    runs = dict(islice(_reviewed_runs(evidence, suite), MAX_CITED_RUNS)) if suite.judges else {}
    reviews = _weigh(evidence, suite, runs) if runs else None
    return started.model_copy(update={"judge_reviews": reviews})


def absent_runs(run: RecordedRun) -> list[str]:
    """The runs whose reviews it cites, and which the evidence lacks."""
    cited = run.started.judge_reviews.runs if run.started.judge_reviews else ()
    named = ((each, streams.run_stream(each)) for each in cited)
    return [n for n, s in named if not (streams.NAME.fullmatch(s) and run.evidence.first(s))]


def recount(run: RecordedRun) -> JudgeReviews | None:
    """What the reviews that it cites add up to. Where they are not all at hand, its own word."""
    cited = run.started.judge_reviews
    if cited is None or absent_runs(run):
        return cited
    return _weigh(run.evidence, run.suite, {n: c for n, c in cited.runs.items() if n != run.id})
