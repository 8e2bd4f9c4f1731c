"""Erased text leaves the database's files, sooner or later."""

import random
import re

import pytest

from evalledger import Ledger, UnavailableError
from evalledger.domain import streams
from evalledger.domain.entries import Draft
from evalledger.domain.events import CallStarted, ContentErased
from evalledger.store import recorder
from support.cli import fails, ok
from support.migration import run_arguments

PRIVATE = b"The private summary of act/node"
ERASE = ("erase", "latest", "--case", "act/node", "--reason", "Asked", "--yes")


def test_no_copy_is_left_where_a_row_used_to_be(database):
    """Each deletion moves the rows around it, and a later one must find their old places too."""
    chance, positions = random.Random(1), list(range(1, 2001))
    texts = [b'"%b"' % (b"MARK%05d" % each * chance.randint(1, 60)) for each in positions]
    chance.shuffle(positions)
    with Ledger.create() as ledger:
        with ledger._app.commit() as commit:
            commit.add(Draft("run/a", CallStarted(case="c"), text) for text in texts)
        for start in range(0, 1400, 100):
            some = positions[start : start + 100]
            with ledger._app.commit() as commit:
                commit.add([Draft(streams.ERASURES, ContentErased(stream="run/a", positions=some))])
                for position in some:
                    commit.tables.delete_content("run/a", position)
        ledger._app.recorder.purge()
        found = {int(each) for each in re.findall(rb"MARK(\d{5})", database.stored_bytes())}
        assert found == set(positions[1400:])
        ledger.verify()


@pytest.mark.parametrize("later", [("key", "rotate"), ("rebuild",)], ids=" ".join)
def test_a_later_write_finishes_what_a_reader_held_up(database, tmp_path, monkeypatch, later):
    monkeypatch.setattr(recorder, "PURGE_PATIENCE_SECONDS", 0.01)
    with Ledger.create() as ledger:
        ok(*run_arguments(tmp_path))
        with ledger._app.snapshot() as snapshot:
            fails(4, "PURGE_PENDING", *ERASE)
            assert snapshot.inspect()[1] == []
            with pytest.raises(UnavailableError, match="still in the database's files"):
                ledger.rebuild()
        assert PRIVATE in database.stored_bytes()
        ok(*later)
        assert PRIVATE not in database.stored_bytes()
        assert database.execute("SELECT * FROM marks") == []
