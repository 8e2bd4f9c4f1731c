"""Putting trials to a provider and a judge, and writing down each attempt as it happens."""

import asyncio
import logging
import random
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

from evalledger.domain.entries import Draft
from evalledger.domain.events import CallStarted
from evalledger.domain.suites.base import Request
from evalledger.domain.trials import Answer
from evalledger.providers.sampling import with_overrides
from evalledger.recording.drafting import Calls, Job
from evalledger.recording.journal import Journal
from evalledger.recording.parties import Parties, Party
from evalledger.recording.writer import RunWriter

_TRANSIENT = ("NETWORK_ERROR", "PROVIDER_ERROR", "PROVIDER_UNAVAILABLE", "RATE_LIMITED", "TIMEOUT")
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 60
_ADVICE = {
    "AUTH_ERROR": "Name the variable that holds the key with --api-key-env.",
    "CONFIGURATION_ERROR": "The endpoint redirects. Give the URL that it leads to.",
    "MODEL_NOT_FOUND": "Check --model, and that the endpoint ends as the API's base does: /v1.",
    "NETWORK_ERROR": "Check that the server is up, and that its certificate is trusted.",
    "OUTPUT_TRUNCATED": "Raise max_tokens.",
    "RATE_LIMITED": "Lower --concurrency, or allow --retries.",
    "TIMEOUT": "Raise --timeout, or lower --concurrency.",
}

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
        self._clients = parties.clients
        self._settings = parties.workspace.settings
        self._finished = 0
        self._warned: set[tuple[Party, str]] = set()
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
            await asyncio.wrap_future(await self._trial(job))

        return self._start(durably())

    def run(self, jobs: Iterator[Job], progress: Callable[[int], None]) -> None:
        work, is_last = self._start(self._work_through(jobs)), False
        while not is_last:
            is_last = bool(wait([work], 0.1).done)
            progress(self._finished)
        work.result()

    async def _work_through(self, jobs: Iterator[Job]) -> None:
        # Twice the connections, so that a call is announced while the one before is in flight.
        await asyncio.gather(*(self._work(jobs) for _ in range(2 * self._settings.concurrency)))

    async def _work(self, jobs: Iterator[Job]) -> None:
        for job in jobs:
            written = await self._trial(job)
            if job.answer:
                # Nothing else here waits for the disk, and the queue must stay short.
                await asyncio.wrap_future(written)
            self._finished += 1

    async def _trial(self, job: Job) -> Future[None]:
        for attempt in job.failed_attempts:
            self._journal.write(partial(self._replies, job, {None: attempt}))
        held = Held()
        answer, gradings = await self._answer(job, held), {}
        for check, request in self._suite.judge_requests(job.case, answer).items():
            if check in job.gradings:
                gradings[check] = held[check] = job.gradings[check]
            else:
                gradings[check] = await self._ask(job, check, request, held)
        return self._journal.write(partial(self._judged, job, held, answer, gradings))

    async def _answer(self, job: Job, held: Held) -> Answer:
        if job.answer is None:
            request = self._suite.request(job.case)
            settings = with_overrides(request.settings, self._started.runtime)
            return await self._ask(job, None, Request(request.messages, settings), held)
        if None in job.recorded:
            return job.recorded[None]
        held[None] = self._drafter.settled(job.case, job.answer)
        return held[None]

    async def _ask(self, job: Job, judge: str | None, request: Request, held: Held) -> Answer:
        """The last attempt is left in `held`, to be written with whatever the trial does next."""
        earlier, retries = job.recorded.get(judge), self._settings.retries
        if earlier and earlier.error not in _TRANSIENT:
            return earlier
        attempt = int(earlier is not None)
        if earlier and attempt > retries:
            return earlier
        party: Party = "model" if judge is None else "judge"
        while True:
            # An answer that is not kept must be written with its judgement, or never be judged.
            ready = {n: held.pop(n) for n in list(held) if self._drafter.is_kept(held[n])}
            announced = self._journal.write(partial(self._announced, job, ready, judge))
            await asyncio.wrap_future(announced)
            answer, retry_after = await self._clients[party].ask(request)
            answer = self._drafter.settled(job.case, answer, judge)
            if judge is None:
                answer = answer._replace(provider=self._started.runtime.provider)
            if answer.error not in _TRANSIENT or attempt >= retries:
                self._warn(answer.error, party)
                held[judge] = answer
                return answer
            self._journal.write(partial(self._replies, job, {judge: answer}))
            backoff = _FIRST_WAIT_SECONDS * 2**attempt * random.uniform(0.5, 1)
            await asyncio.sleep(
                min(backoff if retry_after is None else retry_after, _LONGEST_WAIT_SECONDS)
            )
            attempt += 1

    def _warn(self, code: str | None, party: Party) -> None:
        if code and (party, code) not in self._warned:
            self._warned.add((party, code))
            advice = _ADVICE.get(code, "") if party == "model" else ""
            logger.warning("A call to the %s failed with %s. %s", party, code, advice)

    def _replies(self, job: Job, calls: Calls) -> Iterator[Draft]:
        for judge, answer in calls.items():
            yield from self._drafter.reply(job.case, job.repeat, answer, judge)

    def _announced(self, job: Job, calls: Calls, judge: str | None) -> Iterator[Draft]:
        yield from self._replies(job, calls)
        yield Draft(self._stream, CallStarted(case=job.case.id, repeat=job.repeat, judge=judge))

    def _judged(
        self, job: Job, calls: Calls, answer: Answer, gradings: Mapping[str, Answer]
    ) -> Iterator[Draft]:
        yield from self._replies(job, calls)
        yield from self._drafter.judged(job.case, job.repeat, answer, gradings)
