"""The catalog spares the reading of the log, and never changes an answer."""

import random
import shutil
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from evalledger import Ledger
from evalledger.projections.keys import Scan, keys_by_id
from evalledger.projections.run import run_ids
from evalledger.store.tables import Tables
from evalledger.workspace import catalog as kept
from support.cli import ask, fails, ok, text
from support.simulator import Intruder
from support.suites import answers, yes_suite

CATALOGS = Path("home/catalogs")


def record(output="yes", model="m", label=None, name="yes"):
    with Ledger() as ledger:
        suite, given = yes_suite(name=name), answers(*[output] * 3)
        return ledger.run(suite, responses=given, model=model, label=label)


def sql(statement, *parameters):
    (file,) = CATALOGS.glob("*.sqlite")
    with closing(sqlite3.connect(file)) as catalog, catalog:
        return catalog.execute(statement, parameters).fetchall()


def all_answers(run):
    """Of each command that may use the catalog."""
    found = [
        ask("check", "--id", run.qualification_id),
        ask("runs"),
        text("runs").output,
        ask("show", "nightly"),
        ask("show", run.run_id[:8]),
        ask("report", run.run_id, "--out", "report.md"),
        ask("export", run.run_id, "--out", "run.zip"),
    ]
    with zipfile.ZipFile("run.zip") as bundle:
        return [*found, bundle.namelist()]


@pytest.fixture
def audited(monkeypatch):
    """The indexes of the events that are read in log order."""
    indexes, pages = [], Tables.pages

    def watched(*arguments):
        for page in pages(*arguments):
            indexes.extend(row[0] for row in page)
            yield page

    monkeypatch.setattr(Tables, "pages", watched)
    return indexes


@pytest.fixture
def passed():
    """A run that passed, before a failure at the same identity. `older` is the catalog between."""
    ok("init")
    first = record(label="nightly")
    shutil.copytree(CATALOGS, "older")
    record("no", label="nightly")
    ok("void", record("no", model="other").run_id, "--reason", "A slip")
    ok("revoke", record(name="withdrawn").identity["dataset"]["digest"], "--reason", "Wrong")
    return first


def test_a_writer_never_reads_back_what_it_wrote(database, audited):
    ok("init")
    audited.clear()
    run = record(label="nightly")
    ok("void", record("no").run_id, "--reason", "A slip")
    assert all_answers(run)[0].data["status"] == "QUALIFIED_WITH_LIMITATIONS"
    assert audited == []
    assert ok("verify")["events"] == len(audited)


def test_a_reader_reads_the_log_once_and_then_only_what_is_new(database, audited, move_to):
    key = ok("init")["verifier_key"]
    run = record()
    check = ("check", "--id", run.qualification_id)
    move_to("reader")
    ok("trust", key)
    audited.clear()
    ok(*check)
    assert audited == list(range(seen := ok("checkpoint")["size"]))
    move_to("home")
    record("no")
    move_to("reader")
    audited.clear()
    for _ in range(2):
        assert ok(*check, status=1)["status"] == "NOT_QUALIFIED"
    assert audited == list(range(seen, ok("checkpoint")["size"]))


def older_pages(condition):
    (file,) = Path("older").glob("*.sqlite")
    with closing(sqlite3.connect(file)) as older:
        for row in older.execute(f"SELECT * FROM pages WHERE {condition}"):
            sql("REPLACE INTO pages VALUES (?, ?)", *row)


def swap_rows():
    rows = sql("SELECT kind, stream, body FROM rows ORDER BY kind")
    for (kind, stream, _), (_, _, body) in zip(rows, rows[1:] + rows[:1], strict=True):
        sql("REPLACE INTO rows VALUES (?, ?, ?)", kind, stream, body)


def replace_by_a_file():
    shutil.rmtree(CATALOGS)
    CATALOGS.touch()


