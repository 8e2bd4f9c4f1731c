"""From a trial's answer to its events. It keeps nothing of a trial, so a refusal harms no run."""

import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from evalledger.domain.documents import check_depth, well_formed
from evalledger.domain.entries import Draft, commitment, new_draft
from evalledger.domain.errors import InputError
from evalledger.domain.events import (
    MAX_STEPS,
    Event,
    OutputRecorded,
    ProviderCalled,
    Retain,
    ToolCalled,
)
from evalledger.domain.model import MAX_NAME_LENGTH, built
from evalledger.domain.reasoning import without_reasoning
from evalledger.domain.redaction import Redactor, without_folders
from evalledger.domain.suites.base import Case, Suite
from evalledger.domain.trials import Answer, Judgement, Step, Trial
from evalledger.store.recorder import with_salt

# The last attempts of one trial: the model's under None, and the judge's under each check.
Calls = Mapping[str | None, Answer]


class Job(NamedTuple):
    """One trial, as any source hands it in. The pipeline gets or makes whatever it lacks."""

    case: Case
    repeat: int = 0
    #: None where the model is to be asked.
    answer: Answer | None = None
    failed_attempts: Sequence[Answer] = ()
    #: A judge's replies that are at hand, by check.
    gradings: Mapping[str, Answer] = {}
    #: Stands in for the suite's own, as another tool's scores do.
    judgement: Judgement | None = None
    #: Events with their content, which stand in for the answer where that is not at hand.
    copied: Sequence[tuple[Event, bytes | None]] = ()
    #: What the ledger has already, from before the run stopped.
    recorded: Calls = {}
    #: With a `judgement`: part of the output had to be left out.
    is_altered: bool = False


