"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evalledger.domain.documents import format_content
from evalledger.domain.suites.base import Request
from evalledger.domain.suites.outputs import member_or_none
from evalledger.providers.dialects.base import (
    Dialect,
    Json,
    Reading,
    assistant_message,
    count_at,
    is_text,
    objects_at,
    plain,
    take_token_limit,
    text_at,
    text_of,
    tool_call,
    tool_result,
    usage_of,
)
from evalledger.providers.dialects.chat import tool_calls_of
from evalledger.providers.dialects.endings import error_of_ending

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_BY_STATUS = {"completed": None, "failed": "PROVIDER_ERROR", "cancelled": "CANCELLED"}
# Settings that are members of an object here.
_NESTED = {
    "response_format": ("text", "format"),
    "verbosity": ("text", "verbosity"),
    "reasoning_effort": ("reasoning", "effort"),
}


def _flat(value: Any) -> Any:
    """Chat completions keep the members of a tool or a format under the name of its type."""
    inner = value.get(text_at(value, "type")) if isinstance(value, dict) else None
    return {"type": value["type"], **inner} if isinstance(inner, dict) else value


def _tool(tool: Json) -> Any:
    # Both are required here, and a tool is not strict in chat completions unless it says so.
    return {"parameters": None, "strict": False} | _flat(tool) if "function" in tool else tool


def _part(part: Any) -> Any:
    if is_text(part):
        return {"type": "input_text", "text": text_at(part, "text")}
    if url := text_at(part, "image_url.url"):
        detail = text_at(part, "image_url.detail") or "auto"
        return {"type": "input_image", "image_url": url, "detail": detail}
    return part


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else format_content(value).decode()


def _items(message: Mapping[str, Any]) -> Iterator[Json]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        result = {"call_id": message.get("tool_call_id"), "output": _as_text(plain(content))}
        yield {"type": "function_call_output", **result}
    elif role == "assistant":
        if text := text_of(content):
            yield {"role": role, "content": text}
        for call in tool_calls_of(message):
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            called = {"call_id": call["id"], "name": name, "arguments": _as_text(arguments or {})}
            yield {"type": "function_call", **called}
    else:
        parts = list(map(_part, content)) if isinstance(content, list) else content
        yield {"role": role, "content": parts}


def _call_of(item: Json) -> Json:
    arguments = item.get("arguments", item.get("input"))
    return tool_call(item.get("call_id"), item.get("name"), arguments)


class Responses(Dialect):
    route = "/responses"
    lacks = ("seed",)

    def body(self, request: Request) -> Json:
        settings = {name: v for name, v in request.settings.items() if name not in self.lacks}
        if (limit := take_token_limit(settings)) is not None:
            settings["max_output_tokens"] = limit
        for name, (outer, inner) in _NESTED.items():
            if name in settings and isinstance(members := settings.get(outer, {}), dict):
                settings[outer] = members | {inner: _flat(settings.pop(name))}
        if tools := objects_at(settings, "tools"):
            settings["tools"] = list(map(_tool, tools))
        if "tool_choice" in settings:
            settings["tool_choice"] = _flat(settings["tool_choice"])
        items = [item for message in request.messages for item in _items(message)]
        # Unlike chat completions, this API keeps what it is sent unless it is told not to.
        return {"input": items, "store": False, **settings}

    def read(self, reply: Any) -> Reading:
        items, status = objects_at(reply, "output"), text_at(reply, "status")
        messages = [item for item in items if item.get("type") == "message"]
        final = [each for each in messages if each.get("phase") != "commentary"] or messages
        parts = [part for message in final for part in objects_at(message, "content")]
        error = _BY_STATUS.get(status, "INVALID_RESPONSE")
        if any(part.get("type") == "refusal" for part in parts):
            error = "CONTENT_REFUSED"
        elif status == "incomplete":
            reason = text_at(reply, "incomplete_details.reason") or status
            error = error_of_ending(reason) or "OUTPUT_TRUNCATED"
        calls = [_call_of(item) for item in items if item.get("type") in _CALLS]
        counts = (count_at(reply, f"{name}_tokens") for name in ("input", "output", "total"))
        return Reading(text_of(parts) or None, calls, error, usage=usage_of(*counts))

    def assemble(self, events: Iterable[Any]) -> Any:
        for event in events:
            if text_at(event, "type") in _LAST_EVENTS:
                return event.get("response")
            if text_at(event, "type") == "error":
                return {"error": event.get("error", event)}
        return None

    def conversation(self, body: Any) -> list[Json]:
        messages = [
            {"role": role, "content": text}
            for role, name in (("system", "instructions"), ("user", "input"))
            if (text := text_at(body, name))
        ]
        for item in objects_at(body, "input"):
            role, content = text_at(item, "role"), member_or_none(item, "content")
            if item.get("type") in _CALLS:
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append(assistant_message(None))
                last: Json = messages[-1]
                last.setdefault("tool_calls", []).append(_call_of(item))
            elif item.get("type") in _RESULTS:
                messages.append(tool_result(item.get("call_id"), item.get("output")))
            elif role == "assistant":
                messages.append(assistant_message(text_of(content)))
            elif role:
                messages.append({"role": role, "content": plain(content)})
        return messages
