"""Turning answers and judgements into a run's events. Every source of answers goes through here."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from evalledger.domain import streams
from evalledger.domain.authority import attest
from evalledger.domain.documents import check_depth, digest, format_content, well_formed
from evalledger.domain.entries import Draft, commitment
from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.events import (
    Attestation,
    Event,
    Plan,
    ProviderCalled,
    Purpose,
    RunStarted,
    Source,
)
from evalledger.domain.identity import Runtime
from evalledger.domain.model import MAX_NAME_LENGTH, validated
from evalledger.domain.pins import Dataset, Pin, digest_of_ids, pin_of
from evalledger.domain.redaction import Redactor, without_folders
from evalledger.domain.suites.base import Answer, Case, Judgement, Suite
from evalledger.projections.cache import seal_cached
from evalledger.projections.fold import RunFold
from evalledger.projections.run import RecordedRun, run_claim
from evalledger.projections.summary import Summary, summarize, summary_of
from evalledger.recording.pinning import add_pin, is_pinned
from evalledger.store.commit import Commit, with_salt
from evalledger.workspace.opened import Workspace


def plan_for(cases: Collection[str], *, partial: bool = False, repeats: int = 1) -> Plan:
    return Plan(cases=len(cases), digest=digest_of_ids(cases), partial=partial, repeats=repeats)


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A run about to start. A dataset given as a `Pin` is one whose cases are not at hand.

    The fields from `totals_only` on are described on `RunStarted`.
    """

    suite: Suite
    dataset: Dataset | Pin
    base: Dataset | Pin | None = None
    runtime: Runtime
    plan: Plan
    source: Source
    purpose: Purpose = "qualification"
    label: str | None = None
    test_data: bool = False
    totals_only: bool = False
    policy_chosen_after: bool = False
    source_run: str | None = None
    source_file: str | None = None

    @property
    def pins(self) -> dict[str, Pin]:
        datasets = {"dataset": self.dataset, "base": self.base}
        return {
            **{r: pin_of(d) for r, d in datasets.items() if d},
            **{role: document.pin for role, document in self.suite.documents.items()},
        }

    @property
    def identity(self) -> dict[str, Any]:
        return self.suite.identity(self.pins["dataset"], self.runtime)

    def event(self, workspace: Workspace, by: Attestation, unpinned: list[str]) -> RunStarted:
        label, settings = self.label, workspace.settings
        if label is not None and (label == "latest" or not label.isprintable()):
            raise InputError("BAD_LABEL", f"{label!r} cannot be a label", "Choose another.")
        if workspace.redactor.redact(named := [label, self.identity]) != named:
            raise InputError(
                "SECRET_IN_IDENTITY",
                "the label or the identity holds a secret or a private path",
                "Both are public. Check the label, the model's name and the settings.",
            )
        members = {name: v for name, v in vars(self).items() if name in RunStarted.model_fields}
        members |= {
            "suite": self.suite.name,
            "rules": self.suite.rules,
            "rule_versions": dict(self.suite.rule_versions),
            "pins": self.pins,
            "unpinned": unpinned,
            "identity": self.identity,
            "declared_id": digest(self.identity),
            "retain": settings.retain,
            "settings": workspace.config.for_record(self.source, has_judge="judge" in self.pins),
            "by": by,
        }
        return validated(RunStarted, members, "BAD_RUN")


