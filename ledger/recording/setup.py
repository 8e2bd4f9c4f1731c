"""What a run is about, settled before anything is written: its suite, dataset and runtime."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.evidence import Evidence
from evalledger.domain.identity import Runtime
from evalledger.domain.pins import Dataset
from evalledger.domain.redaction import without_folders
from evalledger.domain.suites.base import Case, Suite
from evalledger.domain.suites.registry import suite_made_for
from evalledger.inputs.answers import Attempts
from evalledger.inputs.source import SuiteSource
from evalledger.inputs.subjects import what_ships, with_subject
from evalledger.projections.pins import read_dataset
from evalledger.providers.endpoints import host_of
from evalledger.recording.datasets import DatasetReference, choose_dataset, find_base
from evalledger.recording.drafting import Job
from evalledger.recording.tasks import name_of
from evalledger.workspace.config import Settings

_FIRST_FEW = 500


@dataclass(frozen=True)
class Setup:
    """`live_cases` are the IDs of the cases without a fixture, in the dataset's order.

    `erased` are the cases that were left out of `dataset`, as their text is gone.
    """

    suite_source: SuiteSource
    dataset: Dataset
    base: Dataset | None
    live_cases: dict[str, None]
    #: Names the dataset in a message.
    place: object
    erased: frozenset[str] = frozenset()

    @property
    def suite(self) -> Suite:
        return self.suite_source.suite

    def cases(self) -> Iterator[Case]:
        """Made afresh each time, because a large dataset made ready would fill the memory."""
        try:
            yield from _cases(self.suite, self.dataset, self.base)
        except InputError as error:
            raise error.at(self.place) from error

    def jobs(
        self, planned: Container[str], repeats: int, answers: Mapping[tuple[str, int], Attempts]
    ) -> Iterator[Job]:
        """Each planned trial, with its answer if that is a fixture or among `answers`."""
        for case in self.cases():
            for repeat in range(repeats) if case.id in planned else ():
                if attempts := answers.get((case.id, repeat)):
                    yield Job(case, repeat, attempts[-1], attempts[:-1])
                else:
                    yield Job(case, repeat, case.fixture)


def declared_runtime(settings: Settings, *, live: bool = False, repeats: int = 1) -> Runtime:
    """`live` is for a run that asks an endpoint or a target, and `repeats` for one that doesn't."""
    model = settings.model or (name_of(settings.target) if live and settings.target else None)
    if model is None:
        raise InputError("NO_MODEL", "the model is not named", "Name it with --model.")
    repeated: dict[str, Any] = {"repeats": repeats} if repeats > 1 else {}
    runtime = Runtime(
        provider=settings.provider,
        model=without_folders(model),
        adapter=settings.adapter or settings.provider,
        expected_model=settings.expect_model and without_folders(settings.expect_model),
        settings=_live_settings(settings) if live else repeated,
    )
    return with_subject(runtime, what_ships(settings))


def _live_settings(settings: Settings) -> dict[str, Any]:
    if settings.target:
        asked = {"target": name_of(settings.target)}
    else:
        assert settings.endpoint is not None
        asked = {"host": host_of(settings.endpoint)}
        asked |= {} if settings.api == "chat" else {"api": settings.api}
    sampling = settings.model_dump(include={"temperature", "max_tokens", "seed"}, exclude_none=True)
    return {
        **asked,
        "repeats": settings.repeat,
        "retries": settings.retries,
        **({"sampling": sampling} if sampling else {}),
    }


def require_rules(suite: Suite) -> None:
    if not suite.can_judge:
        raise InputError(
            "CANNOT_JUDGE",
            f"the rules of {suite.name} cannot run here",
            suite.instead_of_judging,
        )


def prepare(
    evidence: Evidence,
    source: SuiteSource,
    references: Sequence[DatasetReference],
    *,
    allow_erased: bool = False,
    is_one_commit: bool = False,
) -> Setup:
    """Find the dataset and its base, and check every case.

    A run that `is_one_commit` loses nothing by meeting a bad case late, so only its first few are.
    """
    chosen, given = choose_dataset(evidence, source, references)
    dataset = chosen if isinstance(chosen, Dataset) else read_dataset(evidence, chosen)
    base = find_base(evidence, dataset, given)
    sources = [ref for ref, each in zip(references, given, strict=True) if each is chosen]
    place = sources[0] if sources and not isinstance(sources[0], Dataset) else dataset.pin
    erased = frozenset[str]()
    if allow_erased:
        lost = {row.id for row in base.rows if row.body is None} if base else set()
        erased = frozenset(r.id for r in dataset.rows if r.body is None or r.base_case in lost)
        dataset, base = _without(dataset, erased), _without(base, lost) if base else None
    try:
        source = replace(source, suite=source.suite.for_dataset(dataset))
    except InputError as error:
        raise error.at(place) from error
    if is_one_commit and not source.suite.may_have_fixtures:
        check_cases(source.suite, dataset, base, place, _FIRST_FEW)
        live = dict.fromkeys(row.id for row in dataset.rows)
    else:
        live = check_cases(source.suite, dataset, base, place)
    return Setup(source, dataset, base, live, place, erased)


def _without(dataset: Dataset, cases: Collection[str]) -> Dataset:
    return replace(dataset, rows=[row for row in dataset.rows if row.id not in cases])


def check_cases(
    suite: Suite, dataset: Dataset, base: Dataset | None, place: object, most: int | None = None
) -> dict[str, None]:
    """Raise for anything that `suite` cannot use. Returns the IDs of the live cases."""
    try:
        for each in filter(None, (dataset, base)):
            if erased := [row.id for row in each.rows if row.body is None]:
                raise InputError(
                    "CONTENT_ERASED",
                    f"the case {erased[0]} of {each.pin} was erased",
                    "Give a file without it, with --dataset. To bring it back, see "
                    "`evalledger readmit --help`.",
                )
        suite.check_dataset(dataset)
        if base and (maker := suite_made_for(base.header)):
            check_cases(maker, base, None, base.pin)
        cases = islice(_cases(suite, dataset, base), most)
        return {case.id: None for case in cases if case.fixture is None}
    except InputError as error:
        raise error.at(place) from error


def _cases(suite: Suite, dataset: Dataset, base: Dataset | None) -> Iterator[Case]:
    base_rows = {row.id: row for row in base.rows} if base else {}
    for row in dataset.rows:
        try:
            base_row = base_rows.get(row.base_case or "")
            if row.base_case and base_row is None:
                raise InputError(
                    "BAD_DATASET", f"the base has no case {row.base_case!r}", "Correct baseCaseId."
                )
            case = suite.case(row.id, row.parse(), base_row.parse() if base_row else None)
        except InputError as error:
            raise error.at(f"case {row.id}") from error
        yield case
