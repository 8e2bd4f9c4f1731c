"""One thread that does all the reading of evidence, so that no request has to wait for long.

A page asks for the results of jobs, and waits briefly. It is then shown with what there is: a whole
result, one from before the ledger grew, a part of one, or none. An erasure drops every result.
The evidence is open only while there are jobs, since an open reader holds back a purge.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar, cast

from evalledger.domain.entries import Entry
from evalledger.domain.errors import EvidenceError
from evalledger.domain.evidence import Evidence
from evalledger.projections.gate.decision import Gate
from evalledger.reports.dossier import Dossier
from evalledger.reports.superseding import Terms
from evalledger.sharing.disclosure import Disclosed, Disclosure
from evalledger.viewer.sources import Opened, Source, State

PATIENCE_SECONDS = 0.4
_MOST_AWAITED = 200
_MOST_LARGE_RESULTS = 12
_STRETCH_SECONDS, _GIVING_WAY_SECONDS = 0.1, 0.5
_STOPPING_SECONDS = 5

T = TypeVar("T")


class Job(NamedTuple, Generic[T]):
    """`work` is also given the job's earlier result, if any. Only a few large results are kept."""

    key: Hashable
    work: Callable[["Sitting", T | None], T]
    is_large: bool = False


@dataclass(frozen=True)
class _Result:
    state: State
    value: Any = None
    error: Exception | None = None
    is_whole: bool = True

    def answers(self, state: State) -> bool:
        return self.is_whole and self.state.size >= state.size


class _Interrupted(Exception):
    """The viewer is closing, or something was erased."""


class _Watched:
    """Evidence whose reader looks up now and then, to let pages be drawn or to stop."""

    def __init__(self, checker: "Checker", opened: Opened) -> None:
        self._checker, self._evidence, self._state = checker, opened.evidence, opened.state
        self._looked_up_at = time.monotonic()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._evidence, name)

    def read(self, stream: str) -> Iterator[Entry]:
        for entry in self._evidence.read(stream):
            if time.monotonic() - self._looked_up_at > _STRETCH_SECONDS:
                self._look_up()
            yield entry

    def _look_up(self) -> None:
        self._checker.give_way()
        if self._checker.is_closed or self._checker.state().erasures > self._state.erasures:
            raise _Interrupted
        self._looked_up_at = time.monotonic()


class Sitting:
    """The evidence at one state, as jobs see it."""

    def __init__(self, checker: "Checker", opened: Opened) -> None:
        self._checker, self._opened, self.state = checker, opened, opened.state
        source = self.source = checker.source
        self.evidence = cast(Evidence, _Watched(checker, opened))
        view = Disclosed(opened.evidence, Disclosure(content=True))
        self.dossier = Dossier(view, source.origin, source.complete, opened.runs)
        self.terms = Terms(self.evidence)
        self.gate = Gate(
            self.evidence,
            is_bundle=source.origin != "ledger",
            complete=source.complete,
            replays=source.replays,
        )

    def rule_out_damage(self) -> None:
        self.source.rule_out_damage(self._opened.evidence)

    def publish(self, job: Job[T], part: T) -> None:
        """Let pages have a result that is still being filled in."""
        self._checker.keep(job, _Result(self.state, part, is_whole=False))

    def do(self, job: Job[T]) -> T:
        earlier = self._checker.result(job)
        if earlier and earlier.answers(self.state) and not earlier.error:
            return cast(T, earlier.value)
        value = job.work(self, earlier.value if earlier and earlier.is_whole else None)
        self._checker.keep(job, _Result(self.state, value))
        return value


class _Wish(NamedTuple):
    job: Job[Any]
    state: State
    urgency: tuple[int, ...] = ()


