"""Inspect's logs: one JSON object, or a `.eval` zip that is read one sample at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from zipfile import ZipFile, ZipInfo

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.policy import Limitation
from evalledger.domain.suites.imported.suite import EXCLUDED
from evalledger.domain.trials import Answer
from evalledger.files.archives import ZIP_FAULTS, open_zip, read_member
from evalledger.importing.base import Context, ImportedRun, SourceFile, moment, parse, reading
from evalledger.importing.logs import (
    Log,
    Sample,
    edited,
    insufficient,
    milliseconds,
    noted,
    run_of,
    scored,
    scores_edited,
    usage_of,
)
from evalledger.importing.privacy import Screen
from evalledger.importing.spool import ARRAYS, Spooled
from evalledger.importing.streaming import parse_values
from evalledger.integrations.inspect import transcripts
from evalledger.integrations.inspect.figures import (
    Figures,
    Scored,
    check_of,
    metadata_keys,
    to_score,
    value_for,
)
from evalledger.integrations.inspect.hooked_runs import hooked_run
from evalledger.integrations.inspect.scorers import Scorers
from evalledger.integrations.inspect.settings import settings_of
from evalledger.integrations.inspect.shapes import (
    Entry,
    Header,
    Message,
    Record,
    ReducedScore,
    Reduction,
    Results,
)
from evalledger.integrations.inspect.steps import steps_of_sample

_HEADERS = ("header.json", "_journal/start.json")
_STOPS = {
    "max_tokens": "OUTPUT_TRUNCATED",
    "model_length": "OUTPUT_TRUNCATED",
    "length": "OUTPUT_TRUNCATED",
    "content_filter": "CONTENT_REFUSED",
}
_TOKENS = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "total_tokens": "total_tokens",
}


def read_inspect(source: SourceFile, context: Context) -> list[ImportedRun] | None:
    with reading(source.path):
        if source.is_zip:
            return _read_zip(source, context)
        spec = source.first.get("eval")
        if not isinstance(spec, dict) or not spec.keys() >= {"task", "model"}:
            return None
        log = source.document()
        reader = Reader(parse(Header, log), context)
        for position, record in enumerate(_listed(log.get("samples")), 1):
            reader.add(f"sample {position}", record)
        return [reader.run(lambda: log.get("reductions"))]


def _listed(value: Any) -> Sequence[Any]:
    if not (value is None or isinstance(value, ARRAYS)):
        raise InputError("BAD_IMPORT", "its samples or reductions are not a list")
    return value or []


def _reduction(value: Any) -> Reduction:
    """Without the text that its scores repeat."""
    if isinstance(value, dict) and isinstance(scores := value.get("samples"), Spooled):
        value = value | {"samples": [parse(ReducedScore, each) for each in scores]}
    return parse(Reduction, value)


def _read_zip(source: SourceFile, context: Context) -> list[ImportedRun] | None:
    try:
        with open_zip(source.path) as archive:
            # A retried sample is written again under its name, and the last one counts.
            members = {member.filename: member for member in archive.infolist()}
            header = next((members[name] for name in _HEADERS if name in members), None)
            if header is None:
                if not source.looks_like_a_log:
                    return None
                raise InputError("UNKNOWN_FORMAT", "it is a zip without Inspect's header.json")
            reader = Reader(parse(Header, _member(archive, header)), context)
            for name, member in members.items():
                if name.startswith("samples/") and name.endswith(".json"):
                    reader.add(name, _member(archive, member))
            reductions = members.get("reductions.json")
            return [reader.run(lambda: reductions and _member(archive, reductions))]
    except (*ZIP_FAULTS, OSError) as error:
        raise InputError(
            "TRUNCATED_FILE",
            f"the zip is truncated or damaged ({error})",
            "Copy the file again, or wait until Inspect has finished writing it.",
        ) from error


def _member(archive: ZipFile, member: ZipInfo) -> Any:
    with reading(member.filename):
        return next(parse_values([read_member(archive, member).decode()]), None)


class Reader:
    """Keeps of each sample only what is recorded, and lets the rest go."""

    def __init__(self, header: Header, context: Context) -> None:
        self._header, self._context, spec = header, context, header.eval
        self._results = header.results or Results()
        self._screen = Screen(
            context.redactor,
            connection=spec.model_args,
            other=[
                spec.task_args,
                spec.metadata,
                spec.model_roles,
                [step.params for step in header.plan.steps],
            ],
            public=f"{spec.task} {spec.model}",
        )
        self._metadata_keys = metadata_keys(self._results.scores)
        self._samples = Spooled[Sample](context.spool)
        self._failed: list[bool] = []
        self._scored: list[Scored] = []
        self._graders: set[str] = set()
        self._is_submitted = False
        self._scorers = Scorers(header)
        # A task that is tried again keeps the samples of its first try.
        self._starts = [moment(spec.created), moment((header.stats or {}).get("started_at"))]

    def add(self, place: str, value: Any) -> None:
        with reading(place):
            record = parse(Record, value)
        case, repeat = self._screen.name(str(record.id)), record.epoch - 1
        scores = record.scores or {}
        if record.score and not scores:
            scores = {entry.source: record.score for entry in self._results.scores[:1]}
        values = {scorer: score.value for scorer, score in scores.items()}
        # vitals logs the same made-up grading event for every sample.
        is_vitals = self._header.is_from_vitals
        graded = [] if is_vitals else transcripts.graded_values(record)
        as_graded = all(
            s.history or s.is_excluded or transcripts.is_among(s, graded) for s in scores.values()
        )
        before = transcripts.first_values(scores, graded)
        excluded = {scorer for scorer, score in scores.items() if score.is_excluded}
        self._graders.update(transcripts.grading_models(record))
        metadata = record.metadata or {}
        grouped = {key: str(metadata[key]) for key in self._metadata_keys if key in metadata}
        self._scored.append(Scored(case, repeat, values, grouped, as_graded, before, excluded))

        row = {"input": self._input(record), "target": record.target}
        if record.choices:
            row["choices"] = record.choices
        choice = record.output.choices[0] if record.output.choices else None
        code = _STOPS.get(choice.stop_reason or "") if choice else None
        code = "LIMIT_REACHED" if record.limit else code
        answer, submitted = _answer(record), record.resolved(record.output.completion)
        if submitted and answer.error is None and submitted != answer.output:
            answer, self._is_submitted = answer._replace(output=submitted), True
        answer = answer._replace(steps=steps_of_sample(record))
        sample = Sample(case, repeat, row, answer, [], code)
        plain = (
            scored(name, to_score(values[name])) for name in self._scorers.known if name in values
        )
        items = [self._scorers.rescored(item, record, sample) for item in plain]
        self._samples.append(sample._replace(items=items))
        self._failed.append(answer.error is not None)
        self._starts.append(moment(record.started_at))

    def latest(self) -> Sample:
        """The sample that was added last, for a run that is recorded as it happens."""
        sample = self._samples[-1]
        return sample._replace(items=list(self._items(self._scored[-1], sample.items)))

    def replace_header(self, header: Header) -> None:
        self._header, self._results = header, header.results or Results()

    def _input(self, record: Record) -> Any:
        """Messages lose their random IDs, and an image or other medium is named by its digest."""
        if isinstance(record.input, str):
            return record.resolved(record.input)
        messages = []
        for message in record.input:
            kept: dict[str, Any] = {"role": message.role, "content": _text(message, record)}
            parts = [] if isinstance(message.content, str) else message.content
            media = [part for part in parts if part.get("type") not in ("text", "reasoning")]
            if media:
                bodies = (record.resolved(part.get(str(part.get("type")))) for part in media)
                kept["media"] = list(map(self._screen.digest, bodies))
            messages.append(kept)
        return messages

    def _forget_uncounted_scores(self) -> None:
        """Whether the scores of a failed sample count depends on Inspect's version."""
        pairs = list(zip(self._failed, self._scored, strict=True))
        for scorer, entry in {entry.source: entry for entry in self._results.scores}.items():
            sound = {of.case for has_failed, of in pairs if scorer in of.values and not has_failed}
            failed = [of for has_failed, of in pairs if scorer in of.values and has_failed]
            counted = (entry.scored_samples or 0) + (entry.unscored_samples or 0)
            adds_cases = any(each.case not in sound for each in failed)
            if entry.scored_samples is None or (adds_cases and counted == len(sound)):
                for each in failed:
                    del each.values[scorer]

    def _items(self, sample: Scored, rescored: list[Result]) -> Iterator[Result]:
        """Of a structured value, only the keys that the log has figures for."""
        found = {item.check: item.facts for item in rescored}
        for scorer, value in sample.values.items():
            entries = {
                check_of(entry): entry
                for entry in self._results.scores
                if entry.source == scorer and entry.metrics
                if not isinstance(value, dict) or entry.name in value
            }
            check = self._screen.name(scorer)
            if isinstance(value, list) or (isinstance(value, dict) and not entries):
                yield Result(passed=None, reason="STRUCTURED_VALUE", check=check)
                continue
            for name, entry in (entries or {scorer: Entry(name=scorer)}).items():
                item = scored(self._screen.name(name), to_score(value_for(entry, value)))
                item = noted(item, **found[name]) if name in found else item
                if scorer in sample.before:
                    item = edited(item, to_score(value_for(entry, sample.before[scorer])))
                yield noted(item, **{EXCLUDED: True}) if scorer in sample.excluded else item

    def _lacks_samples(self) -> bool:
        results, spec = self._results, self._header.eval
        if self._header.is_complete and not results.early_stopping:
            planned = len(spec.dataset.sample_ids or []) * (spec.config.epochs or 1)
            return len(self._samples) < max(results.total_samples, planned)
        return self._failed.count(False) < results.completed_samples

    def _limitations(self) -> Iterator[Limitation]:
        status = self._header.status
        if not self._header.is_complete:
            how = {"cancelled": "was cancelled", "error": "ended in an error"}
            yield insufficient("RUN_INCOMPLETE", f"The run {how.get(status, 'was not finished')}.")
        if self._header.invalidated:
            yield insufficient("RUN_INCOMPLETE", "Some of its samples were marked as invalid.")
        if count := sum(bool(each.before) for each in self._scored):
            yield scores_edited(count)
        if count := sum(bool(each.excluded) for each in self._scored):
            message = f"{count:,} samples were excluded by hand, and count against a threshold."
            yield Limitation(code="SAMPLES_EXCLUDED", message=message, count=count)
        if self._results.early_stopping:
            yield Limitation(code="STOPPED_EARLY", message="The task may skip samples by a rule.")

    def run(self, read_reductions: Callable[[], Any]) -> ImportedRun:
        log, eval_id = self.log(read_reductions), self._header.eval.eval_id
        hooked = hooked_run(eval_id, log, self._context) if isinstance(eval_id, str) else None
        return replace(run_of(log, self._context), run_id=hooked)

    def log(self, read_reductions: Callable[[], Any] = list) -> Log:
        @cache
        def reductions() -> list[Reduction]:
            return list(map(_reduction, _listed(read_reductions())))

        self._forget_uncounted_scores()
        spec, screen = self._header.eval, self._screen
        figures = Figures(self._header, self._scored, reductions, screen)
        finished = (
            sample._replace(
                items=list(self._items(of, sample.items)),
                facts={screen.name(k): figures.group_ids[text] for k, text in of.metadata.items()},
            )
            for sample, of in zip(self._samples, self._scored, strict=True)
        )
        samples = Spooled(self._context.spool, finished)
        limit = spec.config.limit if type(spec.config.limit) is int else 0
        epochs = spec.config.epochs or max((1 + each.repeat for each in self._scored), default=1)
        cases_run = self._results.total_samples // epochs
        return Log(
            rules="inspect.v1",
            task=spec.task,
            provider=spec.model.partition("/")[0],
            model=spec.model,
            settings=settings_of(self._header, self._graders, screen),
            screen=screen,
            samples=samples,
            reported=figures.reported,
            figures=figures.known,
            secondary=figures.secondary,
            lacks_samples=self._lacks_samples() or not samples,
            cases_run=max(cases_run, len(spec.dataset.sample_ids or []))
            or limit
            or len({each.case for each in self._scored}),
            cases_in_all=spec.dataset.samples or 0,
            is_submitted=self._is_submitted,
            limitations=list(self._limitations()),
            scorers={each.key: each for each in self._scorers.known.values()},
            started_at=self._starts[0] and min(filter(None, self._starts)),
        )


def _text(message: Message, record: Record) -> str:
    """The text of a message, without the model's reasoning."""
    if isinstance(message.content, str):
        return str(record.resolved(message.content))
    texts = (part.get("text", "") for part in message.content if part.get("type") == "text")
    return "\n".join(str(record.resolved(text)) for text in texts)


def _answer(record: Record) -> Answer:
    tokens: Counter[str] = Counter()
    for counts in record.model_usage.values():
        tokens.update(usage_of(counts, _TOKENS) or {})
    choices, usage = record.output.choices, dict(tokens) or None
    if record.error is not None:
        is_cancelled = str(record.error.get("message")).startswith("CancelledError")
        error = "SAMPLE_ERROR" if choices else "PROVIDER_ERROR"
        return Answer(error="CANCELLED" if is_cancelled else error, usage=usage)
    if not choices:
        return Answer("", usage=usage)
    latency = milliseconds(record.working_time)
    return Answer(
        _text(choices[0].message, record), None, None, record.output.model, latency, usage
    )
