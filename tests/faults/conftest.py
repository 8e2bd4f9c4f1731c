from collections import Counter

import pytest


@pytest.fixture
def tally():
    """Counts of what happened, which `pytest -rP` shows."""
    counts = Counter()
    yield counts
    print(dict(sorted(counts.items())))
