import os
from contextlib import closing

import pytest
from hypothesis import settings

from evalledger import Ledger

pytest.register_assert_rewrite("support")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """Every test has a working folder and a home of its own, and no other settings."""
    for name in [name for name in os.environ if name.startswith(("EVALLEDGER_", "PG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("EVALLEDGER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ledger(machine):
    """A new ledger, which commands find in the working folder."""
    with Ledger.create() as created:
        yield created


@pytest.fixture
def verifier_key(ledger):
    return ledger.keys.show().verifier_key


@pytest.fixture
def move_to(tmp_path, monkeypatch):
    """Switch to another machine's home folder, by name."""
    return lambda name: monkeypatch.setenv("EVALLEDGER_HOME", str(tmp_path / name))


@pytest.fixture(scope="module")
def browser():
    from support.browser import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it loads anything else or the browser complains."""
    from support.browser import Visits

    with closing(Visits(browser)) as visits:
        yield visits
    assert visits.incidents == []


@pytest.fixture(scope="session")
def cluster():
    from support.postgres import Cluster

    with Cluster() as started:
        yield started


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, machine, tmp_path, monkeypatch):
    """An empty place of each kind, where commands look for the ledger."""
    from support.databases import Postgres, SQLite

    if request.param == "sqlite":
        place = SQLite(tmp_path / "evals")
    else:
        place = Postgres(request.getfixturevalue("cluster"))
    monkeypatch.setenv("EVALLEDGER_LEDGER", place.location)
    return place
