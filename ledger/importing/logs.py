"""A run as another tool logged it, in terms common to all of them, and the events that it makes."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from evalledger.domain.documents import canonical, digest, utf16_order
from evalledger.domain.errors import InputError
from evalledger.domain.events import (
    MAX_REPEATS,
    ComparatorJudged,
    Plan,
    Result,
    TotalsReported,
)
from evalledger.domain.identity import Runtime
from evalledger.domain.metrics import Metric, spelt
from evalledger.domain.model import MAX_SAFE_INTEGER, Facts, token_count
from evalledger.domain.pins import (
    MAX_CASES,
    Dataset,
    DatasetHasher,
    Document,
    Pin,
    Row,
    digest_of_ids,
)
from evalledger.domain.policy import WRONG_SCORES, Limitation
from evalledger.domain.reasoning import answer_in
from evalledger.domain.suites.base import Case
from evalledger.domain.suites.imported.figures import Figure
from evalledger.domain.suites.imported.scorers import GIVES, Scorer
from evalledger.domain.suites.imported.suite import BEFORE, UNSCORED, ImportedSuite
from evalledger.domain.trials import Answer, Judgement
from evalledger.importing.base import Context, ImportedRun
from evalledger.importing.files import AS_WRITTEN
from evalledger.importing.privacy import Screen, number, storable
from evalledger.importing.rescoring import public_scorers, unrepeatable
from evalledger.importing.spool import Spool, Spooled
from evalledger.inputs.policies import require_metrics
from evalledger.projections.outcome import CONTRADICTION
from evalledger.recording.declaration import Declaration
from evalledger.recording.drafting import Job

_FIGURES_PER_EVENT = 50
_NOT_RUN = Answer(error="NOT_RUN")


class Sample(NamedTuple):
    """One trial. `row` is its case as the dataset holds it, less the ID, and not yet redacted.

    `code` says why an answer was cut short, and `facts` are those that figures group by.
    `is_altered` says that the output is less than the whole answer.
    """

    case: str
    repeat: int
    row: dict[str, Any]
    answer: Answer
    items: list[Result]
    code: str | None = None
    facts: Facts = {}
    is_altered: bool = False


@dataclass(kw_only=True)
class Log:
    """`reported` holds the tool's own figures, and `figures` says how to recompute those we can.

    `secondary` figures, such as a bootstrapped error bar, need not recompute for the run to.
    `cases_run` is the number of cases that the tool's figures cover, of the `cases_in_all` that its
    dataset has. `is_submitted` says that some answer is not the model's last message.
    `scorers` are those that the samples' results name, by key.
    """

    rules: str
    task: str
    provider: str
    model: str
    settings: dict[str, Any]
    screen: Screen
    samples: Sequence[Sample]
    reported: dict[str, float | None] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    secondary: set[str] = field(default_factory=set)
    lacks_samples: bool = False
    cases_run: int = 0
    cases_in_all: int = 0
    is_submitted: bool = False
    limitations: list[Limitation] = field(default_factory=list)
    prompt: Any = None
    part: str | None = None
    source_file: str | None = None
    scorers: dict[str, Scorer] = field(default_factory=dict)
    started_at: datetime | None = None


def scored(check: str, score: float | None, weight: float = 1, *, graded: bool = True) -> Result:
    """A score passes at 1 and fails below it, unless it is not `graded` or is on another scale."""
    facts: Facts = {} if weight == 1 else {"weight": weight}
    if score is None:
        return Result(passed=False, undecided=True, reason=UNSCORED, check=check)
    if not graded or not 0 <= score <= 1:
        return Result(passed=None, check=check, score=score, facts=facts)
    if score == 1:
        return Result(passed=True, check=check, score=score, facts=facts)
    reason = "PARTIAL" if score else "INCORRECT"
    return Result(passed=False, reason=reason, check=check, score=score, facts=facts)


def noted(item: Result, **facts: Any) -> Result:
    return item.model_copy(update={"facts": item.facts | facts})


def edited(item: Result, before: float | None) -> Result:
    """`item` with the score that it had before someone changed it, if that was another."""
    if before == item.score:
        return item
    return noted(item, **{BEFORE: None if before is None else spelt(before)})


def usage_of(counts: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, int] | None:
    """`names` maps the tool's words for tokens to ours."""
    given = {ours: token_count(counts.get(theirs)) for theirs, ours in names.items()}
    return {name: count for name, count in given.items() if count} or None


def milliseconds(seconds: Any) -> float | None:
    given = number(seconds)
    return round(given * 1000, 3) if given and 0 < given < MAX_SAFE_INTEGER / 1000 else None


