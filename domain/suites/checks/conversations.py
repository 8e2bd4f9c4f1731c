"""A case's own messages: making them from the prompt, and telling them from what the agent did."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from evalledger.domain.documents import parse_json
from evalledger.domain.errors import InputError
from evalledger.domain.reasoning import answer_in
from evalledger.domain.suites.checks.templates import FIELD, Fields, evaluate, is_plain, render
from evalledger.domain.suites.outputs import as_text
from evalledger.domain.transcripts import last_reply, steps_of
from evalledger.domain.trials import Answer, Step

Message = dict[str, Any]

_INSTRUCTING = ("system", "developer")
_ROLES = (*_INSTRUCTING, "user", "assistant", "tool")
_QUESTION_FIELDS = ("question", "input", "prompt")
_SHAPE = 'A history is a list of messages, such as [{"role": "user", "content": "Hello"}].'


class Conversation(NamedTuple):
    """What the model is sent. The messages from `own` on are the case's history and question."""

    messages: list[Message] = []
    own: int = 0

    def question(self, row: Fields) -> Any:
        """What a judge is shown by default, which leaves out instructions and worked examples."""
        asked = [each for each in self.messages[self.own :] if each["role"] not in _INSTRUCTING]
        if len(asked) == 1:
            return asked[0].get("content")
        return asked or next((row[name] for name in _QUESTION_FIELDS if name in row), None)


def _history(template: str, row: Fields) -> list[Message]:
    history = evaluate(template, row)
    if isinstance(history, str):
        with suppress(ValueError):
            history = parse_json(history.strip() or "[]")
    if not isinstance(history, list | None):
        raise InputError("BAD_TRANSCRIPT", "its history is not a list of messages", _SHAPE)
    for number, message in enumerate(history or (), 1):
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            problem = f"message {number} of its history has none of the roles {', '.join(_ROLES)}"
            raise InputError("BAD_TRANSCRIPT", problem, _SHAPE)
        if message.get("content") is None and not message.get("tool_calls"):
            problem = f"message {number} of its history has no content"
            raise InputError("BAD_TRANSCRIPT", problem, _SHAPE)
    steps_of(history or [])
    return history or []


def conversation(templates: Sequence[dict[str, str]], row: Fields) -> Conversation:
    """`templates` are the prompt's messages, of which one may stand for the case's history."""
    messages: list[Message] = []
    own = len(templates) - 1
    for each in templates:
        if "history" in each:
            own = len(messages)
            messages += _history(each["history"], row)
        else:
            messages.append({"role": each["role"], "content": render(each["content"], row)})
    if templates and own == len(messages):
        raise InputError("BAD_TRANSCRIPT", "its history is empty", "Add a message, or set `user`.")
    return Conversation(messages, own)


def plain_fields(templates: Sequence[dict[str, str]]) -> set[str] | None:
    """The fields with which any row makes a conversation, or None if only trying can tell."""
    if not all("history" not in each and is_plain(each["content"]) for each in templates):
        return None
    return {name for each in templates for name in FIELD.findall(each["content"])}


def _text(content: Any) -> str:
    """The same however a harness wrapped it."""
    if isinstance(content, list):
        parts = (each.get("text", "") if isinstance(each, dict) else each for each in content)
        content = " ".join(map(as_text, parts))
    return " ".join(as_text(answer_in(content) or "").split())


class _Said(NamedTuple):
    """One message or tool call, with the step that holds it and its place in that step."""

    gist: tuple[str, Any]
    step: int
    place: int


def _said(steps: Sequence[Step]) -> Iterator[_Said]:
    for number, (kind, content, *_) in enumerate(steps):
        before = content.get("messages", ())
        for place, message in enumerate(before):
            if message["role"] == "assistant":
                yield from (_Said(each.gist, number, place) for each in _said(steps_of([message])))
            elif message["role"] == "user":
                yield _Said(("user", _text(message.get("content"))), number, place)
        if kind == "tool":
            yield _Said(("tool", (content["name"], content["arguments"])), number, 0)
        else:
            yield _Said(("assistant", _text(content.get("reply"))), number, len(before))


def _repeated(given: list[tuple[str, Any]], told: list[tuple[str, Any]]) -> int:
    """How many of the first things `told` were `given`.

    A harness may leave out the start of what was given, or put the last question in its own words.
    """
    asks = [place for place, (role, _) in enumerate(given) if role == "user"]
    if not asks:
        return 0
    starts = [place for place in (0, *asks) if given[place] == told[0]]
    for end in (len(given), asks[-1]):
        for start in starts:
            if start < end and asks[0] < end and told[: end - start] == given[start:end]:
                return end - start
    roles = [role for role, _ in told]
    if starts and starts[0] < asks[-1] and roles.count("user") > 1:
        raise InputError(
            "BAD_TRANSCRIPT",
            "its transcript starts as its history does, and then differs from it",
            "Give the history as the case has it, or only the messages that came after it.",
        )
    return 0


def without_history(answer: Answer, messages: list[Message]) -> Answer:
    """The answer with only the agent's own steps, and no copy of the messages that it was sent."""
    ended = steps_of([*messages, {"role": "assistant"}])
    told = list(_said(answer.steps))
    count = _repeated([each.gist for each in _said(ended)][:-1], [each.gist for each in told])
    if not count:
        return answer
    if count == len(told):
        if answer.error is None and answer.output == last_reply(answer.steps):
            problem = "its transcript holds only its history"
            raise InputError("BAD_TRANSCRIPT", problem, "Add what the agent did next.")
        return answer._replace(steps=())
    first, *rest = answer.steps[told[count].step :]
    if before := first.content.get("messages"):
        old, new = before[: told[count].place], before[told[count].place :]
        new = [each for each in old if each["role"] in _INSTRUCTING and each not in messages] + new
        first = first._replace(content=first.content | {"messages": new})
    return answer._replace(steps=[first, *rest])
