"""Putting trials to a provider and a judge, and writing down each attempt as it happens."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

from evalledger.domain.entries import Draft
from evalledger.domain.events import CallStarted
from evalledger.domain.suites.base import Request
from evalledger.domain.trials import Answer
from evalledger.providers.attempts import Attempt
from evalledger.providers.sampling import with_overrides
from evalledger.recording.drafting import Calls, Job
from evalledger.recording.journal import Journal
from evalledger.recording.pacing import Pace, backoff
from evalledger.recording.parties import Parties, Party
from evalledger.recording.targets import TargetClient
from evalledger.recording.tasks import request_for
from evalledger.recording.troubles import Troubles, is_unanswered
from evalledger.recording.writer import RunWriter

_WAITED_OUT = ("PROVIDER_UNAVAILABLE", "RATE_LIMITED")
_TRANSIENT = (*_WAITED_OUT, "NETWORK_ERROR", "PROVIDER_ERROR", "TARGET_ERROR", "TIMEOUT")
_LONGEST_WAIT_TO_RETRY = 60
_UNASKED = Answer(error="CANCELLED")

logger = logging.getLogger("evalledger")

T = TypeVar("T")
# The attempts of one trial that are not written yet, under the same keys as `Calls`.
Held = dict[str | None, Answer]


class Asking:
    """Its loop has a thread of its own, so the caller may have one running, or press Ctrl-C."""

    def __init__(self, writer: RunWriter, journal: Journal, parties: Parties) -> None:
        self._suite, self._started = writer.fold.suite, writer.fold.started
        self._stream, self._drafter = writer.stream, writer.drafter
        self._journal = journal
        self._parties, self._clients = parties, parties.clients
        self._settings = settings = parties.workspace.settings
        self._finished = 0
        self._troubles = Troubles(parties, self._started, has_answers=writer.fold.has_answers)
        # A harness waits for each of its trials, so only `run` stops early or leaves any open.
        self._is_driving = False
        self._stopped = asyncio.Event()
        self._paces = {
            party: Pace(settings.concurrency, settings.max_wait, self._stopped)
            for party in self._clients
        }
        self._left_open: list[tuple[Job, Answer, Mapping[str, Answer]]] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="evalledger-calls", daemon=True
        )
        self._thread.start()

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def close(self) -> None:
        """Give up the calls in flight."""
        self._start(self._wind_down()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _wind_down(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for client in self._clients.values():
            await client.close()
        await self._loop.shutdown_asyncgens()

    def submit(self, job: Job) -> Future[None]:
        """Done once the trial is durable."""

        async def durably() -> None:
            if written := await self._trial(job):
                await asyncio.wrap_future(written)

        return self._start(durably())

    def run(self, jobs: Iterator[Job], progress: Callable[[int], None]) -> None:
        self._is_driving = True
        work, is_last = self._start(self._work_through(jobs)), False
        while not is_last:
            is_last = bool(wait([work], 0.1).done)
            progress(self._finished)
        work.result()

    def unanswered(self) -> list[Draft]:
        """Judgements, not yet written, of the trials that lack the model's answer or a judge's."""
        drafts = []
        for job, answer, gradings in self._left_open:
            if answer is _UNASKED:
                drafts.append(self._drafter.unasked(job.case, job.repeat, answer))
            drafts += self._drafter.judged(job.case, job.repeat, answer, gradings)
        return drafts

    async def _work_through(self, jobs: Iterator[Job]) -> None:
        # Twice the connections, so that a call is announced while the one before is in flight.
        await asyncio.gather(*(self._work(jobs) for _ in range(2 * self._settings.concurrency)))

    async def _work(self, jobs: Iterator[Job]) -> None:
        for job in jobs:
            written = await self._trial(job)
            if job.answer and written:
                # Nothing else here waits for the disk, and the queue must stay short.
                await asyncio.wrap_future(written)
            self._finished += 1

    async def _trial(self, job: Job) -> Future[None] | None:
        """Returns the trial's last write, if it has one."""
        for attempt in job.failed_attempts:
            self._journal.write(partial(self._replies, job, {None: attempt}))
        held = Held()
        answer, gradings = await self._answer(job, held), {}
        is_open = job.answer is None and self._is_open(job, answer)
        for check, request in self._suite.judge_requests(job.case, answer).items():
            if check in job.gradings:
                gradings[check] = held[check] = job.gradings[check]
                continue
            grading = await self._ask(job, check, request, held)
            is_open |= is_unanswered(grading)
            if grading is not _UNASKED:
                gradings[check] = grading
        can_resume = self._is_driving and self._started.purpose != "rescore"
        if is_open and can_resume and all(map(self._can_wait, held.values())):
            self._left_open.append((job, answer, gradings))
            return self._journal.write(partial(self._replies, job, held)) if held else None
        return self._journal.write(partial(self._judged, job, held, answer, gradings))

    def _is_open(self, job: Job, answer: Answer) -> bool:
        return is_unanswered(answer) and self._drafter.may_ask_again(job.case, job.repeat, answer)

    def _can_wait(self, answer: Answer) -> bool:
        """An answer that is not kept must be written with its judgement, or never be judged."""
        return is_unanswered(answer) or self._drafter.is_kept(answer)

    async def _answer(self, job: Job, held: Held) -> Answer:
        if job.answer is None:
            request = request_for(self._suite, job.case)
            settings = with_overrides(request.settings, self._started.runtime)
            return await self._ask(job, None, Request(request.messages, settings), held)
        if None in job.recorded:
            return job.recorded[None]
        held[None] = self._drafter.settled(job.case, job.answer)
        return held[None]

    async def _ask(self, job: Job, judge: str | None, request: Request, held: Held) -> Answer:
        """The last attempt is left in `held`, to be written with whatever the trial does next."""
        last = job.recorded.get(judge, _UNASKED)
        party: Party = "model" if judge is None else "judge"
        pace, pause, refusals, retries = self._paces[party], None, 0, 0
        most = self._settings.retries
        while is_unanswered(last) and not self._stopped.is_set():
            ready = {n: held.pop(n) for n in list(held) if self._can_wait(held[n])}
            announced = self._journal.write(partial(self._announced, job, ready, judge, pause))
            await asyncio.wrap_future(announced)
            async with pace.turn():
                if self._stopped.is_set():
                    break
                sent_at, attempt = time.monotonic(), await self._attempt(job, judge, request)
                last, pause = attempt.answer, None
                is_refused = last.error in _WAITED_OUT and self._settings.max_wait > 0
                if is_refused:
                    pause = pace.refused(sent_at, attempt.retry_after, refusals)
                    refusals += 1
                if pause is not None:
                    self._troubles.waiting(party, attempt)
                elif last.error in _TRANSIENT and retries < most and self._is_open(job, last):
                    asked = backoff(retries) if attempt.retry_after is None else attempt.retry_after
                    pause, retries = min(asked, _LONGEST_WAIT_TO_RETRY), retries + 1
                else:
                    # Before the turn is given up, so that no call slips past a stop.
                    self._note(party, attempt, job.recorded.get(judge), waited_out=is_refused)
                    held[judge] = last
                    break
            self._journal.write(partial(self._replies, job, {judge: last}))
            await pace.sleep(pause)
        return last

    async def _attempt(self, job: Job, judge: str | None, request: Request) -> Attempt:
        client, runtime = self._clients["judge" if judge else "model"], self._started.runtime
        if isinstance(client, TargetClient):
            attempt = await client.ask(self._parties.tasks.of(job.case, job.repeat, request))
            self._drafter.hold(attempt.secrets)
            answer = attempt.answer._replace(model=runtime.expected_model or runtime.model)
        else:
            answer = (attempt := await client.ask(request)).answer
        if judge is None:
            answer = answer._replace(provider=runtime.provider)
        return attempt._replace(answer=self._drafter.settled(job.case, answer, judge))

    def _note(
        self, party: Party, attempt: Attempt, earlier: Answer | None, *, waited_out: bool
    ) -> None:
        if is_unanswered(attempt.answer):
            as_before = earlier is not None and earlier.error == attempt.answer.error
            why = self._troubles.failed(party, attempt, waited_out=waited_out, as_before=as_before)
        else:
            self._paces[party].answered()
            why = self._troubles.answered(party, attempt)
        if why and self._is_driving and not self._stopped.is_set():
            self._stopped.set()
            logger.warning("No further call is made, since %s", why)

    def _replies(self, job: Job, calls: Calls) -> Iterator[Draft]:
        for judge, answer in calls.items():
            yield from self._drafter.reply(job.case, job.repeat, answer, judge)

    def _announced(
        self, job: Job, calls: Calls, judge: str | None, pause: float | None
    ) -> Iterator[Draft]:
        yield from self._replies(job, calls)
        waited_ms = None if pause is None else round(pause * 1000)
        call = CallStarted(case=job.case.id, repeat=job.repeat, judge=judge, waited_ms=waited_ms)
        yield Draft(self._stream, call)

    def _judged(
        self, job: Job, calls: Calls, answer: Answer, gradings: Mapping[str, Answer]
    ) -> Iterator[Draft]:
        yield from self._replies(job, calls)
        yield from self._drafter.judged(job.case, job.repeat, answer, gradings)
