"""Seeded property tests of the formats, and of live against replay."""

import hashlib
import json

import pytest
import rfc8785
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evalledger.domain import entries, events
from evalledger.domain.documents import digest, format_content, parse_content
from evalledger.domain.errors import InputError
from evalledger.domain.model import MAX_SAFE_INTEGER
from evalledger.domain.pins import Dataset, digest_of_ids
from evalledger.domain.redaction import Redactor
from evalledger.domain.trials import ERROR_CODES
from support import migration

numbers = st.integers(-MAX_SAFE_INTEGER, MAX_SAFE_INTEGER) | st.floats(
    allow_nan=False, allow_infinity=False
)
names = st.text(min_size=1, max_size=20)
scalars = st.none() | st.booleans() | numbers | names


def json_values(leaves, keys=names):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)
    )


facts = st.dictionaries(names, scalars | st.lists(scalars, max_size=3), max_size=3)
items = st.builds(
    events.Result, passed=st.booleans(), check=names, score=st.none() | numbers, facts=facts
)
any_event = st.builds(events.ComparatorJudged, case=names, results=st.lists(items, max_size=2)) | (
    st.builds(events.ProviderCalled, case=names, model=st.none() | names, latency_ms=numbers)
)


@given(any_event, st.binary(min_size=32, max_size=32), st.none() | st.binary(min_size=17))
def test_an_event_survives_its_bytes(event, previous, salted):
    start = entries.header("run/a", 2, event.topic, previous, salted and entries.commitment(salted))
    state = entries.format_entry(start, b"2027-01-01T00:00:00.000Z", entries.format_data(event))
    entry = entries.Entry("run/a", 2, event.topic, state, salted)
    assert entry.event() == event
    assert json.loads(state)["data"] == event.model_dump()
    assert b"\n" not in state
    assert entry.commits_to_content == (salted is not None)
    assert entry.check_link(entries.Head(1, previous)) is False


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "x" * 257, [[1]]])
def test_an_event_refuses_what_would_not_read_back(value):
    with pytest.raises(ValueError, match="validation error"):
        events.Result(passed=True, facts={"fact": value})


def test_an_event_has_a_size_limit():
    event = events.ComparatorJudged(case="a", results=[events.Result(passed=True)] * 1000)
    with pytest.raises(InputError, match=r"ComparatorJudged\.v2 event .* over 65,535"):
        start = entries.header("run/a", 1, event.topic, entries.NO_PREVIOUS, None)
        entries.format_entry(start, b"", entries.format_data(event))


@given(json_values(scalars | st.integers() | st.sampled_from(["\0", "a\ud800", "\\\udc00\n"])))
def test_content_survives_its_bytes(value):
    body = format_content(value)
    assert b"\n" not in body
    assert repr(parse_content(body)) == repr(value)


@given(
    st.dictionaries(names, json_values(scalars), max_size=4),
    st.lists(json_values(scalars), min_size=1, max_size=3),
)
def test_a_dataset_in_pieces_has_the_digest_of_the_whole(header, values):
    document = {**header, "cases": [{"id": n, "value": value} for n, value in enumerate(values)]}
    whole = hashlib.sha256(rfc8785.dumps(document)).hexdigest()
    assert Dataset.of(document, "any").pin.digest == f"sha256:{whole}"


@given(st.lists(st.text(), unique=True))
def test_the_digest_of_ids_is_canonical(ids):
    assert digest_of_ids(ids) == digest(sorted(ids, key=lambda each: each.encode("utf-16-be")))


def test_digests_follow_rfc_8785():
    canonical = '{"a":[10,0,1e+21,0.000001],"😀":1,"\uff5e":2}'.encode()
    document = {"\uff5e": 2, "😀": 1, "a": [10.0, -0.0, 1e21, 1e-6]}
    assert digest(document) == f"sha256:{hashlib.sha256(canonical).hexdigest()}"


@pytest.mark.parametrize(
    "text",
    [
        "sk-ant-api03-{}",
        "sk-or-v1-{}",
        "hf_{}",
        "gsk_{}",
        "AIza{}",
        "github_pat_{}",
        "Authorization: Bearer {}",
        "https://user:{}@example.com/",
        "https://example.com/?api_key={}",
        '{{"client_secret": "{}"}}',
        "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.{}",
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
    ],
)
def test_known_shapes_of_secret_are_redacted_wherever_they_stand(text):
    token = "Qw3" * 12
    for value in (text.format(token), f"{'word ' * 50}\n{text.format(token)}."):
        for wrapped in (value, {"a": [value]}, {value: 1}, json.dumps(f"\n{value}")):
            assert token not in str(Redactor().redact(wrapped))


@pytest.mark.parametrize(
    "text",
    [
        "The task-specific-qualification-threshold was met.",
        "Ask the bearer of this letter for the password: it is short.",
        "Set api_key = os.environ['KEY'] and max_tokens=100000000000000.",
        "See https://example.com:8080/a@b and sha256:" + "ab" * 32,
        "The secret: well-intentioned-people talk.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Redactor().redact(text) == text


words = st.sampled_from(
    ["Replace", "`fetchAll`", "fetchPage", "3.0.0", "2.0.0", "cache", "npm", "--x", "\r\n", "must"]
)
instructions = st.lists(words | names, min_size=1, max_size=6).map(" ".join)
responses = st.one_of(
    st.fixed_dictionaries({"output": st.builds(migration.answer, instructions)}),
    st.fixed_dictionaries({"output": st.just(migration.ABSTENTION) | json_values(scalars)}),
    st.fixed_dictionaries({"error": st.sampled_from(sorted(ERROR_CODES))}),
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    suite=st.sampled_from(["migration-v1", "migration-v2"]),
    answers=st.lists(responses, min_size=7, max_size=7),
    retain=st.sampled_from(["all", "none"]),
)
def test_live_equals_shown_equals_replayed(ledger, suite, answers, retain):
    datasets = migration.role_datasets()
    cases = [{"case": record["case"]} for record in migration.responses()]
    records = [case | answer for case, answer in zip(cases, answers, strict=True)]
    live = ledger.run(suite, datasets=datasets, responses=records, model="m", retain=retain)
    replayed = ledger.replay(live.run_id)
    assert ledger.show(live.run_id) == ledger.runs(limit=1)[0] == live
    assert {name: getattr(replayed, name) for name in vars(live)} == vars(live)
    assert replayed.level == ("rederived" if retain == "all" else "recomputed")
