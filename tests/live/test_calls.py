import asyncio
import logging
import ssl
import threading
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from evalledger import InputError
from support import migration
from support.certificates import FOR_LOOPBACK, certificate
from support.cli import fails, ok, text
from support.provider import Provider, Reply, completion, error
from support.simulator import stored_bytes
from support.suites import fractions, suite_folder, yes_suite

MARKER = "Zq9marker41xKe7"


FAULTS = [
    (completion("yes"), None),
    (error(403), "ACCESS_DENIED"),
    (error(404), "MODEL_NOT_FOUND"),
    (error(408), "TIMEOUT"),
    (error(429), "RATE_LIMITED"),
    (error(400, code=400, type="exceed_context_size_error"), "INVALID_REQUEST"),
    (error(400, "Invalid schema for response_format"), "SCHEMA_REJECTED"),
    (error(400, "response_format is not supported"), "STRUCTURED_OUTPUT_UNSUPPORTED"),
    (error(500, code=[]), "PROVIDER_ERROR"),
    (Reply(503, b"<html>loading</html>"), "PROVIDER_UNAVAILABLE"),
    (error(200, code=502), "PROVIDER_ERROR"),
    (Reply(200, completion("yes").body | {"error": "late"}), "PROVIDER_ERROR"),
    (Reply(200, b"<html>sign in</html>"), "INVALID_RESPONSE"),
    (Reply(200, {"choices": []}), "INVALID_RESPONSE"),
    (Reply(200, b"[" * 100_000), "INVALID_RESPONSE"),
    (Reply(200, b"plain", {"content-encoding": "gzip"}), "INVALID_RESPONSE"),
    (completion(None), "INVALID_RESPONSE"),
    (completion("yes", finish=None), "INVALID_RESPONSE"),
    (completion("yes", finish="length"), "OUTPUT_TRUNCATED"),
    (completion(None, refusal="I cannot"), "CONTENT_REFUSED"),
    (completion("", finish="content_filter"), "CONTENT_REFUSED"),
    (completion("y" * 5_000_000), "RESPONSE_TOO_LARGE"),
    (Reply(None), "NETWORK_ERROR"),
]


def test_each_fault_has_its_code_and_is_asked_once(ask_live, provider):
    provider.answer = lambda seen: FAULTS[int(seen.question[1:]) - 1][0]
    run = ask_live(yes_suite(len(FAULTS)), concurrency=1)
    found = {int(case.id): case.trust_code for case in run.cases}
    assert found == {number: code for number, (_, code) in enumerate(FAULTS, 1)}
    assert len(provider.seen) == run.counts.calls == len(FAULTS)
    assert fractions(run)["truncatedRate"] == (1, len(FAULTS))
    assert fractions(run)["refusedRate"] == (2, len(FAULTS))


def test_a_reply_that_never_comes_times_out(ask_live, provider):
    provider.answer = lambda seen: provider.released.wait() and "yes"
    run = ask_live(yes_suite(2), timeout=0.05)
    assert (run.counts.errors, run.verdict) == ({"TIMEOUT": 2}, "INSUFFICIENT_EVIDENCE")


def test_a_live_run_qualifies_and_the_gate_finds_it_by_the_same_flags(ledger, provider):
    folder = suite_folder()
    rows = ledger.run(folder, responses=folder / "responses.jsonl", model="other")
    labels = iter(
        line.rpartition(",")[2] for line in (folder / "cases.csv").read_text().split("\n")[1:]
    )
    provider.answer = lambda seen: next(labels)
    flags = [folder / "suite.toml", "--model", "m", "--endpoint", provider.url]
    run = ok("run", *flags, "--concurrency", 1)
    assert (run["verdict"], run["source"]) == ("QUALIFIED", "live")
    assert run["identity"]["dataset"] == rows.identity["dataset"]
    assert run["counts"]["usage"] == {"completion_tokens": 20, "prompt_tokens": 70}
    assert run["settings"]["concurrency"] == 1
    assert run["settings"]["sources"]["concurrency"] == "flag"
    assert provider.seen[0].path == "/v1/chat/completions"
    assert provider.seen[0].body["messages"][1]["content"] == "May I keep the atlas another week?"
    assert ok("replay", "latest")["evidence"]["rederived"] == 10
    assert ok("check", *flags)["qualification_id"] == run["qualification_id"]
    for change in (["--temperature", 1], ["--repeat", 2], ["--retries", 1], ["--seed", 1]):
        assert ok("check", *flags, *change, status=1)["status"] == "IDENTITY_MISMATCH"
    assert list(Path("home/live").iterdir()) == []


def test_every_call_is_durably_announced_before_it_arrives(ledger, ask_live, provider):
    announced = []

    def answer(seen):
        events = [each.model_dump() for each in ledger.log("latest")]
        cases = [each["data"]["case"] for each in events if "CallStarted" in each["name"]]
        announced.append(seen.question[1:] in cases)
        return "yes"

    provider.answer = answer
    ask_live(yes_suite(8), concurrency=3)
    assert announced == [True] * 8


