"""How fast one party is asked: at full speed until it says that it is limited or overloaded."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

_FIRST_WAIT_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.5, 15


def backoff(failures: int) -> float:
    doubled: float = _FIRST_WAIT_SECONDS * 2 ** min(failures, 10)
    return min(doubled, _LONGEST_BACKOFF_SECONDS) * random.uniform(0.5, 1)


class Pace:
    """Halves the calls in flight at each refusal, and adds one for each round of answers.

    Every wait ends early once `stopped` is set.
    """

    def __init__(self, concurrency: int, max_wait: float, stopped: asyncio.Event) -> None:
        self._most = concurrency
        self._max_wait = max_wait
        self._stopped = stopped
        self._allowed = float(concurrency)
        self._slots = asyncio.Semaphore(concurrency)
        # Slots are taken out of use as their calls end.
        self._withheld = 0
        self._not_before = self._slowed_at = 0.0
        self._refused_since: float | None = None

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), seconds)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        await self._slots.acquire()
        try:
            while (left := self._not_before - time.monotonic()) > 0 and not self._stopped.is_set():
                await self.sleep(left)
            yield
        finally:
            self._withheld += 1
            while self._withheld > self._most - int(self._allowed):
                self._withheld -= 1
                self._slots.release()

    def answered(self) -> None:
        self._refused_since = None
        self._allowed = min(self._most, self._allowed + 1 / self._allowed)

    def refused(self, sent_at: float, retry_after: float | None, refusals: int) -> float | None:
        """Seconds until the call may be made again, or None if that is past the bound."""
        now = time.monotonic()
        self._refused_since = self._refused_since or now
        left = self._refused_since + self._max_wait - now
        if left <= 0 or (retry_after or 0) > left + _FIRST_WAIT_SECONDS:
            return None
        # Calls that were in flight together are refused together, which is one signal.
        if sent_at >= self._slowed_at:
            self._allowed, self._slowed_at = max(1, self._allowed / 2), now
        if retry_after is None:
            return min(backoff(refusals), left)
        self._not_before = max(self._not_before, now + retry_after)
        # A provider that keeps on saying "at once" is not hammered.
        return max(retry_after, min(backoff(refusals) / 10, left))