class RunWriter:
    """Makes a run's drafts and folds them as it goes. After a failed commit it must be dropped."""

    def __init__(self, run_id: str, fold: RunFold, redactor: Redactor, position: int) -> None:
        self.run_id = run_id
        self.fold = fold
        self.stream = streams.run_stream(run_id)
        self._redactor = redactor
        self._details_redactor = redactor.with_any_home()
        self._position = position
        self._names: dict[str | None, str | None] = {None: None}

    @classmethod
    def start(
        cls,
        workspace: Workspace,
        commit: Commit,
        declared: Declaration,
        run_id: str | None = None,
        redactor: Redactor | None = None,
    ) -> "RunWriter":
        """Pin what the run needs, and add its first event."""
        run_id = run_id or secrets.token_hex(8)
        if declared.test_data:
            workspace = workspace.with_flags({"test_data": True})
        guard = None if workspace.settings.test_data else workspace.redactor
        for item in (declared.base, declared.dataset, *declared.suite.documents.values()):
            if item is not None and not isinstance(item, Pin):
                add_pin(commit, item, guard)
        unpinned = [role for role, pin in declared.pins.items() if not is_pinned(commit, pin)]
        by = attest(commit.key, *run_claim(run_id, digest(declared.identity)))
        started = declared.event(workspace, by, unpinned)
        writer = cls(run_id, RunFold(started, declared.suite), redactor or workspace.redactor, 0)
        writer.append(commit, [Draft(writer.stream, started)])
        return writer

    def append(self, commit: Commit, drafts: Iterable[Draft]) -> None:
        if commit.head(self.stream).position != self._position:
            raise UnavailableError(
                "RUN_IN_USE", f"another process is writing to run {self.run_id}", "Let it finish."
            )
        commit.add(drafts)
        self._position = commit.head(self.stream).position

    def draft(self, event: Event, content: bytes | None = None) -> Draft:
        self.fold.apply(event)
        return Draft(self.stream, event, content)

    def called(
        self,
        case: str,
        repeat: int,
        answer: Answer,
        *,
        fixture: bool = False,
        judge: str | None = None,
    ) -> Draft:
        """One attempt. The output is stored redacted, and only if the run retains outputs."""
        content = discarded = None
        redacted = False
        if answer.error is None:
            try:
                check_depth(answer.output)
                output = self._redactor.redact(answer.output)
                content, redacted = format_content(output), output != answer.output
            except (ValueError, TypeError) as error:
                raise InputError(
                    "BAD_RESPONSE", f"the output of {case} is not a JSON value: {error}"
                ) from error
            if self.fold.started.retain != "all":
                discarded, content = commitment(with_salt(content)), None
        event = ProviderCalled(
            case=case,
            repeat=repeat,
            judge=judge,
            fixture=fixture,
            error=answer.error,
            provider=self._public_name(answer.provider),
            model=self._public_name(answer.model),
            latency_ms=answer.latency_ms,
            usage=answer.usage,
            redacted=redacted,
            discarded=discarded,
        )
        return self.draft(event, content)

    def _public_name(self, name: str | None) -> str | None:
        """A name that came back is somebody else's text, on its way into an event."""
        if name not in self._names:
            public = self._redactor.redact(without_folders(well_formed(name)))
            self._names[name] = public[:MAX_NAME_LENGTH] or None
        return self._names[name]

    def judged(self, judgement: Judgement) -> tuple[Draft, Draft]:
        details = None
        if judgement.details and self.fold.started.retain != "none":
            details = format_content(self._details_redactor.redact(judgement.details))
        return self.draft(judgement.trust), self.draft(judgement.judged, details)

    def judge(
        self, case: Case, repeat: int, answer: Answer, gradings: Mapping[str, Answer]
    ) -> tuple[Draft, Draft]:
        """Judge the answer as it came, before any redaction."""
        try:
            return self.judged(self.fold.suite.judge(case, repeat, answer, gradings))
        except InputError as error:
            raise error.at(f"case {case.id}") from error

    def trial(self, case: Case, repeat: int, answer: Answer) -> Iterator[Draft]:
        """All the events of a trial that needs no judge."""
        yield self.called(case.id, repeat, answer, fixture=case.fixture is not None)
        yield from self.judge(case, repeat, answer, {})

    def conclude(self, commit: Commit, *, cases: bool = False) -> Summary:
        outcome = self.fold.outcome(final=True)
        self.append(commit, [self.draft(claim) for claim in outcome.claims()])
        commit.tables.cache_outcome(self.stream, seal_cached(self.run_id, outcome, commit.key))
        run = RecordedRun(commit, self.run_id)
        return summarize(run, cases=True) if cases else summary_of(run, outcome, "concluded")
