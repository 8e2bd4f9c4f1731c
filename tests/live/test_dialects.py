import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.domain.suites.base import Request
from evalledger.projections.run import answer_of, find_run
from evalledger.providers.dialects import DIALECTS
from evalledger.providers.replies import read_reply, retry_after
from support.cli import fails, ok
from support.provider import Provider, Reply, completion, error, message, response
from support.shared import shared
from support.suites import suite_folder, yes_suite

LOOKUP = {"name": "lookup", "arguments": '{"city": "Lima"}'}
CALL = {"id": "c1", "type": "function", "function": LOOKUP}
CALL_ITEM = {"type": "function_call", "call_id": "c1", **LOOKUP}
USE = {"type": "tool_use", "id": "c1", "name": "lookup", "input": {"city": "Lima"}}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
REFUSAL = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
ASIDE = response("Let me see.").body["output"][0] | {"phase": "commentary"}


def incomplete(reason):
    return response("y", status="incomplete", incomplete_details={"reason": reason})


def recorded_answer(ledger):
    with ledger._app.snapshot() as snapshot:
        return answer_of(next(find_run(snapshot, "latest").trials()).call)


@pytest.mark.parametrize(
    ("api", "reply", "found"),
    [
        ("chat", completion("yes", finish="eos"), "yes"),
        ("chat", completion("yes", finish="a word of tomorrow"), "yes"),
        ("chat", completion([{"type": "thinking"}, {"type": "text", "text": "yes"}]), "yes"),
        ("chat", completion(None, reasoning="Hm"), "OUTPUT_TRUNCATED"),
        ("chat", completion("y", finish="MAX_TOKENS"), "OUTPUT_TRUNCATED"),
        ("chat", completion(None, finish="content_filter: OTHER"), "CONTENT_REFUSED"),
        ("chat", completion(None, finish="MALFORMED_FUNCTION_CALL"), "OUTPUT_MALFORMED"),
        ("chat", completion("", finish="insufficient_system_resource"), "PROVIDER_UNAVAILABLE"),
        ("chat", error(400, "Bad JSON for the schema", code="tool_use_failed"), "OUTPUT_MALFORMED"),
        ("chat", error(400, code="content_policy_violation"), "CONTENT_REFUSED"),
        ("chat", error(200, code=429), "RATE_LIMITED"),
        ("chat", error(429, code="insufficient_quota"), "INSUFFICIENT_CREDIT"),
        ("chat", Reply(400, [error(400, "API key not valid.").body]), "AUTH_ERROR"),
        ("responses", response({"type": "reasoning"}, ASIDE, "yes"), "yes"),
        ("responses", response(REFUSAL), "CONTENT_REFUSED"),
        ("responses", incomplete("content_filter"), "CONTENT_REFUSED"),
        ("responses", incomplete("max_output_tokens"), "OUTPUT_TRUNCATED"),
        ("responses", incomplete("a word of tomorrow"), "OUTPUT_TRUNCATED"),
        ("responses", response(status="failed", error={"code": "server_error"}), "PROVIDER_ERROR"),
        ("responses", response(status="queued"), "INVALID_RESPONSE"),
        ("responses", completion("yes"), "INVALID_RESPONSE"),
        ("anthropic", message({"type": "thinking", "thinking": "Hm"}, "y", "es"), "yes"),
        ("anthropic", message(), ""),
        ("anthropic", message("y", stop="model_context_window_exceeded"), "OUTPUT_TRUNCATED"),
        ("anthropic", message(stop="refusal"), "CONTENT_REFUSED"),
        ("anthropic", message(stop="schema_enforcement_failed"), "OUTPUT_MALFORMED"),
        ("anthropic", error(529, type="overloaded_error"), "PROVIDER_UNAVAILABLE"),
        ("anthropic", error(400, "Your credit balance is too low"), "INSUFFICIENT_CREDIT"),
        ("anthropic", completion("yes"), "INVALID_RESPONSE"),
    ],
)
def test_a_reply_is_an_answer_or_has_its_code(api, reply, found):
    answer = read_reply(DIALECTS[api], reply.status, reply.body).answer()
    assert (answer.error or answer.output) == found


