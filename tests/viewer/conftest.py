import pytest


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A page waits for its checks, so that no test depends on how fast they are."""
    monkeypatch.setattr("evalledger.viewer.checker.PATIENCE_SECONDS", 60)
