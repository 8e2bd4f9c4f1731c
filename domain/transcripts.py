"""A trial's transcript, in the form of chat completions, as steps."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from evalledger.domain.documents import parse_output
from evalledger.domain.errors import InputError
from evalledger.domain.trials import Step

_SHAPE = (
    'A message looks like {"role": "assistant", "content": "...", "tool_calls": '
    '[{"id": "1", "function": {"name": "lookup", "arguments": "{}"}}]}.'
)
_ANOTHER_FORM = re.compile(r".*(?:tool|function)[_-]?(?:use|call|invocation)s?", re.I)


def _bad(number: int, problem: str) -> InputError:
    return InputError("BAD_TRANSCRIPT", f"message {number} of the transcript {problem}", _SHAPE)


def tool_step(name: str, arguments: Any) -> Step:
    """Arguments that are not JSON stay as the text that the model wrote."""
    with suppress(ValueError):
        arguments = parse_output(arguments or "{}")
    return Step("tool", {"name": name, "arguments": arguments})


def _refuse_other_forms(message: Mapping[str, Any], number: int) -> None:
    """A call that went unread would pass a check on forbidden tools."""
    members = [n for n in message if message[n] and n not in ("tool_calls", "function_call")]
    for parts in (message.get("content"), message.get("parts")):
        for part in parts if isinstance(parts, list) else ():
            if isinstance(part, dict):
                members += [str(part["type"])] if "type" in part else part
    if any(_ANOTHER_FORM.fullmatch(name[-40:]) for name in members):
        raise _bad(number, "calls a tool in another form than that of chat completions")


def _tool_calls(message: Mapping[str, Any], number: int) -> list[tuple[Any, Step]]:
    _refuse_other_forms(message, number)
    listed = message.get("tool_calls") or list(filter(None, [message.get("function_call")]))
    calls = []
    for call in listed if isinstance(listed, list) else [None]:
        function = call.get("function", call) if isinstance(call, dict) else None
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise _bad(number, "has a tool call with no name")
        arguments = function.get("arguments", function.get("args"))
        calls.append((call.get("id"), tool_step(function["name"], arguments)))  # type: ignore[union-attr]
    return calls


def steps_of(messages: Any) -> list[Step]:
    """A step for each of the assistant's turns and tool calls. No message is held twice."""
    if not isinstance(messages, list):
        raise InputError("BAD_TRANSCRIPT", "`messages` is not a list", _SHAPE)
    steps: list[Step] = []
    unsent: list[dict[str, Any]] = []
    # The tool calls that await their results, by ID. A result with no ID takes the oldest.
    waiting: dict[str, list[Step]] = {}
    for number, message in enumerate(messages, 1):
        if not (isinstance(message, dict) and isinstance(role := message.get("role"), str)):
            raise _bad(number, "has no role")
        if role == "assistant":
            steps.append(Step("provider", {"messages": unsent, "reply": message.get("content")}))
            unsent = []
            for name, step in _tool_calls(message, number):
                waiting.setdefault(str(name), []).append(step)
                steps.append(step)
        elif role in ("tool", "function"):
            name = message.get("tool_call_id")
            name = next(iter(waiting), None) if name is None else str(name)
            if name not in waiting:
                raise _bad(number, "is the result of no tool call")
            waiting[name].pop(0).content["result"] = message.get("content")
            if not waiting[name]:
                del waiting[name]
        else:
            unsent.append({"role": role, "content": message.get("content")})
    if unsent and steps:
        steps[-1].content["followed_by"] = unsent
    return steps


def last_reply(steps: Sequence[Step]) -> Any:
    """What the assistant said last, which is nothing where it only called a tool."""
    reply = next(step.content["reply"] for step in reversed(steps) if step.kind == "provider")
    return "" if reply is None else reply
