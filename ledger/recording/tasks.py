"""What a target or a harness is given for each trial."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from evalledger.domain.errors import InputError
from evalledger.domain.pins import Dataset
from evalledger.domain.suites.base import Case, Request, Suite

# A function, or its name as MODULE:FUNCTION.
Target = str | Callable[..., Any]


class Task(NamedTuple):
    """One trial to make. `fields` is the case as the dataset has it.

    `messages` is the rendered prompt, if the suite has one, and `settings` its sampling and tools.
    Both are in the form of chat completions.
    """

    id: str
    repeat: int
    fields: dict[str, Any]
    messages: Sequence[Mapping[str, Any]] = ()
    settings: Mapping[str, Any] = {}

    @property
    def prompt(self) -> Any:
        """The content of the user's last message, or None if there is none."""
        asked = (each["content"] for each in reversed(self.messages) if each["role"] == "user")
        return next(asked, None)


def request_for(suite: Suite, case: Case) -> Request:
    return suite.request(case) if "prompt" in suite.documents else Request([])


class Tasks:
    def __init__(self, suite: Suite, dataset: Dataset) -> None:
        self._suite = suite
        self._rows = {row.id: row for row in dataset.rows}

    def of(self, case: Case, repeat: int, request: Request | None = None) -> Task:
        """A copy, since an agent will add its own turns to the messages."""
        request = deepcopy(request or request_for(self._suite, case))
        fields = self._rows[case.id].parse()
        return Task(case.id, repeat, fields, request.messages, request.settings)


def name_of(target: Target) -> str:
    """The name in the identity. Nothing is imported for it."""
    if isinstance(target, partial):
        return name_of(target.func)
    if not isinstance(target, str):
        named = target if hasattr(target, "__qualname__") else type(target)
        return f"{named.__module__}:{named.__qualname__}"
    module, _, function = target.partition(":")
    if module.endswith(".py") or not all(map(str.isidentifier, f"{module}.{function}".split("."))):
        hint = "For the function `answer` in app/rag.py, give app.rag:answer."
        raise InputError("BAD_TARGET", "the target is not MODULE:FUNCTION", hint)
    return target
