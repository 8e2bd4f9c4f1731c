"""Putting trials to a provider and a judge, and writing down each attempt as it happens."""

import asyncio
import logging
import random
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from evalledger.domain.entries import Draft
from evalledger.domain.events import CallStarted, RunStarted
from evalledger.domain.redaction import Redactor
from evalledger.domain.suites.base import Answer, Case, Request, Suite
from evalledger.providers.client import ChatClient
from evalledger.providers.sampling import with_overrides
from evalledger.recording.journal import Journal
from evalledger.recording.writer import RunWriter
from evalledger.workspace.opened import Progress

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

Party = Literal["model", "judge"]
# The attempts of one trial: the model's under None, and the judge's under each check.
Calls = dict[str | None, Answer]


class Job(NamedTuple):
    """One trial. `given` is an answer that needs no call, from a fixture or a responses file.

    `recorded` holds the last attempts that the ledger has already.
    """

    case: Case
    repeat: int
    given: Answer | None = None
    recorded: Calls = {}


@dataclass
class Asking:
    suite: Suite
    started: RunStarted
    journal: Journal
    redactor: Redactor
    clients: Mapping[Party, ChatClient]
    retries: int
    concurrency: int
    _finished: int = 0
    _warned: set[tuple[Party, str]] = field(default_factory=set)

    def run(self, jobs: Iterable[Job], done_before: int, progress: Progress | None) -> None:
        """The loop has a thread of its own, so the caller may have one running, or press Ctrl-C."""
        plan, stop, has_ended = self.started.plan, Future[None](), threading.Event()
        stop.set_running_or_notify_cancel()
        with ThreadPoolExecutor(1, "evalledger-calls") as thread:
            try:
                work = thread.submit(asyncio.run, self._until(stop, iter(jobs)))
                work.add_done_callback(lambda _: has_ended.set())
                is_last = False
                while not is_last:
                    is_last = has_ended.wait(0.1)
                    if progress:
                        progress(done_before + self._finished, plan.cases * plan.repeats)
            finally:
                stop.set_result(None)
        work.result()

    async def _until(self, stop: Future[None], jobs: Iterator[Job]) -> None:
        async with AsyncExitStack() as stack:
            for client in self.clients.values():
                await stack.enter_async_context(client)
            # Twice the connections, so that a call is announced while the one before is in flight.
            workers = [asyncio.create_task(self._work(jobs)) for _ in range(2 * self.concurrency)]
            finished = asyncio.gather(*workers)
            either = [finished, asyncio.wrap_future(stop)]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
            failure = finished.exception() if finished.done() else None
            for worker in workers:
                worker.cancel()
            await asyncio.gather(finished, *workers, return_exceptions=True)
            if failure:
                raise failure

    async def _work(self, jobs: Iterator[Job]) -> None:
        for job in jobs:
            case, held = job.case, Calls()
            answer = await self._answer(job, held)
            gradings = {}
            for check, request in self.suite.judge_requests(case, answer).items():
                gradings[check] = await self._ask(job, check, request, held)
            written = self.journal.write(partial(_judged, job, held, answer, gradings))
            if job.given:
                # Nothing else here waits for the disk, and the queue must stay short.
                await asyncio.wrap_future(written)
            self._finished += 1

    async def _answer(self, job: Job, held: Calls) -> Answer:
        if job.given is None:
            request = self.suite.request(job.case)
            settings = with_overrides(request.settings, self.started.runtime)
            return await self._ask(job, None, Request(request.messages, settings), held)
        if None in job.recorded:
            return job.recorded[None]
        held[None] = job.given
        return job.given

    def _is_kept(self, answer: Answer) -> bool:
        """Whether a resumed run would find the answer in the ledger as it came."""
        is_whole = self.redactor.redact(answer.output) == answer.output
        return is_whole and self.started.retain == "all"

    async def _ask(self, job: Job, judge: str | None, request: Request, held: Calls) -> Answer:
        """The last attempt is left in `held`, to be written with whatever the trial does next."""
        earlier = job.recorded.get(judge)
        if earlier and earlier.error not in _TRANSIENT:
            return earlier
        attempt = int(earlier is not None)
        if earlier and attempt > self.retries:
            return earlier
        party: Party = "model" if judge is None else "judge"
        while True:
            # An answer that is not kept must be written with its judgement, or never be judged.
            ready = {name: held.pop(name) for name in list(held) if self._is_kept(held[name])}
            await asyncio.wrap_future(self.journal.write(partial(_announced, job, ready, judge)))
            answer, retry_after = await self.clients[party].ask(request)
            if judge is None:
                answer = answer._replace(provider=self.started.runtime.provider)
            if answer.error not in _TRANSIENT or attempt >= self.retries:
                self._warn(answer.error, party)
                held[judge] = answer
                return answer
            self.journal.write(partial(_calls, job, {judge: answer}))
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


def _calls(job: Job, calls: Calls, writer: RunWriter) -> Iterator[Draft]:
    is_fixture = job.case.fixture is not None
    for judge, answer in calls.items():
        yield writer.called(job.case.id, job.repeat, answer, fixture=is_fixture, judge=judge)


def _announced(job: Job, calls: Calls, judge: str | None, writer: RunWriter) -> Iterator[Draft]:
    yield from _calls(job, calls, writer)
    yield writer.draft(CallStarted(case=job.case.id, repeat=job.repeat, judge=judge))


def _judged(
    job: Job, calls: Calls, answer: Answer, gradings: Mapping[str, Answer], writer: RunWriter
) -> Iterator[Draft]:
    yield from _calls(job, calls, writer)
    yield from writer.judge(job.case, job.repeat, answer, gradings)