def test_concurrency_is_reached_and_never_passed(ask_live, provider):
    together, lock, flights = threading.Barrier(4, timeout=20), threading.Lock(), [0]

    def answer(seen):
        with lock:
            flights.append(flights[-1] + 1)
        together.wait()
        with lock:
            flights.append(flights[-1] - 1)
        return "yes"

    provider.answer = answer
    assert ask_live(yes_suite(16), concurrency=4).verdict == "QUALIFIED"
    assert max(flights) == 4


def test_retries_are_recorded_and_only_for_transient_faults(ledger, ask_live, provider):
    tries = Counter()

    def answer(seen):
        tries[seen.question] += 1
        if seen.question == "q1" and tries["q1"] == 3:
            return "yes"
        return error(400) if seen.question == "q3" else Reply(429, {}, {"retry-after": 0})

    provider.answer = answer
    run = ask_live(yes_suite(3), retries=2)
    assert tries == {"q1": 3, "q2": 3, "q3": 1}
    assert (run.counts.calls, run.counts.errors) == (7, {"INVALID_REQUEST": 1, "RATE_LIMITED": 1})
    assert sum("CallStarted" in each.name for each in ledger.log("latest")) == 7
    assert ledger.replay("latest").matches


def test_repeats_give_the_flip_rate(ledger, ask_live, provider):
    turns = count()
    provider.answer = lambda seen: "no" if seen.question == "q1" and next(turns) == 0 else "yes"
    suite = yes_suite(4, threshold=[{"metric": "flipRate", "max": 0.1}])
    with pytest.raises(InputError, match="needs repeats"):
        ask_live(suite)
    run = ask_live(suite, repeat=3)
    assert fractions(run) == {"correct": (11, 12), "flipRate": (1, 4)}
    assert run.verdict == ledger.replay("latest").verdict == "NOT_QUALIFIED"


def test_a_model_that_changes_in_mid_run_shows(ask_live, provider):
    provider.answer = lambda seen: completion("yes", model="m-2" if seen.question == "q2" else "m")
    run = ask_live(yes_suite(), concurrency=1)
    assert run.identity["runtime"]["observedModels"] == ["m", "m-2"]
    assert run.verdict == "INSUFFICIENT_EVIDENCE"
    provider.answer = lambda seen: completion("yes", model="/home/someone/m.gguf")
    assert "--expect-model m.gguf" in ask_live(yes_suite(1)).limitations[0].message
    assert ask_live(yes_suite(), expect_model="m.gguf").verdict == "QUALIFIED"


def test_odd_characters_are_stored_and_replayed(database, ledger, ask_live, provider):
    provider.answer = lambda seen: completion("a\0b\ud800", model="m\ud800")
    checks = [{"name": "correct", "kind": "regex", "pattern": "^a.b"}]
    assert fractions(ask_live(yes_suite(check=checks)))["correct"] == (3, 3)
    assert ledger.replay("latest").level == "rederived"


