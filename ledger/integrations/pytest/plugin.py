"""Loaded by every pytest session, so it imports the rest only when that is asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from evalledger.integrations.pytest.trial import RecordedTest

_RUNS_NO_TEST = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
_SINGLE = {
    "policy": ("FILE", "Thresholds on `passed`, or on a score's `NAME.mean`."),
    "model": ("NAME", "The model under test. By default the `model` setting, or `unnamed`."),
    "label": ("LABEL", "A name to find the run by."),
}
_REPEATABLE = {
    "subject": ("NAME=VALUE", "What ships; commit=@git takes the checkout's. Repeatable."),
    "artifact": ("NAME=PATH", "A file or folder that ships, by its digest. Repeatable."),
    "tag": ("NAME=VALUE", "To find the run by. It is not in the identity. Repeatable."),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evalledger", "recording the tests in an audit ledger")
    group.addoption("--evalledger", metavar="NAME", help="Record the tests as a run of this suite.")
    for action, options in (("store", _SINGLE), ("append", _REPEATABLE)):
        for name, (metavar, about) in options.items():
            group.addoption(f"--evalledger-{name}", action=action, metavar=metavar, help=about)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.evalledger is None:
        for name in _SINGLE | _REPEATABLE:
            if config.getoption(f"evalledger_{name}") is not None:
                raise pytest.UsageError(f"--evalledger-{name} needs --evalledger NAME")
        return
    if any(config.getoption(name, False) for name in ("help", *_RUNS_NO_TEST)):
        return
    from evalledger.integrations.pytest.observing import Observer

    config.pluginmanager.register(observer := Observer(), "evalledger-observer")
    if not hasattr(config, "workerinput"):
        from evalledger.integrations.pytest.writing import SessionWriter

        config.pluginmanager.register(SessionWriter(config, observer), "evalledger-writer")


@pytest.fixture
def evalledger(request: pytest.FixtureRequest) -> RecordedTest:
    """Adds an output, scores and steps to the test's record. Without --evalledger none is kept."""
    from evalledger.integrations.pytest.trial import TRIAL, RecordedTest

    return request.node.stash.setdefault(TRIAL, RecordedTest())  # type: ignore[no-any-return]
