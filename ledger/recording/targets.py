"""Asking a Python function. It runs apart from the run's own loop, so it cannot hold that up."""

import asyncio
import inspect
import json
import pkgutil
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from evalledger.domain.errors import InputError
from evalledger.domain.redaction import Redactor
from evalledger.domain.trials import Answer
from evalledger.inputs.responses import as_stored
from evalledger.providers.attempts import Attempt, milliseconds_since
from evalledger.recording.steps import gather_steps
from evalledger.recording.tasks import Target, Task, name_of

# A function that raises one of these had an answer and refused it, so it is not asked again.
_OF_A_BAD_ANSWER = (AssertionError, json.JSONDecodeError, ValidationError)


class _Ending(NamedTuple):
    """An exception travels as a value, since `SystemExit` would stop an event loop."""

    value: Any = None
    raised: BaseException | None = None


def load_target(target: Target, redactor: Redactor) -> Callable[[Task], Any]:
    """Imports from the working folder first, as `python -m` does."""
    name, function = name_of(target), target
    if isinstance(target, str):
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.insert(0, here)
        try:
            function = pkgutil.resolve_name(target)
        except (Exception, SystemExit) as error:
            problem = redactor.redact(f"loading {name} raised {type(error).__name__}: {error}")
            hint = "Run from the folder that holds the module, with its packages installed."
            raise InputError("BAD_TARGET", problem, hint) from None
    hint = "A target takes one argument, the task, and returns the output."
    if not callable(function):
        raise InputError("BAD_TARGET", f"{name} is not a function", hint)
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        raise InputError("BAD_TARGET", f"{name} cannot be called with a task", hint) from None
    except ValueError:
        pass  # Some compiled functions have no signature.
    return function


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the process, since a target's clients stay bound to the loop that first used them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="evalledger-targets", daemon=True).start()
    return loop


def _in_thread(function: Callable[[Task], Any], task: Task) -> Future[_Ending]:
    """A thread of its own, which a call that never returns keeps, and which delays no exit."""
    done = Future[_Ending]()
    done.set_running_or_notify_cancel()

    def call() -> None:
        try:
            done.set_result(_Ending(function(task)))
        except BaseException as error:
            done.set_result(_Ending(raised=error))

    threading.Thread(target=copy_context().run, args=[call], daemon=True).start()
    return done


def _in_loop(start: Callable[[], Awaitable[Any]]) -> Future[_Ending]:
    async def call() -> _Ending:
        try:
            return _Ending(await start())
        except BaseException as error:
            return _Ending(raised=error)

    return asyncio.run_coroutine_threadsafe(call(), _loop())


def _described(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    said = "".join(traceback.format_exception_only(error)).strip()
    return f"{said} ({Path(frame.filename).name}, line {frame.lineno})"


def _attempt(ending: _Ending) -> Attempt:
    if ending.raised is not None:
        code = "OUTPUT_MALFORMED" if isinstance(ending.raised, _OF_A_BAD_ANSWER) else "TARGET_ERROR"
        return Attempt(Answer(error=code), complaint=_described(ending.raised))
    try:
        is_model = isinstance(output := ending.value, BaseModel)
        return Attempt(Answer(as_stored(output.model_dump(mode="json") if is_model else output)))
    except (InputError, ValueError) as error:
        # It did answer, so it is not asked again.
        return Attempt(Answer(error="OUTPUT_MALFORMED"), complaint=str(error))


class TargetClient:
    def __init__(self, function: Callable[[Task], Any], timeout: float) -> None:
        self._function = function
        self._timeout = timeout

    async def close(self) -> None:
        """It holds nothing open."""

    async def ask(self, task: Task) -> Attempt:
        """A failure is an answer with an error code, and raises nothing."""
        began = time.perf_counter()
        with gather_steps() as steps:
            try:
                async with asyncio.timeout(self._timeout):
                    attempt = _attempt(await self._call(task))
            except TimeoutError:
                attempt = Attempt(Answer(error="TIMEOUT"))
        latency_ms = milliseconds_since(began)
        answer = attempt.answer._replace(latency_ms=latency_ms, steps=list(steps), watched=True)
        return attempt._replace(answer=answer, secrets=tuple(steps.secrets))

    async def _call(self, task: Task) -> _Ending:
        if inspect.iscoroutinefunction(self._function):
            return await asyncio.wrap_future(_in_loop(lambda: self._function(task)))
        ending = await asyncio.wrap_future(_in_thread(self._function, task))
        if inspect.isawaitable(ending.value):
            return await asyncio.wrap_future(_in_loop(lambda: ending.value))
        return ending
