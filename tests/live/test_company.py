import base64
from pathlib import Path

import pytest

from support.cli import fails, ok, text
from support.provider import Provider, error
from support.simulator import stored_bytes
from support.suites import suite_folder, yes_suite

KEY, TEAM, PASSWORD = "Zq9marker41xKe7", "Team55marker", "Pass77marker"
ACCESS = ["--api-key-env", "KEY", "--api-key-header", "api-key", "--header-env", "X-Team=TEAM"]


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("TEAM", TEAM)


def test_a_proxy_and_headers_are_used_and_never_stored_or_shown(ledger, provider, caplog):
    credentials = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    echo = f"{KEY} {TEAM} {PASSWORD} {credentials}"
    with Provider(lambda seen: error(500, echo)) as proxy:
        through = ["--proxy", f"http://me:{PASSWORD}@127.0.0.1:{proxy.server_port}"]
        flags = [suite_folder(), "--model", "m", "--endpoint", provider.url, *ACCESS, *through]
        printed, while_suspended = text("run", *flags).output, stored_bytes(".")
        fails(2, "NO_PROXY", "resume", "latest")
        proxy.answer = lambda seen: echo
        printed += text("resume", "latest", "--cases", *through).output
    assert (provider.seen, len(proxy.seen)) == ([], 20)
    path, headers, _ = proxy.seen[-1]
    assert (path, "authorization" in headers) == (f"{provider.url}/chat/completions", False)
    sent = [headers[name] for name in ("api-key", "x-team", "proxy-authorization")]
    assert sent == [KEY, TEAM, f"Basic {credentials}"]
    Path("evalledger.toml").write_text(f'proxy = "{through[1]}"\nheader_env = {{ A = "{KEY}" }}')
    printed += text("config", "show").output + text("doctor").output
    Path("evalledger.toml").unlink()
    everything = (printed + caplog.text).encode() + while_suspended + stored_bytes(".")
    assert [each for each in echo.split() if each.encode() in everything] == []


def test_headers_go_to_their_own_endpoint_alone(ledger, provider):
    with Provider() as usual:
        settings = f'model = "m"\nendpoint = "{usual.url}"\nheader_env = {{ X-Team = "TEAM" }}\n'
        Path("evalledger.toml").write_text(settings)
        ok("run", suite_folder(), status=1)
        ok("run", "own", "--endpoint", provider.url, status=1)
    assert (usual.seen[0].headers["x-team"], "x-team" in provider.seen[0].headers) == (TEAM, False)


def test_a_judge_shares_the_headers_only_at_the_same_url(ask_live, provider):
    with Provider() as other:
        for url in (provider.url, other.url):
            suite = yes_suite(1, judge={"endpoint": url, "model": "judge"})
            suite["check"].append({"name": "kind", "kind": "judge", "rubric": "Is it kind?"})
            ask_live(suite, header_env={"X-Team": "TEAM"})
    assert [seen.headers["x-team"] for seen in provider.seen] == [TEAM] * 3
    assert "x-team" not in other.seen[0].headers


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        ("BAD_SETTING", ["--header-env", f"X-Team: {KEY}"]),
        ("BAD_SETTING", ["--header-env", "Content-Length=TEAM"]),
        ("NO_API_KEY", ["--header-env", f"X-Team={KEY}"]),
        ("BAD_SETTING", ["--api-key-header", f"api-key: {KEY}"]),
        ("BAD_ENDPOINT", ["--proxy", f"socks5://me:{KEY}@127.0.0.1"]),
    ],
)
def test_a_bad_setting_is_refused_without_its_value(ledger, provider, code, flags):
    refusal = fails(
        2, code, "run", suite_folder(), "--model", "m", "--endpoint", provider.url, *flags
    )
    assert (KEY in str(refusal), ledger.runs(), provider.seen) == (False, [], [])