class Checker:
    """Once it has found the evidence damaged, it answers every page with that `damage`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.damage: EvidenceError | None = None
        self.is_closed = False
        self._changed = threading.Condition()
        self._erasures = self._drawing = 0
        self._small: dict[Hashable, _Result] = {}
        self._large: OrderedDict[Hashable, _Result] = OrderedDict()
        self._urgent: dict[Hashable, _Wish] = {}
        self._backlog: OrderedDict[Hashable, _Wish] = OrderedDict()
        self._thread = threading.Thread(target=self._work, name="checker", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()
        self._thread.join(_STOPPING_SECONDS)

    def count_drawing(self, more: int) -> None:
        """Requests that are being answered, and so want the interpreter to themselves."""
        with self._changed:
            self._drawing += more
            self._changed.notify_all()

    def give_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._drawing, _GIVING_WAY_SECONDS)

    def state(self) -> State:
        if self.damage:
            raise self.damage.with_traceback(None)
        return self._noted(self.source.state())

    def _noted(self, state: State) -> State:
        with self._changed:
            if state.erasures > self._erasures:
                self._erasures = state.erasures
                self._small.clear()
                self._large.clear()
        return state

    def _results(self, job: Job[Any]) -> dict[Hashable, _Result]:
        return self._large if job.is_large else self._small

    def result(self, job: Job[Any]) -> _Result | None:
        with self._changed:
            if job.key in self._large:
                self._large.move_to_end(job.key)
            return self._results(job).get(job.key)

    def keep(self, job: Job[Any], result: _Result) -> None:
        with self._changed:
            if result.state.erasures == self._erasures:
                self._results(job)[job.key] = result
            if len(self._large) > _MOST_LARGE_RESULTS:
                self._large.popitem(last=False)
            self._changed.notify_all()

    def ask(
        self, jobs: list[Job[T]], state: State, urgency: tuple[int, ...], patience: float | None
    ) -> list[_Result | None]:
        """With no `urgency` they join the backlog, where those that have no result go first."""

        def is_done(job: Job[T]) -> bool:
            return bool((found := self.result(job)) and found.answers(state))

        with self._changed:
            undone = [job for job in jobs if not is_done(job)]
            for job in reversed(undone):
                (self._urgent if urgency else self._backlog)[job.key] = _Wish(job, state, urgency)
                if not urgency and not self.result(job):
                    self._backlog.move_to_end(job.key, last=False)
            self._changed.notify_all()
            if len(undone) <= _MOST_AWAITED:
                self.count_drawing(-1)
                self._changed.wait_for(lambda: self.damage or all(map(is_done, undone)), patience)
                self.count_drawing(1)
            if self.damage:
                raise self.damage.with_traceback(None)
            results = list(map(self.result, jobs))
            failed = [(job, e.error) for job, e in zip(jobs, results, strict=True) if e and e.error]
            for job, _ in failed:
                del self._results(job)[job.key]  # To try them again.
            if failed:
                raise failed[0][1]
            return results

    def _next(self) -> _Wish | None:
        with self._changed:
            urgent = max(self._urgent.values(), key=lambda wish: wish.urgency, default=None)
            return None if self.is_closed else urgent or next(iter(self._backlog.values()), None)

    def _strike(self, wish: _Wish) -> None:
        """Unless it has since been wished for at a later state."""
        with self._changed:
            for wishes in (self._urgent, self._backlog):
                if wishes.get(wish.job.key, wish).state <= wish.state:
                    wishes.pop(wish.job.key, None)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.is_closed or self._next())
                if (wish := self._next()) is None:
                    return
            try:
                with suppress(_Interrupted), self.source.opened() as opened:
                    self._noted(opened.state)
                    sitting = Sitting(self, opened)
                    while (due := self._next()) and due.state.size <= opened.state.size:
                        sitting.do((wish := due).job)
                        self._strike(wish)
            except Exception as error:
                self.damage = error if isinstance(error, EvidenceError) else self.damage
                self._strike(wish)
                self.keep(wish.job, _Result(wish.state, error=error))
                if self.damage:
                    return


class Visit:
    """One request's dealings with the checker, until it is closed. The newest visit goes first."""

    _numbers = count()

    def __init__(self, checker: Checker, *, is_patient: bool = False) -> None:
        self._deadline = None if is_patient else time.monotonic() + PATIENCE_SECONDS
        self._checker, self._number, self._asked = checker, next(self._numbers), count()
        self.state = checker.state()
        #: How many of the results that it asked for are missing, or only in part.
        self.unfinished = 0
        #: The size of the ledger when the oldest of them was worked out.
        self.checked_size = self.state.size
        checker.count_drawing(1)

    def close(self) -> None:
        self._checker.count_drawing(-1)

    def _values(self, jobs: list[Job[T]], urgency: tuple[int, ...]) -> list[T | None]:
        patience = self._deadline and max(0, self._deadline - time.monotonic())
        results = self._checker.ask(jobs, self.state, urgency, patience)
        for found in results:
            self.unfinished += not (found and found.is_whole)
            if found:
                self.checked_size = min(self.checked_size, found.state.size)
        return [found.value if found else None for found in results]

    def get(self, job: Job[T]) -> T | None:
        return self._values([job], (self._number, -next(self._asked)))[0]

    def get_many(self, jobs: Iterable[Job[T]]) -> list[T | None]:
        """These give way to every job that a page needs by itself."""
        return self._values(list(jobs), ())