@pytest.mark.parametrize(
    ("api", "usage", "taken"),
    [
        ("chat", {"prompt_tokens": 7.2}, 8),
        ("chat", {"prompt_tokens": True}, None),
        ("responses", {"input_tokens": 7.0}, 7),
        ("anthropic", {"input_tokens": 900.5, "cache_read_input_tokens": 3}, 904),
        ("anthropic", {"input_tokens": 9, "cache_read_input_tokens": None}, 9),
        ("anthropic", {"input_tokens": "900", "cache_read_input_tokens": 3}, None),
    ],
)
def test_a_token_count_is_never_read_too_low(api, usage, taken):
    found = read_reply(DIALECTS[api], 200, {"usage": usage}).usage or {}
    assert found.get("prompt_tokens") == taken


def test_the_shared_replies(ledger, ask_live, provider):
    codes = {"a miss": "OUTPUT_MALFORMED", "waits": "RATE_LIMITED", "the run": "INVALID_REQUEST"}
    for line in map(json.loads, shared("faults/replies.jsonl").read_text().splitlines()):
        right, reply = line["right"], Reply(line["status"], line["body"], line["headers"])
        if right.startswith("the grade"):
            continue
        provider.answer = lambda seen, reply=reply: reply
        ask_live(yes_suite(1))
        answer = recorded_answer(ledger)
        if right.startswith("the answer"):
            assert answer.output == right.split()[-1]
        elif right.endswith("the call"):
            assert answer.steps[1].content == {"name": "lookup", "arguments": {"city": "Lima"}}
        else:
            known = [code for words, code in codes.items() if right.startswith(words)]
            assert answer.error == (known[0] if known else right.split()[0].strip(",;"))
        if right == "waits 3 s":
            assert retry_after(line["headers"]) == 3


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2.5"}, 2.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        ({"retry-after": "Sun Nov  6 08:49:37 1994"}, 0),
        ({"retry-after": "-1"}, 0),
        *(({"retry-after": odd}, None) for odd in ("", "nan", "inf", "soon")),
    ],
)
def test_every_form_of_retry_after(headers, seconds):
    assert retry_after(headers) == seconds


def test_retry_after_as_a_date_to_come():
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert retry_after({"retry-after": date}) == pytest.approx(3600, abs=60)


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("chat", completion(None, finish="tool_calls", tool_calls=[CALL])),
        ("responses", response(CALL_ITEM)),
        ("anthropic", message(USE, stop="tool_use")),
    ],
)
def test_a_reply_that_calls_a_tool_is_an_answer(ledger, ask_live, provider, api, reply):
    provider.answer = lambda seen: reply
    run = ask_live(yes_suite(1), api=api)
    assert (run.verdict, run.counts.calls) == ("NOT_QUALIFIED", 1)
    assert run.counts.usage == {"prompt_tokens": 7, "completion_tokens": 2}
    answer = recorded_answer(ledger)
    assert (answer.output, [step.kind for step in answer.steps]) == ("", ["provider", "tool"])
    assert answer.steps[1].content == {"name": "lookup", "arguments": {"city": "Lima"}}
    assert ledger.replay("latest").level == "rederived"


HISTORY = Request(
    [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "dry"},
        {"role": "user", "content": "Sure?"},
    ],
    {
        "max_tokens": 9,
        "seed": 1,
        "top_p": 0.5,
        "reasoning_effort": "low",
        "tools": [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}],
        "tool_choice": {"type": "function", "function": {"name": "lookup"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
    },
)


def test_a_request_in_the_responses_dialect():
    assert DIALECTS["responses"].body(HISTORY) == {
        "input": [
            *HISTORY.messages[:2],
            CALL_ITEM,
            {"type": "function_call_output", "call_id": "c1", "output": "dry"},
            HISTORY.messages[-1],
        ],
        "store": False,
        "max_output_tokens": 9,
        "top_p": 0.5,
        "reasoning": {"effort": "low"},
        "tools": [{"type": "function", "name": "lookup", "parameters": SCHEMA, "strict": False}],
        "tool_choice": {"type": "function", "name": "lookup"},
        "text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}},
    }