def latency(given_ms: Any) -> float | None:
    found = number(given_ms)
    return found if found is not None and 0 <= found <= MAX_SAFE_INTEGER else None


def insufficient(code: str, message: str, count: int | None = None) -> Limitation:
    return Limitation(code=code, message=message, count=count, insufficient=True)


def contradiction(message: str) -> Limitation:
    return insufficient(CONTRADICTION, message)


def scores_edited(count: int) -> Limitation:
    message = f"The scores of {count:,} samples were changed after grading."
    return Limitation(code="SCORES_EDITED", message=message, count=count)


class _Survey:
    """All that one reading of the samples tells. `places` has each trial's place among them."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self.places: dict[tuple[str, int], int] = {}
        self.first_places: dict[str, int] = {}
        self.models: Counter[str | None] = Counter()
        self.infinite, self.has_wrong_scores = 0, False
        for place, sample in enumerate(samples):
            if self.places.setdefault((sample.case, sample.repeat), place) != place:
                problem = f"it has sample {sample.case!r} twice"
                raise InputError("DUPLICATE_CASE", problem, AS_WRITTEN)
            self.first_places.setdefault(sample.case, place)
            if sample.answer.error is None:
                self.models[sample.answer.model] += 1
            self.infinite += any(math.isinf(item.score or 0) for item in sample.items)
            self.has_wrong_scores |= any(GIVES in item.facts for item in sample.items)


def _remarks(log: Log, survey: _Survey) -> Iterator[Limitation]:
    yield from log.limitations
    if 0 < log.cases_run < log.cases_in_all:
        message = f"It ran only {log.cases_run:,} of {log.cases_in_all:,} samples in its dataset."
        left_out = log.cases_in_all - log.cases_run
        yield Limitation(code="SAMPLES_LEFT_OUT", message=message, count=left_out)
    if count := survey.infinite:
        message = f"{count:,} of {len(log.samples):,} samples have an infinite score."
        yield Limitation(code="SCORES_INFINITE", message=message, count=count)


def run_of(log: Log, context: Context) -> ImportedRun:
    name = log.screen.name(log.task)
    survey = _Survey(log.samples)
    trials = survey.places
    # In order of ID, so that a shuffled run pins the same dataset.
    cases = sorted(survey.first_places, key=lambda case: (len(case), utf16_order(case)))
    repeats = 1 + max((repeat for _, repeat in trials), default=0)
    if repeats > MAX_REPEATS:
        raise InputError("BAD_IMPORT", f"it has over {MAX_REPEATS:,} epochs", AS_WRITTEN)
    if len(cases) * repeats > min(MAX_CASES, 10_000 + 100 * len(trials)):
        raise InputError("BAD_IMPORT", f"few of its {repeats:,} epochs have samples", AS_WRITTEN)
    figures = [] if log.lacks_samples else log.figures
    gaps = list(_gaps(log, len(cases), {figure.name for figure in figures}, context.policy))
    runtime, remarks = _runtime(log, survey.models), list(_remarks(log, survey))
    rows = ({**log.samples[survey.first_places[case]].row, "id": case} for case in cases)
    dataset = _dataset(log, name, rows, context.spool)
    declared = Declaration(
        suite=ImportedSuite(log.rules, name, _documents(log, name, figures, context.policy)),
        dataset=dataset,
        runtime=runtime,
        plan=Plan(
            cases=max(len(cases), log.cases_run if log.lacks_samples else 0),
            digest=digest_of_ids(cases),
            repeats=repeats,
        ),
        source="imported",
        totals_only=bool(gaps),
        policy_chosen_after=context.policy is not None,
        source_file=log.source_file,
        scorers=public_scorers(log.scorers, log.screen),
    )

    def work() -> Iterator[Job | TotalsReported]:
        yield from _totals(log, runtime, [*remarks, *gaps])
        for row in dataset.rows if isinstance(dataset, Dataset) else ():
            case, pinned = row.id, row.parse()
            for repeat in range(repeats):
                if (place := trials.get((case, repeat))) is not None:
                    yield job_of(log.samples[place], pinned, runtime, log.screen)
                elif not log.lacks_samples:
                    absent = Sample(case, repeat, {}, _NOT_RUN, [])
                    yield job_of(absent, {}, runtime, log.screen)

    findings = [each.code for each in remarks] + ["SUBMITTED"] * log.is_submitted
    if survey.has_wrong_scores:
        findings.append(WRONG_SCORES)
    findings += ["STEPS"] * any(each.answer.steps for each in log.samples)
    return ImportedRun(
        declared,
        work(),
        part=log.part,
        findings=findings,
        redactor=log.screen.redactor,
        started_at=log.started_at,
    )


def _gaps(log: Log, cases: int, known: set[str], policy: Document | None) -> Iterator[Limitation]:
    """Why the run is only the tool's word. Under a policy, only the gated figures matter."""
    if policy and (log.reported or log.figures):
        require_metrics(policy, {**log.reported, **{each.name: None for each in log.figures}})
    needed = [name for name in log.reported if name not in log.secondary]
    if policy:
        needed = list(dict.fromkeys(each["metric"] for each in policy.body["thresholds"]))
    if log.lacks_samples or not cases:
        held = f"{cases:,} of its {log.cases_run:,} cases" if cases else "none"
        message = f"Samples are missing (it has {held}), so its figures are the tool's word."
        yield insufficient("SAMPLES_MISSING", message)
    elif unknown := [name for name in needed if name not in known]:
        message = f"There is no known way from the samples to {', '.join(unknown[:3])}."
        yield insufficient("AGGREGATION_UNKNOWN", message, len(unknown))


