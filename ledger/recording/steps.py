"""The current trial: where code that knows nothing of a run leaves the steps that it takes.

It is a context variable, so tasks inherit it. A new thread does not, unless it is started with
`asyncio.to_thread` or in a copy of the context.
"""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from evalledger.domain.documents import check_depth, format_content, parse_content
from evalledger.domain.errors import InputError
from evalledger.domain.reasoning import answer_in
from evalledger.domain.redaction import Redactor
from evalledger.domain.transcripts import tool_step
from evalledger.domain.trials import Step

Message = Mapping[str, Any]


class Call(NamedTuple):
    """A call to a model that has begun: its steps, and how often it sent each message."""

    steps: list[Step]
    sent: Counter[bytes]


class Steps:
    """The steps of one trial, in the order in which they began. Any thread may add to it.

    Messages and tool calls are in the form of chat completions.
    """

    def __init__(self) -> None:
        #: The keys that its calls were made with, which must be stored nowhere.
        self.secrets: set[str] = set()
        self._lock = threading.Lock()
        self._groups: list[list[Step]] = []
        self._known: Counter[bytes] = Counter()
        self._awaiting_results: dict[str, deque[Step]] = defaultdict(deque)

    def __iter__(self) -> Iterator[Step]:
        with self._lock:
            redact = Redactor(tuple(self.secrets)).redact if self.secrets else dict
            steps = [step for group in self._groups for step in group]
            return iter([step._replace(content=redact(step.content)) for step in steps])

    def add_tool(
        self, name: str, arguments: Any = None, result: Any = None, *, failed: bool = False
    ) -> None:
        """Note a tool that the application ran unasked, such as a search for documents."""
        content = {"name": name, "arguments": {} if arguments is None else arguments}
        try:
            check_depth(content := content | ({} if result is None else {"result": result}))
            content = parse_content(format_content(content))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError("BAD_TRANSCRIPT", f"the step {name} is not JSON: {error}") from error
        with self._lock:
            self._groups.append([Step("tool", content, failed)])

    def begin_call(self, messages: Sequence[Message]) -> Call:
        """It counts as failed until it is ended. Only what is new in `messages` is kept."""
        sent, new = Counter[bytes](), []
        with self._lock:
            for number, message in enumerate(messages, 1):
                sent[key := _fingerprint(message)] += 1
                # The last message is the question, even if it was asked before.
                is_question = number == len(messages) and message["role"] == "user"
                if is_question or sent[key] > self._known[key]:
                    new += self._unless_accounted_for(message)
            self._known |= sent
            call = Call([Step("provider", {"messages": new, "reply": None}, failed=True)], sent)
            self._groups.append(call.steps)
        return call

    def _unless_accounted_for(self, message: Message) -> list[Message]:
        if message["role"] == "tool":
            if waiting := self._awaiting_results.get(str(message.get("tool_call_id"))):
                waiting.popleft().content["result"] = message.get("content")
                return []
        elif message["role"] == "assistant":
            ids = [str(call.get("id")) for call in message.get("tool_calls", ())]
            if ids and not message.get("content") and set(ids) <= self._awaiting_results.keys():
                return []
            return [answer_in(dict(message))]
        return [message]

    def end_call(self, call: Call, reply: Message, **about: Any) -> None:
        """`reply` is the assistant's message, and `about` has further fields of its `Step`."""
        content = call.steps[0].content | {"reply": answer_in(reply.get("content"))}
        with self._lock:
            call.steps[0] = Step("provider", content, **about)
            for each in reply.get("tool_calls", ()):
                step = tool_step(each["function"]["name"], each["function"].get("arguments"))
                self._awaiting_results[str(each.get("id"))].append(step)
                call.steps.append(step)
            key = _fingerprint(reply)
            self._known[key] = max(self._known[key], call.sent[key] + 1)


def _fingerprint(message: Message) -> bytes:
    """Equal for a reply and for the same reply when it is sent back as history."""
    content = message.get("content")
    if message["role"] == "assistant":
        content = answer_in(content) or [call.get("id") for call in message.get("tool_calls", ())]
    return format_content([message["role"], content, message.get("tool_call_id")])


_current: ContextVar[Steps | None] = ContextVar("evalledger_steps", default=None)


def current_steps() -> Steps | None:
    """The steps of the trial that this code runs in, or None outside any."""
    return _current.get()


@contextmanager
def gather_steps() -> Iterator[Steps]:
    """Make the block a trial, whose steps go to the `Steps` that this gives."""
    token = _current.set(steps := Steps())
    try:
        yield steps
    finally:
        _current.reset(token)
