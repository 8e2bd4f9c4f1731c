"""The real SDKs, against a server on loopback. They are slow to import, so tests do that."""

import asyncio
import gzip
import json
import subprocess
import sys

import pytest

from evalledger import gather_steps
from support.provider import Reply, completion, error, message, response
from support.simulator import stored_bytes
from support.suites import yes_suite

KEY, THOUGHT = "Zq9marker41xKe7", "a private thought"
ARGUMENTS = '{"city": "Lima"}'
ASKED = [{"role": "user", "content": "Rain?"}]
CALL = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": ARGUMENTS}}
CALL_ITEM = {"type": "function_call", "call_id": "c1", **CALL["function"]}
REASONING = {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}
THINKING = {"type": "thinking", "thinking": THOUGHT, "signature": "s"}
USE = {"type": "tool_use", "id": "c1", "name": "lookup", "input": {"city": "Lima"}}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": "dry"}
# For each API: its two replies, and what the application adds to the conversation between them.
TURNS = {
    "chat": (
        [completion(None, tool_calls=[CALL], reasoning=THOUGHT), completion("yes")],
        [
            {"role": "assistant", "tool_calls": [CALL], "reasoning": THOUGHT},
            {"role": "tool", "tool_call_id": "c1", "content": "dry"},
        ],
    ),
    "responses": (
        [response(REASONING, CALL_ITEM), response("yes")],
        [REASONING, CALL_ITEM, {"type": "function_call_output", "call_id": "c1", "output": "dry"}],
    ),
    "anthropic": (
        [message(THINKING, USE, stop="tool_use"), message("yes")],
        [{"role": "assistant", "content": [THINKING, USE]}, {"role": "user", "content": [RESULT]}],
    ),
}


def chat_events(body):
    said = body["choices"][0]["message"]
    deltas = [{"content": letter} for letter in said["content"] or ""]
    if "tool_calls" in said:
        first = CALL | {"index": 0, "function": {"name": "lookup", "arguments": ""}}
        rest = [{"index": 0, "function": {"arguments": letter}} for letter in ARGUMENTS]
        deltas = [{"reasoning": THOUGHT}, *({"tool_calls": [each]} for each in (first, *rest))]
    yield from ({"model": "m", "choices": [{"index": 0, "delta": each}]} for each in deltas)
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    yield {"choices": [], "usage": body["usage"]}


def responses_events(body):
    yield {"type": "response.created", "response": body | {"status": "in_progress", "output": []}}
    yield {"type": "response.completed", "response": body}


def anthropic_events(body):
    start = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": body | start}
    for index, block in enumerate(body["content"]):
        empty, kind, name, whole = {
            "text": ({"text": ""}, "text_delta", "text", block.get("text")),
            "thinking": ({"thinking": ""}, "thinking_delta", "thinking", THOUGHT),
            "tool_use": ({"input": {}}, "input_json_delta", "partial_json", ARGUMENTS),
        }[block["type"]]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for letter in whole:
            delta = {"type": kind, name: letter}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": body["stop_reason"]}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 2}}
    yield {"type": "message_stop"}


def streamed(api, reply):
    events = {"chat": chat_events, "responses": responses_events, "anthropic": anthropic_events}
    lines = [
        (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n"
        for each in events[api](reply.body)
    ]
    body = "".join(lines) + "data: [DONE]\n\n" * (api == "chat")
    return Reply(200, body.encode(), {"content-type": "text/event-stream"})


def compressed(reply):
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    return Reply(200, gzip.compress(json.dumps(reply.body).encode()), headers)


def caller(api, url, is_async=False):
    """The SDK's `create`, as a function of the conversation."""
    if api == "anthropic":
        from anthropic import Anthropic, AsyncAnthropic

        from evalledger.integrations.anthropic import async_http_client, http_client

        kind, url = AsyncAnthropic if is_async else Anthropic, url.removesuffix("/v1")
    else:
        from openai import AsyncOpenAI, OpenAI

        from evalledger.integrations.openai import async_http_client, http_client

        kind = AsyncOpenAI if is_async else OpenAI
    through = (async_http_client if is_async else http_client)(trust_env=False)
    client = kind(base_url=url, api_key=KEY, http_client=through)

    def create(said, **more):
        if api == "responses":
            return client.responses.create(model="m", input=said, **more)
        resource = client.messages if api == "anthropic" else client.chat.completions
        return resource.create(model="m", messages=said, max_tokens=9, **more)

    return create


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", TURNS)
def test_an_agents_calls_become_steps(provider, api, stream, is_async):
    replies, added = iter(TURNS[api][0]), TURNS[api][1]
    provider.answer = lambda _: (
        streamed(api, next(replies)) if stream else compressed(next(replies))
    )
    create = caller(api, provider.url, is_async)

    async def converse():
        for said in (ASKED, ASKED + added):
            reply = create(said, stream=stream)
            reply = await reply if is_async else reply
            if stream:
                assert len([each async for each in reply] if is_async else list(reply)) > 1
            else:
                assert reply.model == "m"

    with gather_steps() as steps:
        asyncio.run(converse())
    assert [step.content for step in steps] == [
        {"messages": ASKED, "reply": None},
        {"name": "lookup", "arguments": {"city": "Lima"}, "result": "dry"},
        {"messages": [], "reply": "yes"},
    ]
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    calls = [(step.failed, step.model, step.usage) for step in steps if step.kind == "provider"]
    assert calls == [(False, "m", usage)] * 2


@pytest.mark.parametrize("api", TURNS)
def test_a_target_stores_its_calls_and_no_key_or_reasoning(ledger, provider, api):
    provider.answer = lambda seen: compressed(TURNS[api][0][0])
    create = caller(api, provider.url)
    create(ASKED)  # Outside any trial.

    def answer(task):
        create([*task.messages, *TURNS[api][1], {"role": "user", "content": f"Use {KEY}"}])
        return f"yes, with {KEY}"

    run = ledger.run(yes_suite(), target=answer)
    assert (run.counts.calls, run.counts.usage["prompt_tokens"]) == (3, 21)
    stored = stored_bytes(".")
    assert (b"Lima" in stored, KEY.encode() in stored, THOUGHT.encode() in stored) == (1, 0, 0)


def test_the_sdks_own_retry_and_a_dropped_stream_are_failed_steps(provider):
    whole = streamed("chat", completion("yes"))
    cut = whole._replace(body=b"\n\n".join([*whole.body.split(b"\n\n")[:2], b""]))
    replies = iter([error(429, headers={"retry-after-ms": 1}), cut])
    provider.answer = lambda seen: next(replies)
    with gather_steps() as steps:
        list(caller("chat", provider.url)(ASKED, stream=True))
    assert [(step.failed, step.content["reply"]) for step in steps] == [(True, None), (True, "ye")]


def test_nothing_imports_an_sdk_unasked():
    code = "import evalledger.cli, evalledger.api, evalledger.recording.asking, sys\n"
    code += "assert not {'openai', 'anthropic', 'httpx2'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
