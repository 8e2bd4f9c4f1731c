"""OpenAI's chat completions, as the many compatible servers speak it."""

from collections.abc import Iterable
from typing import Any

from evalledger.domain.suites.base import Request
from evalledger.domain.suites.outputs import member_or_none
from evalledger.providers.dialects.base import (
    TOKEN_COUNTS,
    Dialect,
    Json,
    Reading,
    assistant_message,
    count_at,
    objects_at,
    plain,
    text_at,
    text_of,
    tool_call,
    tool_result,
    usage_of,
)
from evalledger.providers.dialects.endings import error_of_ending


def tool_calls_of(message: Any) -> list[Json]:
    calls = objects_at(message, "tool_calls")
    if not calls and (older := member_or_none(message, "function_call")):
        calls = [{"function": older}]
    found = []
    for call in calls:
        called = call.get("function") or call.get("custom") or call
        arguments = member_or_none(called, "arguments") or member_or_none(called, "input")
        found.append(tool_call(call.get("id"), text_at(called, "name"), arguments))
    return found


class ChatCompletions(Dialect):
    route = "/chat/completions"

    def body(self, request: Request) -> Json:
        return {"messages": request.messages, **request.settings}

    def read(self, reply: Any) -> Reading:
        choice = member_or_none(reply, "choices.0")
        message = member_or_none(choice, "message")
        text, calls = text_of(member_or_none(message, "content")), tool_calls_of(message)
        error = error_of_ending(text_at(choice, "finish_reason"))
        if member_or_none(message, "refusal") or text_at(reply, "promptFeedback.blockReason"):
            error = "CONTENT_REFUSED"
        elif error is None and text is None and not calls:
            only_thought = text_at(message, "reasoning") or text_at(message, "reasoning_content")
            error = "OUTPUT_TRUNCATED" if only_thought else "INVALID_RESPONSE"
        usage = usage_of(*(count_at(reply, name) for name in TOKEN_COUNTS))
        return Reading(text, calls, error, usage=usage)

    def assemble(self, events: Iterable[Any]) -> Any:
        reply: Json = {}
        texts, refusals, finish = list[str](), list[str](), ""
        calls: dict[str, tuple[Json, list[str]]] = {}
        for event in events:
            reply |= {n: v for n in ("model", "usage", "error") if (v := member_or_none(event, n))}
            for choice in (each for each in objects_at(event, "choices") if not each.get("index")):
                finish = text_at(choice, "finish_reason") or finish
                texts.append(text_of(member_or_none(choice, "delta.content")) or "")
                refusals.append(text_at(choice, "delta.refusal"))
                for part in objects_at(choice, "delta.tool_calls"):
                    key = str(part.get("index", part.get("id")))
                    pieces = calls.setdefault(key, (part, []))[1]
                    pieces.append(text_at(part, "function.arguments"))
        whole_calls = [
            tool_call(first.get("id"), text_at(first, "function.name"), "".join(pieces))
            for first, pieces in calls.values()
        ]
        message = assistant_message("".join(texts) or (None if calls else ""), whole_calls)
        message["refusal"] = "".join(refusals)
        return reply | {"choices": [{"message": message, "finish_reason": finish}]}

    def conversation(self, body: Any) -> list[Json]:
        messages = []
        for message in objects_at(body, "messages"):
            role, content = text_at(message, "role"), message.get("content")
            if role == "assistant":
                messages.append(assistant_message(text_of(content), tool_calls_of(message)))
            elif role in ("tool", "function"):
                messages.append(tool_result(message.get("tool_call_id"), content))
            else:
                messages.append({"role": role, "content": plain(content)})
        return messages