def test_a_request_in_the_anthropic_dialect():
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "dry"}
    assert DIALECTS["anthropic"].body(HISTORY) == {
        "system": "Be brief.",
        "messages": [
            {"role": "user", "content": "Rain?"},
            {"role": "assistant", "content": [USE]},
            {"role": "user", "content": [result, {"type": "text", "text": "Sure?"}]},
        ],
        "max_tokens": 9,
        "top_p": 0.5,
        "tools": [{"name": "lookup", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "lookup"},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
    }


@pytest.mark.parametrize(
    ("api", "reply", "base", "path", "header"),
    [
        ("responses", response, "/v1", "/v1/responses", ("authorization", "Bearer made-up")),
        ("anthropic", message, "/v1/", "/v1/messages", ("x-api-key", "made-up")),
        ("anthropic", message, "", "/v1/messages", ("anthropic-version", "2026-10-21")),
    ],
)
def test_the_dialect_is_in_the_identity_and_is_resumed(
    ledger, provider, monkeypatch, api, reply, base, path, header
):
    monkeypatch.setenv("TEAM_KEY", "made-up")
    endpoint = provider.url.removesuffix("/v1") + base
    flags = [suite_folder(), "--model", "m", "--endpoint", endpoint, "--api-key-env", "TEAM_KEY"]
    provider.answer = lambda seen: error(500)
    ok("run", *flags, "--api", api, status=1)
    provider.answer = lambda seen: reply("loans")
    fails(2, "IDENTITY_CHANGED", "resume", "latest", "--api", "chat")
    run = ok("resume", "latest", status=1)
    assert (run["counts"]["answered"], provider.seen[-1].path) == (10, path)
    assert header in provider.seen[-1].headers.items()
    assert ok("check", *flags, "--api", api, status=1)["run_id"] == run["run_id"]
    assert ok("check", *flags, status=1)["qualification_id"] != run["qualification_id"]


def test_chat_adds_nothing_to_the_identity(ask_live):
    settings = ask_live(yes_suite(1), api="chat").identity["runtime"]["settings"]
    assert settings == {"host": "127.0.0.1", "repeats": 1, "retries": 0}


def test_a_judge_has_a_dialect_of_its_own(ask_live):
    with Provider(lambda seen: message('{"reason": "Kind.", "verdict": "pass"}')) as judge:
        suite = yes_suite(1, judge={"endpoint": judge.url, "model": "m", "api": "anthropic"})
        suite["check"].append({"name": "kind", "kind": "judge", "rubric": "Is it kind?"})
        assert str(ask_live(suite).metrics["kind"]) == "1/1"
    assert judge.seen[0].body["output_config"]["format"]["type"] == "json_schema"


NAMES = """choices message content tool_calls function name arguments finish_reason output status
type text usage input_tokens delta index error input messages role system content_block"""
WORDS = "message text tool_use function_call assistant completed stop content_block_start error"
ANY_JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(WORDS.split()),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=5)
    ),
)


@given(st.sampled_from(list(DIALECTS.values())), ANY_JSON)
def test_any_json_is_read_as_an_answer_or_a_code(dialect, value):
    for reply in (value, dialect.assemble([value, value])):
        answer = read_reply(dialect, 200, reply).answer()
        assert (answer.error is None) == isinstance(answer.output, str)
    assert all("role" in each for each in dialect.conversation(value))


@pytest.mark.parametrize(
    ("api", "reply"), [("responses", response(CALL_ITEM)), ("anthropic", message(USE))]
)
def test_a_suites_tools_are_offered_and_the_call_is_checked(ask_live, provider, api, reply):
    provider.answer = lambda seen: reply
    expected = [{"name": "lookup", "arguments": {"city": "Lima"}}]
    suite = yes_suite(1, check=[{"name": "correct", "kind": "tool_calls", "expected": expected}])
    suite["prompt"]["tools"] = [{"name": "lookup", "parameters": SCHEMA}]
    assert ask_live(suite, api=api).verdict == "QUALIFIED"
    assert provider.seen[0].body["tools"][0]["name"] == "lookup"