class Drafter:
    def __init__(self, stream: str, suite: Suite, retain: Retain, redactor: Redactor) -> None:
        self._stream = stream
        self._suite = suite
        self._retain = retain
        self._redactor = redactor
        self._details_redactor = redactor.with_any_home()
        self._names: dict[str | None, str | None] = {None: None}
        self._held: set[str] = set()
        self._holding = threading.Lock()

    def hold(self, secrets: Collection[str]) -> None:
        """Redact these too from now on: keys that came to light during the run."""
        with self._holding:
            if new := set(secrets) - self._held:
                self._held |= new
                self._redactor = self._redactor.holding(*new)
                self._details_redactor = self._details_redactor.holding(*new)

    def settled(self, case: Case, answer: Answer, judge: str | None = None) -> Answer:
        """The answer as it is judged and stored. A dataset's own answers stay as they are."""
        if answer.steps and judge is None and case.data is not None:
            try:
                own = self._suite.without_history(case, answer)
                answer = answer if answer.watched and len(own.steps) < len(answer.steps) else own
            except InputError as error:
                if not answer.watched:
                    raise error.at(f"case {case.id}") from error
        is_own = judge is None and (case.fixture or not self._suite.strips_reasoning)
        return answer if is_own else without_reasoning(answer)

    def may_ask_again(self, case: Case, repeat: int, failed: Answer) -> bool:
        """Not if the steps before the failure have decided a check, as a forbidden call does."""
        if not failed.steps:
            return True
        reply = OutputRecorded(case=case.id, repeat=repeat, error=failed.error)
        judged = self._suite.judge(case, repeat, failed, {}).judged
        return self._suite.is_open(Trial(reply, None, judged))

    def is_kept(self, answer: Answer) -> bool:
        """Whether a resumed run would find the answer in the ledger as it came."""
        texts = [answer.output, *(step.content for step in answer.steps)]
        return self._retain == "all" and not answer.given and self._redactor.redact(texts) == texts

    def trial(self, job: Job) -> list[Draft]:
        """All the events of a trial that needs no call."""
        case, repeat, answer = job[:3]
        drafts = [Draft(self._stream, *each) for each in job.copied] if job.copied else []
        for attempt in job.failed_attempts:
            drafts += self.reply(case, repeat, attempt)
        if job.judgement:
            if answer:
                # Its scores are of the whole text, so they stand whatever is left of that.
                stored = self.settled(case, answer)._replace(error=answer.error)
                altered = job.is_altered or stored.output != answer.output
                drafts += self.reply(case, repeat, stored, altered=altered)
            return drafts + self._ending(job.judgement)
        assert answer is not None
        answer = self.settled(case, answer)
        drafts += self.reply(case, repeat, answer)
        gradings = {}
        for check, grading in job.gradings.items():
            gradings[check] = self.settled(case, grading, check)
            drafts += self.reply(case, repeat, gradings[check], check)
        return drafts + self.judged(case, repeat, answer, gradings)

    def reply(
        self,
        case: Case,
        repeat: int,
        answer: Answer,
        judge: str | None = None,
        *,
        altered: bool = False,
    ) -> list[Draft]:
        """One attempt: its steps, if it has any, and then its output or its error."""
        if len(answer.steps) > MAX_STEPS:
            raise InputError("TOO_MANY_STEPS", f"case {case.id} has over {MAX_STEPS:,} steps")
        steps = answer.steps if judge is None else ()
        drafts = [self._step(case.id, repeat, step) for step in steps] if steps else []
        content, redacted, discarded = None, False, None
        if answer.error is None:
            content, redacted, discarded = self._stored(case.id, answer.output)
        members = {
            "case": case.id,
            "repeat": repeat,
            "judge": judge,
            "fixture": case.fixture is not None,
            "error": answer.error,
            "provider": self._public_name(answer.provider),
            "model": self._public_name(answer.model),
            "latency_ms": answer.latency_ms,
            # A run's usage is the sum over its events, so a total goes only where no part does.
            "usage": None if steps and any(step.usage for step in steps) else answer.usage,
            "redacted": redacted or altered,
            "discarded": discarded,
        }
        event = built(OutputRecorded if steps else ProviderCalled, members)
        drafts.append(new_draft((self._stream, event, content)))
        return drafts

    def unasked(self, case: Case, repeat: int, answer: Answer) -> Draft:
        """Stands for the reply in a trial that the run stopped before. It counts as no call."""
        return Draft(self._stream, OutputRecorded(case=case.id, repeat=repeat, error=answer.error))

    def _step(self, case: str, repeat: int, step: Step) -> Draft:
        content, redacted, discarded = self._stored(case, step.content)
        shared: dict[str, Any] = {"case": case, "repeat": repeat, "latency_ms": step.latency_ms}
        shared |= {"redacted": redacted, "discarded": discarded}
        if step.kind == "tool":
            return Draft(self._stream, ToolCalled(failed=step.failed, **shared), content)
        call = ProviderCalled(
            step=True,
            error="PROVIDER_ERROR" if step.failed else None,
            model=self._public_name(step.model),
            usage=step.usage,
            **shared,
        )
        return Draft(self._stream, call, content)

    def _stored(self, case: str, value: Any) -> tuple[bytes | None, bool, str | None]:
        """The content if the run retains it, whether it was redacted, and else its commitment."""
        try:
            if type(value) is not str:
                check_depth(value)
            content, redacted = self._redactor.content_of(value)
        except (ValueError, TypeError) as error:
            raise InputError(
                "BAD_RESPONSE", f"the output of {case} is not a JSON value: {error}"
            ) from error
        if self._retain == "all":
            return content, redacted, None
        return None, redacted, commitment(with_salt(content))

    def _public_name(self, name: str | None) -> str | None:
        """A name that came back is somebody else's text, on its way into an event."""
        if name not in self._names:
            public = self._redactor.redact(without_folders(well_formed(name)))
            self._names[name] = public[:MAX_NAME_LENGTH] or None
        return self._names[name]

    def judged(
        self, case: Case, repeat: int, answer: Answer, gradings: Mapping[str, Answer]
    ) -> list[Draft]:
        """Judge a settled answer as it came, before any redaction."""
        try:
            return self._ending(self._suite.judge(case, repeat, answer, gradings))
        except InputError as error:
            raise error.at(f"case {case.id}") from error

    def _ending(self, judgement: Judgement) -> list[Draft]:
        details = None
        if judgement.details and self._retain != "none":
            details = self._details_redactor.content_of(judgement.details)[0]
        judged = new_draft((self._stream, judgement.judged, details))
        return [Draft(self._stream, judgement.trust), judged] if judgement.trust else [judged]
