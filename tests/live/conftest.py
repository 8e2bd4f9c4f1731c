import pytest

from support.provider import Provider


@pytest.fixture(autouse=True)
def impatient(machine, monkeypatch):
    """A test that wants rate limits waited out says for how long."""
    monkeypatch.setenv("EVALLEDGER_MAX_WAIT", "0")


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def ask_live(ledger, provider):
    """Run a suite against the provider."""

    def run(suite, **options):
        return ledger.run(
            suite, **{"endpoint": provider.url, "model": "m", "cases": True} | options
        )

    return run