@pytest.mark.parametrize("place", ["key", "userinfo", "query", "path"])
def test_a_secret_is_in_no_stored_or_printed_byte(ledger, provider, place, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("TEAM_KEY", MARKER)
    replies = [error(401, f"bad {MARKER}"), completion(f"it is {MARKER}", model=MARKER)]
    provider.answer = lambda seen: replies[len(seen.question) % 2]
    flags = {
        "key": [provider.url, "--api-key-env", "TEAM_KEY"],
        "userinfo": [provider.url.replace("//", f"//me:{MARKER}@")],
        "query": [f"{provider.url}?key={MARKER}"],
        "path": [f"{provider.url}/{MARKER}"],
    }[place]
    at_home = []
    answer = provider.answer
    provider.answer = lambda seen: at_home.append(stored_bytes("home/live")) or answer(seen)
    printed = text("run", suite_folder(), "--model", "m", "--cases", "--endpoint", *flags)
    assert printed.exit_code == 1
    assert MARKER in str(provider.seen[0]) or "Basic" in provider.seen[0].headers["authorization"]
    assert MARKER not in printed.output + caplog.text
    assert MARKER.encode() not in stored_bytes(".") + b"".join(at_home)
    assert f":{provider.server_port}/".encode() not in stored_bytes(".evalledger")


def test_reasoning_is_not_kept(ask_live, provider):
    provider.answer = lambda seen: completion(f"<think>{MARKER}</think>\nyes", reasoning=MARKER)
    assert ask_live(yes_suite()).verdict == "QUALIFIED"
    assert MARKER.encode() not in stored_bytes(".")


def test_nothing_ambient_or_redirected_gets_a_request(ask_live, provider, monkeypatch):
    with Provider() as other:
        Path("netrc").write_text("machine 127.0.0.1 login me password secret\n")
        ambient = {"NETRC": "netrc", "OPENAI_API_KEY": MARKER, "NO_PROXY": "", "no_proxy": ""}
        ambient |= dict.fromkeys(["http_proxy", "ALL_PROXY", "OPENAI_BASE_URL"], other.url)
        for name, value in ambient.items():
            monkeypatch.setenv(name, value)
        provider.answer = lambda seen: Reply(307, b"", {"location": other.url})
        assert ask_live(yes_suite(1)).counts.errors == {"CONFIGURATION_ERROR": 1}
    assert other.seen == []
    assert "authorization" not in provider.seen[0].headers


def test_a_key_named_for_one_endpoint_does_not_follow_a_flag(ledger, provider, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", MARKER)
    folder = suite_folder()
    with Provider() as usual:
        settings = f'model = "m"\nendpoint = "{usual.url}"\napi_key_env = "TEAM_KEY"\n'
        Path("evalledger.toml").write_text(settings)
        ok("run", folder, status=1)
        ok("run", folder, "--endpoint", provider.url, status=1)
    assert usual.seen[0].headers["authorization"] == f"Bearer {MARKER}"
    assert "authorization" not in provider.seen[0].headers


def test_bad_settings_write_nothing_and_call_nobody(ledger, provider):
    run = ["run", suite_folder(), "--model", "m", "--endpoint"]
    assert MARKER not in str(fails(2, "NO_API_KEY", *run, provider.url, "--api-key-env", MARKER))
    assert MARKER not in str(fails(2, "BAD_ENDPOINT", *run, f"{MARKER}:80/v1"))
    fails(2, "BAD_SETTING", *run, provider.url, "--timeout", "nan")
    fails(2, "BAD_SETTING", *run, provider.url, "--concurrency", 0)
    fails(2, "BAD_USAGE", *run, provider.url, "--fake")
    fails(2, "BAD_USAGE", *run, provider.url, "--limit", 2)
    assert (ledger.runs(), provider.seen) == ([], [])


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, {"temperature": 0, "max_tokens": 9}),
        ({"temperature": 1, "max_tokens": 5}, {"temperature": 1, "max_tokens": 5}),
        ({"provider": "openai"}, {"temperature": 0, "max_completion_tokens": 9}),
    ],
)
def test_sampling_is_sent_as_the_provider_needs_it(ask_live, provider, options, sent):
    ask_live(yes_suite(1, sampling={"temperature": 0, "max_tokens": 9}), **options)
    messages = [{"role": "user", "content": "q1"}]
    assert provider.seen[0].body == {"model": "m", "messages": messages, **sent}


def test_a_diagnostic_run_may_ask_a_few_cases(ask_live, provider):
    run = ask_live(yes_suite(5), diagnostic=True, limit=2)
    assert (run.verdict, sorted(provider.questions)) == (None, ["q1", "q2"])


def test_it_runs_inside_a_running_event_loop(ask_live):
    async def main():
        return ask_live(yes_suite())

    assert asyncio.run(main()).verdict == "QUALIFIED"


def test_a_migration_suite_asks_only_its_live_cases(ledger, ask_live, provider):
    abstention = '{"status": "ABSTAIN", "items": [], "abstentionReason": "NO_EXPLICIT_ACTION"}'
    provider.answer = lambda seen: abstention
    run = ask_live("migration-v2", datasets=migration.role_datasets())
    assert 0 < len(provider.seen) == sum(not case.fixture for case in run.cases) < len(run.cases)
    assert run.identity["promptVersion"] == "evalledger-1"
    assert ledger.replay("latest").level == "rederived"
    found = ledger.check("migration-v2", model="m", endpoint=provider.url)
    assert found.run_id == run.run_id


def test_public_names_in_the_url_or_the_key_are_not_taken_for_secrets(
    ask_live, provider, monkeypatch
):
    monkeypatch.setenv("TEAM_KEY", "ollama")
    model = "deployment-of-m"
    provider.answer = lambda seen: completion("yes", model=model)
    options = {"model": model, "provider": "ollama", "api_key_env": "TEAM_KEY"}
    assert (
        ask_live(yes_suite(), endpoint=f"{provider.url}/{model}", **options).verdict == "QUALIFIED"
    )


def test_https_needs_a_certificate_that_is_trusted(ledger, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate("ca", FOR_LOOPBACK), "ca.key")
    server = Provider()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    run = ["run", suite_folder(), "--model", "m", "--endpoint", server.url.replace("http", "https")]
    with server:
        assert ok(*run, status=1)["counts"]["errors"] == {"NETWORK_ERROR": 10}
        Path("evalledger.toml").write_text('ca_file = "ca.pem"')
        assert ok(*run, status=1)["counts"]["answered"] == 10
        Path("evalledger.toml").unlink()
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")  # Where OpenSSL finds the system's store.
        assert ok(*run, status=1)["counts"]["answered"] == 10