SPOILERS = {
    "missing": lambda: shutil.rmtree(CATALOGS),
    "unwritable": replace_by_a_file,
    "garbage": lambda: next(CATALOGS.glob("*.sqlite")).write_bytes(b"garbage" * 999),
    "cut short": lambda: (file := next(CATALOGS.glob("*.sqlite"))).write_bytes(
        file.read_bytes()[:9000]
    ),
    "stale": lambda: shutil.copytree("older", CATALOGS, dirs_exist_ok=True),
    "older seal": lambda: older_pages("name = 'seal'"),
    "older pages": lambda: older_pages("name != 'seal'"),
    "no secret": Path("home/catalog.secret").unlink,
    "no heads": lambda: sql("DELETE FROM pages WHERE name LIKE 'heads%'"),
    "no holders": lambda: sql("UPDATE pages SET body = '{}' WHERE name LIKE 'holders%'"),
    "no runs": lambda: sql("UPDATE pages SET body = '[]' WHERE name = 'runs'"),
    "no table": lambda: sql("DROP TABLE rows"),
    "no rows": lambda: sql("DELETE FROM rows"),
    "edited rows": lambda: sql("UPDATE rows SET body = replace(body, 'NOT_QUAL', 'QUAL')"),
    "swapped rows": swap_rows,
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_spoilt_catalog_changes_no_answer(passed, spoiler, audited):
    before = all_answers(passed)
    assert [each["verdict"] for each in before[0].data["attempts"]] == [
        "QUALIFIED",
        "NOT_QUALIFIED",
    ]
    SPOILERS[spoiler]()
    assert all_answers(passed) == before
    audited.clear()
    assert all_answers(passed) == before
    assert bool(audited) == (spoiler == "unwritable")


def test_no_page_can_be_taken_out_unnoticed(passed):
    before = ask("check", "--id", passed.qualification_id)
    shutil.copytree(CATALOGS, "whole")
    for (name,) in sql("SELECT name FROM pages"):
        shutil.copytree("whole", CATALOGS, dirs_exist_ok=True)
        sql("DELETE FROM pages WHERE name = ?", name)
        assert ask("check", "--id", passed.qualification_id) == before


def test_it_is_rebuilt_when_the_code_that_fills_it_changes(passed, monkeypatch):
    changed = kept.INDEXING._replace(keys_of=lambda *_: [("new",)], version=lambda: "next")
    monkeypatch.setattr(kept, "INDEXING", changed)
    with Ledger() as ledger, ledger._app.snapshot() as snapshot:
        assert len(snapshot.find_runs(("new",))) == 4


def test_a_catalog_of_a_lost_history_is_not_used():
    ok("init")
    run = record()
    ok("backup", "--out", "backup")
    record(model="lost")
    shutil.copytree(CATALOGS, "lost")
    shutil.rmtree(".evalledger")
    ok("copy", "--ledger", "backup", "--to", ".evalledger")
    ok("recover", "--reason", "Restored")
    record("no")
    shutil.copytree("lost", CATALOGS, dirs_exist_ok=True)
    assert ok("check", "--id", run.qualification_id, status=1)["status"] == "NOT_QUALIFIED"


@pytest.mark.parametrize("hidden", ["run", "end of run", "note", "revocation", "key", "content"])
def test_hidden_events_are_found_with_a_catalog_as_without(hidden):
    ok("init")
    run, failed = record(), record("no")
    ok("void", failed.run_id, "--reason", "A slip")
    ok("revoke", run.identity["dataset"]["digest"], "--reason", "Wrong")
    ok("key", "add", ok("key", "new", "--secret")["verifier_key"], "--holder", "ci")
    for _ in range(2):
        record(name="later")
    # Renamed, the rows are out of every lookup's sight, and the tree still has their hashes.
    hide = "UPDATE stored_events SET originator_id = 'x' || notification_id WHERE originator_id = ?"
    Intruder().sql(
        *{
            "run": (hide, f"run/{failed.run_id}"),
            "end of run": (f"{hide} AND originator_version > 2", f"run/{failed.run_id}"),
            "note": (hide, f"notes/{failed.run_id}"),
            "revocation": (hide, "revocations"),
            "key": (f"{hide} AND originator_version > 1", "ledger"),
            "content": (
                "DELETE FROM contents WHERE notification_id IN"
                " (SELECT notification_id FROM stored_events WHERE originator_id = ?)",
                f"notes/{failed.run_id}",
            ),
        }[hidden]
    )
    shutil.copytree(CATALOGS, "whole")
    for command in (
        ["check", "--id", run.qualification_id],
        ["export", run.run_id, "--out", "out.zip"],
        ["report", run.run_id, "--out", "out.html"],
    ):
        shutil.copytree("whole", CATALOGS, dirs_exist_ok=True)
        with_catalog = ask(*command)
        assert list(CATALOGS.iterdir()) == []
        assert (with_catalog.status, with_catalog) == (3, ask(*command))
    assert list(Path().glob("out.*")) == []


def test_damage_that_verify_has_found_stops_every_later_decision():
    ok("init")
    record(name="unrelated", model="other")
    check = ("check", "--id", record().qualification_id)
    intruder = Intruder()
    intruder.edit(intruder.find("RunConcluded"), b"QUALIFIED", b"QUALIFIEd")
    ok(*check)
    fails(3, "EVENT_CHANGED", "verify")
    fails(3, "EVENT_CHANGED", *check)
    assert ok("show", "latest")["verdict"] == "QUALIFIED"


def test_a_writer_that_built_on_a_hidden_head_does_not_vouch_for_it():
    ok("init")
    run = record("no")
    ok("sign-off", run.run_id, "--signer", "qa@example.com")
    record(name="later")
    Intruder().sql("UPDATE stored_events SET originator_id = 'x' WHERE topic LIKE 'SignedOff%'")
    ok("void", run.run_id, "--reason", "A slip")
    assert ask("check", "--id", run.qualification_id).status == 3


def test_racing_writers_leave_a_catalog_that_agrees_with_a_scan(database):
    def work(seed):
        chance = random.Random(seed)
        for _ in range(4):
            record(chance.choice(["yes", "no"]), chance.choice("ab"), chance.choice("xy"))
            with Ledger() as ledger:
                ledger.run_lines()

    ok("init")
    with ThreadPoolExecutor() as threads:
        list(threads.map(work, range(3)))
    with Ledger() as ledger, ledger._app.snapshot() as snapshot:
        snapshot.survey()
        scan, ids = Scan(snapshot), run_ids(snapshot)
        assert len(ids) == 12
        for key in {key for each in ids for key in keys_by_id(snapshot, each)}:
            assert snapshot.find_runs(key) == scan.find([key])


def test_rebuilding_gives_the_same_bytes(passed):
    def contents():
        return sql("SELECT * FROM pages ORDER BY 1"), sql("SELECT * FROM rows ORDER BY 1, 2")

    before, checkpoint = contents(), ok("checkpoint")
    assert ok("rebuild") == {"runs": 4, "changed": 0}
    sql("UPDATE rows SET body = '{}'")
    assert ok("rebuild") == {"runs": 4, "changed": 4}
    assert (contents(), ok("checkpoint")) == (before, checkpoint)


def test_a_list_says_what_show_says(passed):
    listed = ok("runs")["runs"]
    assert listed == [ok("show", each["run_id"]) for each in listed]
    assert "voided" in text("runs").output.splitlines()[3]
    assert "revoked" in text("runs").output.splitlines()[4]
