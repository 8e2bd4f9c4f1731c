import socket
from pathlib import Path

import certifi
import pytest

from evalledger import InputError
from evalledger.sharing.timestamps import read_roots
from evalledger.sharing.tokens import Token
from support import migration
from support.authority import timestamp_authority
from support.certificates import openssl
from support.cli import fails, ok
from support.shared import shared
from support.simulator import rewriting
from support.suites import yes_suite


@pytest.fixture
def url(ledger):
    with timestamp_authority() as served:
        yield served


def test_a_token_covers_the_runs_before_it(url, tmp_path):
    before = ok(*migration.run_arguments(tmp_path))["run_id"]
    stamp = ok("timestamp", "--url", url, "--tsa-roots", "root.pem")
    ok(*migration.run_arguments(tmp_path))
    ok("export", "latest", "--out", "part.zip")
    ok("export", "--all", "--out", "all.zip")

    assert (stamp["verified"], stamp["runs"]) == (True, [before])
    for evidence in ([], ["all.zip"], ["part.zip"]):
        assert ok("verify", *evidence, "--tsa-roots", "root.pem")["timestamps"] == [stamp]
        (unchecked,) = ok("verify", *evidence)["timestamps"]
        assert (unchecked["verified"], unchecked["time"]) == (False, None)
        fails(3, "NO_TRUSTED_TIMESTAMP", "verify", *evidence, "--tsa-roots", "stranger.pem")


def test_a_bad_answer_records_nothing(ledger, url):
    fails(4, "BAD_TIMESTAMP", "timestamp", "--url", url, "--tsa-roots", "stranger.pem")
    fails(4, "BAD_TIMESTAMP", "timestamp", "--url", url + "stale")
    fails(4, "BAD_TIMESTAMP", "timestamp", "--url", url + "page")
    fails(4, "AUTHORITY_UNAVAILABLE", "timestamp", "--url", url + "down")
    fails(2, "BAD_URL", "timestamp", "--url", "tsa")
    fails(2, "BAD_ROOTS", "timestamp", "--url", url, "--tsa-roots", "serial")
    assert ledger.checkpoint().size == 1
    fails(4, "NO_TRUSTED_TIMESTAMP", "verify", "--tsa-roots", "root.pem")


def test_a_token_does_not_vouch_for_rewritten_history(ledger, url, tmp_path):
    ok(*migration.run_arguments(tmp_path), "--label", "honest")
    ok("timestamp", "--url", url)
    with rewriting(ledger) as intruder:
        intruder.edit(intruder.find("RunStarted"), b"honest", b"better")
    fails(3, "FORKED", "verify", "--tsa-roots", "root.pem")


@pytest.mark.parametrize("host", ["a..test", "a" * 64 + ".test", "xn--a.test", "127.0.0.1:70000"])
def test_a_mistyped_address_is_refused_before_any_lookup(ledger, monkeypatch, host):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("It was looked up."))
    fails(2, "BAD_URL", "timestamp", "--url", f"http://{host}/")
    with pytest.raises(InputError) as refusal:
        ledger.run(yes_suite(), model="m", endpoint=f"http://{host}/v1")
    assert (refusal.value.code, ledger.runs()) == ("BAD_ENDPOINT", [])


def test_certificates_may_come_in_any_order(url):
    stamp = ok("timestamp", "--url", url + "unsorted", "--tsa-roots", "root.pem")
    Path("windows.pem").write_text(Path("root.pem").read_text(), "utf-16", newline="\r\n")
    assert stamp["verified"]
    assert ok("verify", "--tsa-roots", "windows.pem")["timestamps"] == [stamp]


def test_the_authority_is_reached_through_ca_file(ledger, monkeypatch):
    with timestamp_authority("https") as url:
        fails(4, "AUTHORITY_UNAVAILABLE", "timestamp", "--url", url)
        Path("ca.pem").write_text("# Tanúsítvány\n" + Path("server.pem").read_text(), "utf-8-sig")
        monkeypatch.setenv("EVALLEDGER_CA_FILE", "ca.pem")
        assert ok("timestamp", "--url", url, "--tsa-roots", "root.pem")["verified"]


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("digicert", "20250324111747"),
        ("globalsign", "20210918115434"),
        ("freetsa", "20240409052939"),
    ],
)
def test_real_authorities_tokens_verify_until_their_time_is_edited(
    name, time, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    reply = shared("public-data", "timestamps", f"{name}.tsr").read_bytes()
    roots = read_roots([Path(certifi.where())])
    if name == "freetsa":
        assert not Token(reply).chains_to(roots)
        Path("reply").write_bytes(reply)
        openssl("ts -reply -in reply -token_out -out token")
        openssl("pkcs7 -inform DER -in token -print_certs -out carried.pem")
        roots = [each for each in read_roots([Path("carried.pem")]) if each.issuer == each.subject]
    token = Token(reply)
    assert (f"{token.time:%Y%m%d%H%M%S}", token.chains_to(roots)) == (time, True)
    assert not Token(reply.replace(time.encode(), time[:-2].encode() + b"00")).chains_to(roots)
