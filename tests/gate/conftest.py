import pytest

from support.attempts import Team


@pytest.fixture(params=["live", "responses"])
def team(request, ledger):
    with Team(ledger, request.param) as made:
        yield made


@pytest.fixture
def live(ledger):
    with Team(ledger, "live") as made:
        yield made


@pytest.fixture
def files(ledger):
    return Team(ledger, "responses")
