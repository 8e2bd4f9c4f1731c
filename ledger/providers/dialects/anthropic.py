"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from evalledger.domain.suites.base import Request
from evalledger.domain.suites.outputs import member_or_none
from evalledger.domain.transcripts import tool_step
from evalledger.providers.dialects.base import (
    Dialect,
    Json,
    Reading,
    assistant_message,
    count_at,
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

# The API requires a limit, and every model allows this one.
_TOKEN_LIMIT = 4096
_SYSTEM_ROLES = ("system", "developer")
_TOOL_CHOICES = {"auto": "auto", "required": "any", "none": "none"}
# Tokens that were read from the cache, or written to it, are not among `input_tokens`.
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def _block(part: Any) -> Any:
    if not (url := text_at(part, "image_url.url")):
        return part
    kind, is_inline, data = url.removeprefix("data:").partition(";base64,")
    inline = {"type": "base64", "media_type": kind, "data": data}
    return {"type": "image", "source": inline if is_inline else {"type": "url", "url": url}}


def _blocks(content: Any) -> list[Any]:
    if isinstance(content, list):
        return list(map(_block, content))
    return [{"type": "text", "text": content}] if content else []


def _turn(message: Mapping[str, Any]) -> Json:
    role, content = message["role"], message.get("content")
    if role == "tool":
        result = {"tool_use_id": message.get("tool_call_id"), "content": content or ""}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    uses = []
    for call in tool_calls_of(message):
        called = tool_step(**call["function"]).content
        use = {"id": call["id"], "name": called["name"], "input": called["arguments"]}
        uses.append({"type": "tool_use", **use})
    is_plain = isinstance(content, str) and not uses
    return {"role": role, "content": content if is_plain else _blocks(content) + uses}


def _turns(messages: Iterable[Mapping[str, Any]]) -> list[Json]:
    """The results of one turn's tool calls must all be in the next."""
    turns: list[Json] = []
    for turn in map(_turn, messages):
        if turns and turns[-1]["role"] == turn["role"]:
            turns[-1]["content"] = _blocks(turns[-1]["content"]) + _blocks(turn["content"])
        else:
            turns.append(turn)
    return turns


def _tool(tool: Json) -> Json:
    if not isinstance(function := tool.get("function"), dict):
        return tool
    members = {name: value for name, value in function.items() if name != "parameters"}
    return members | {"input_schema": function.get("parameters") or {"type": "object"}}


def _translate_tools(settings: Json) -> None:
    if tools := objects_at(settings, "tools"):
        settings["tools"] = list(map(_tool, tools))
    if name := text_at(settings, "tool_choice.function.name"):
        settings["tool_choice"] = {"type": "tool", "name": name}
    elif choice := _TOOL_CHOICES.get(text_at(settings, "tool_choice")):
        settings["tool_choice"] = {"type": choice}
    if settings.pop("parallel_tool_calls", True) is False:
        chosen = settings.get("tool_choice", {"type": "auto"})
        if text_at(chosen, "type") not in ("", "none"):
            settings["tool_choice"] = chosen | {"disable_parallel_tool_use": True}


def _translate_output(settings: Json) -> None:
    if not isinstance(config := settings.get("output_config", {}), dict):
        return
    if schema := member_or_none(settings, "response_format.json_schema.schema"):
        del settings["response_format"]
        config = config | {"format": {"type": "json_schema", "schema": schema}}
    if "reasoning_effort" in settings:
        config = config | {"effort": settings.pop("reasoning_effort")}
    if config:
        settings["output_config"] = config


def _tool_uses(message: Any) -> list[Json]:
    uses = (each for each in objects_at(message, "content") if each.get("type") == "tool_use")
    return [tool_call(each.get("id"), each.get("name"), each.get("input")) for each in uses]


def _input_count(reply: Any) -> int | None:
    """Unknown if any part is, as the sum of the others would be too low."""
    stated = (name for name in _INPUT_COUNTS if member_or_none(reply, f"usage.{name}") is not None)
    counts = [count_at(reply, name) for name in stated]
    return sum(filter(None, counts)) if counts and None not in counts else None


class AnthropicMessages(Dialect):
    route = "/messages"
    key_header = "x-api-key"
    headers = {"anthropic-version": "2026-10-21"}
    lacks = ("seed",)

    def body(self, request: Request) -> Json:
        settings = {name: v for name, v in request.settings.items() if name not in self.lacks}
        limit = take_token_limit(settings) or _TOKEN_LIMIT
        if stop := settings.pop("stop", None):
            settings["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        _translate_tools(settings)
        _translate_output(settings)
        if system := [each for each in request.messages if each["role"] in _SYSTEM_ROLES]:
            settings["system"] = "\n\n".join(text_of(each["content"]) or "" for each in system)
        turns = _turns(each for each in request.messages if each["role"] not in _SYSTEM_ROLES)
        return {"messages": turns, "max_tokens": limit, **settings}

    def read(self, reply: Any) -> Reading:
        text = text_of(member_or_none(reply, "content"))
        error = error_of_ending(text_at(reply, "stop_reason"))
        usage = usage_of(_input_count(reply), count_at(reply, "output_tokens"))
        if error is None and text is None:
            error = "INVALID_RESPONSE"
        return Reading(text or None, _tool_uses(reply), error, usage=usage)

    def assemble(self, events: Iterable[Any]) -> Any:
        reply, usage = Json(), Json()
        blocks: dict[str, Json] = {}
        pieces: dict[str, list[str]] = defaultdict(list)
        for event in events:
            match event:
                case {"type": "error"}:
                    return event
                case {"type": "message_start", "message": dict(message)}:
                    reply |= message
                case {"type": "content_block_start", "index": index, "content_block": dict(block)}:
                    blocks[str(index)] = block
                case {"type": "content_block_delta", "index": index, "delta": delta}:
                    piece = text_at(delta, "text") or text_at(delta, "partial_json")
                    pieces[str(index)].append(piece)
                case {"type": "message_delta", "delta": dict(delta)}:
                    reply |= delta
            counts = member_or_none(event, "message.usage") or member_or_none(event, "usage")
            if isinstance(counts, dict):
                usage |= {name: count for name, count in counts.items() if count is not None}
        for index, block in blocks.items():
            if whole := "".join(pieces[index]):
                name = "input" if block.get("type") == "tool_use" else "text"
                block[name] = text_at(block, name) + whole
        return reply | {"content": list(blocks.values()), "usage": usage}

    def conversation(self, body: Any) -> list[Json]:
        system = member_or_none(body, "system")
        messages = [{"role": "system", "content": plain(system)}] if system else []
        for message in objects_at(body, "messages"):
            role, content = text_at(message, "role"), message.get("content")
            if role == "assistant":
                messages.append(assistant_message(text_of(content) or None, _tool_uses(message)))
                continue
            rest = []
            for block in _blocks(content):
                if text_at(block, "type") == "tool_result":
                    messages.append(tool_result(block.get("tool_use_id"), block.get("content")))
                else:
                    rest.append(block)
            if rest:
                messages.append({"role": role, "content": plain(rest)})
        return messages
