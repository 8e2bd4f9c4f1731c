import pytest

from support import migration
from support.authority import timestamp_authority
from support.cli import fails, ok
from support.simulator import rewriting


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