def _runtime(log: Log, names: Counter[str | None]) -> Runtime:
    """An API answers an alias with a dated name, so the commonest name back is the expected one."""
    model = log.screen.model(log.model)
    expected = log.screen.model(
        max(names, key=lambda n: (names[n], n or ""), default=None) or model
    )
    return Runtime(
        provider=log.screen.model(log.provider),
        model=model,
        adapter=log.rules.partition(".")[0],
        expected_model=None if expected == model else expected,
        settings=log.settings,
    )


def _documents(
    log: Log, name: str, figures: list[Figure], policy: Document | None
) -> dict[str, Document]:
    # With no version of their own they go by their digests, and so never conflict.
    criteria = {"figures": [figure.model_dump(exclude_none=True) for figure in figures]}
    documents = {"criteria": Document.of("criteria", name, None, criteria)}
    if log.prompt is not None:
        documents["prompt"] = Document.of("prompt", name, None, log.screen.content(log.prompt))
    return documents | ({"policy": policy} if policy else {})


def _dataset(log: Log, name: str, cases: Iterable[dict[str, Any]], spool: Spool) -> Dataset | Pin:
    hasher, rows = DatasetHasher({}), Spooled[Row](spool)
    for case in cases:
        hasher.add(body := canonical(log.screen.content(case)))
        rows.append(Row(case["id"], body))
    found = hasher.digest() if rows else digest({"task": name, "cases": log.cases_run})
    pin = Pin(kind="dataset", name=name, version=found, digest=found)
    return Dataset(pin, {}, rows, None) if rows else pin


def totals_of(log: Log, runtime: Runtime) -> Iterator[TotalsReported]:
    """For a run whose samples were recorded as they came."""
    return _totals(log, runtime, list(_remarks(log, _Survey(log.samples))))


def _totals(log: Log, runtime: Runtime, limitations: list[Limitation]) -> Iterator[TotalsReported]:
    yield TotalsReported(
        limitations=limitations,
        observed_providers=[runtime.provider],
        observed_models=[runtime.expected_model or runtime.model],
    )
    figures = iter(log.reported.items())
    while some := list(islice(figures, _FIGURES_PER_EVENT)):
        yield TotalsReported(metrics={name: Metric(value=value) for name, value in some})


def job_of(sample: Sample, pinned: Mapping[str, Any], runtime: Runtime, screen: Screen) -> Job:
    """`pinned` is the sample's case as the dataset holds it."""
    case, repeat, row, answer, items, code, facts, is_altered = sample
    if {**row, "id": case} != {**pinned, "id": case}:
        items = list(map(unrepeatable, items))
    # Text goes as it is, since content can hold what a canonical form cannot.
    output = answer.output if isinstance(answer.output, str) else storable(answer.output)
    model = screen.model(answer.model) if answer.model else runtime.expected_model or runtime.model
    details = None
    if answer.error is None and any(each.passed is False and not each.undecided for each in items):
        shown = {"expected": row["target"], "output": answer_in(output) or ""}
        details = [{"case": case} | {key: screen.excerpt(text) for key, text in shown.items()}]
    cut_short = None if answer.error else code
    judged = ComparatorJudged(
        case=case, repeat=repeat, results=items, cut_short=cut_short, facts=facts
    )
    steps = [step._replace(model=step.model and screen.model(step.model)) for step in answer.steps]
    answer = answer._replace(steps=steps, output=output, provider=runtime.provider, model=model)
    judgement = Judgement(None, judged, details)
    return Job(Case(case, None), repeat, answer, judgement=judgement, is_altered=is_altered)
