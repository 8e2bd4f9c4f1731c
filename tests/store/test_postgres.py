"""What is particular to PostgreSQL: URLs, passwords, roles and TLS."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from evalledger import Ledger
from evalledger.store import recorder
from evalledger.store.locations import open_recorder
from support.certificates import FOR_LOOPBACK, certificate
from support.cli import fails, ok, text
from support.migration import run_arguments
from support.postgres import OWNER, PASSWORD
from support.shared import ROOT

on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)
ERASE = ("erase", "latest", "--case", "act/node", "--reason", "Asked", "--yes")
PRIVATE = b"The private summary of act/node"


@pytest.mark.parametrize(
    ("url", "location"),
    [
        ("postgres://me:pw@db/evals", "db:5432/evals?schema=evalledger"),
        (
            "postgresql://db:1/evals?password=pw&schema=team&sslmode=require",
            "db:1/evals?schema=team",
        ),
        ("postgresql://db/evals?options=-csearch_path%3Dteam", "db:5432/evals?schema=team"),
        ("postgresql://me@/?host=/run/db", "%2Frun%2Fdb:5432/me?schema=evalledger"),
        ("postgresql:///evals", "elsewhere:5432/evals?schema=evalledger"),
        ("postgresql://db?service=evals", "db/?service=evals&schema=evalledger"),
    ],
)
def test_a_location_names_the_place_and_not_the_role(url, location, monkeypatch):
    monkeypatch.setenv("PGHOST", "elsewhere")
    assert open_recorder(url).location == f"postgresql://{location}"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter@hunter@HOST/evals",
        "postgresql://me:hunter/hunter@HOST/evals",
        "postgresql://me:1/hunter@HOST/evals",
        "postgresql://me:hunter?hunter@HOST/evals",
        "postgresql://me:hunter%zz@HOST/evals",
        "postgresql://me:hunter%ff@HOST/evals",
        "postgresql://me:hunter\udcff@HOST/evals",
        "postgresql://me:hunter/evals",
        "postgresql://me:hunter@[HOST/evals",
        "postgresql://HOST/evals?password=hunter&hunter",
        "postgresql://HOST?password=hunter@hunter",
        "postgresql://me:hunter@HOST/evals?schema=a;b",
        "postgresql+psycopg://me:hunter@HOST/evals",
        "POSTGRESQL://me:hunter@HOST/evals",
        "postgresql:/me:hunter@HOST/evals",
        "me:hunter@HOST/evals",
        "host=HOST password=hunter",
    ],
    ids=ascii,
)
def test_a_malformed_url_is_not_repeated(url, cluster, tmp_path):
    result = text("init", "--verbose", "--ledger", url.replace("HOST", f"127.0.0.1:{cluster.port}"))
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "hunter" not in result.output


@on_postgres
def test_a_password_is_neither_shown_nor_kept(database, cluster, tmp_path, monkeypatch):
    commands = [["init"], run_arguments(tmp_path), ["log"], ["copy", "--to", cluster.url()]]
    commands += [["config", "show", "--sources"], ["doctor"], ["copy", database.location]]
    results = [text(*command, "--json") for command in commands]
    results += [
        text("verify", "--verbose", "--ledger", url)
        for url in (cluster.url(), cluster.url(role="nobody"), cluster.url(password=f"{PASSWORD}x"))
    ]
    assert [result.exit_code for result in results] == [0, 0, 0, 0, 0, 0, 2, 2, 4, 4]
    assert "password authentication failed" in results[-1].output
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    for each in (database.stored_bytes(), *kept, *(result.output_bytes for result in results)):
        assert PASSWORD.encode() not in each

    settings = {"HOST": "127.0.0.1", "PORT": cluster.port, "USER": OWNER, "PASSWORD": PASSWORD}
    for name, value in settings.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    ok("verify", "--ledger", f"postgresql:///evals?schema={database.schema}")


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert (
        "`postgres` extra" in fails(4, "MISSING_EXTRA", "runs", "--ledger", "postgres://")["hint"]
    )


def grant(database, kind):
    """The URL of a new role that has the manual's grants, and no others."""
    manual = (ROOT / "docs" / "operations.md").read_text(encoding="utf-8")
    role = database.cluster.new_role()
    for statement in re.findall(rf"^GRANT .* TO .*\b{kind}\b.*;", manual, re.MULTILINE):
        rights = statement.partition(" TO ")[0].replace("evalledger", database.schema)
        database.execute(f"{rights} TO {role}")
    return database.cluster.url(database.schema, role=role)


@on_postgres
def test_a_team_works_with_the_documented_grants(database, tmp_path, monkeypatch, move_to, caplog):
    first, ci = ok("init")["verifier_key"], ok("key", "new", "--secret")
    ok("key", "add", ci["verifier_key"], "--holder", "ci")
    as_writer, as_reader = (("--ledger", grant(database, each)) for each in ("writer", "reader"))
    move_to("elsewhere")
    monkeypatch.setenv("EVALLEDGER_TRUSTED_KEYS", first)
    monkeypatch.setenv("EVALLEDGER_SIGNING_KEY", ci["signing_key"])

    run = ok(*run_arguments(tmp_path), *as_writer)
    assert (run["key_holder"], run["recorded_by"]) == ("ci", ci["verifier_key"])
    ok("rebuild", *as_writer)
    rights = "SELECT has_table_privilege(?, 'stored_events', 'UPDATE, DELETE, TRUNCATE')"
    assert database.execute(rights, re.search(r"//(\w+)", as_writer[1])[1]) == [(False,)]

    for command in (["verify"], ["check", "--id", run["qualification_id"]], ["copy", "--to", "c"]):
        ok(*command, *as_reader)
    fails(4, "NOT_PERMITTED", *run_arguments(tmp_path), *as_reader)
    fails(4, "NOT_PERMITTED", "runs", "--ledger", grant(database, "stranger"))

    ok(*ERASE, *as_writer)
    assert "until the tables' owner" in caplog.text
    assert PRIVATE in database.stored_bytes()
    ok("rebuild")
    assert PRIVATE not in database.stored_bytes()


@on_postgres
def test_a_role_needs_only_a_schema_of_its_own(database, cluster):
    role = cluster.new_role()
    as_role = ("--ledger", cluster.url(database.schema, role=role))
    fails(4, "NOT_PERMITTED", "init", *as_role)
    database.execute(f"CREATE SCHEMA {database.schema} AUTHORIZATION {role}")
    database.execute("CREATE TABLE contents (theirs text)")
    fails(2, "SCHEMA_IN_USE", "init", *as_role)
    database.execute("DROP TABLE contents")
    ok("init", *as_role)


@on_postgres
def test_truncation_is_refused_and_commits_are_synchronous(database):
    with Ledger.create() as ledger, ledger._app.commit() as commit:
        assert commit.tables.query("SELECT current_setting('synchronous_commit')") == [("on",)]
    for table in ("stored_events", "tree_nodes", "contents"):
        with pytest.raises(database.Error, match="append-only"):
            database.execute(f"TRUNCATE {table}")


@on_postgres
def test_text_kept_for_any_old_snapshot_is_reported(database, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "PURGE_PATIENCE_SECONDS", 0.01)
    ok("init")
    ok(*run_arguments(tmp_path))
    database.execute("ANALYZE contents")
    with cluster.connect() as bystander:
        bystander.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        fails(4, "PURGE_PENDING", *ERASE)
    ok(*ERASE)
    assert PRIVATE not in database.stored_bytes()
    sampled = "SELECT attname FROM pg_stats WHERE schemaname = ? AND tablename = 'contents'"
    assert database.execute(sampled, database.schema) == [("notification_id",)]


@on_postgres
def test_tls_is_verified(database, cluster):
    verified = f"{database.location}&sslmode=verify-full&sslrootcert="
    ours, theirs = certificate("server", FOR_LOOPBACK), certificate("stranger", FOR_LOOPBACK)
    fails(4, "STORAGE_UNAVAILABLE", "init", "--ledger", f"{verified}{ours}")
    cluster.give(shutil.copy("server.key", cluster.data))
    cluster.give(shutil.copy(ours, Path(cluster.data, "server.crt")))
    database.execute("ALTER SYSTEM SET ssl = on")
    cluster.restart()
    try:
        ok("init", "--ledger", f"{verified}{ours}")
        error = fails(4, "STORAGE_UNAVAILABLE", "verify", "--ledger", f"{verified}{theirs}")
        assert "certificate verify failed" in error["message"]
    finally:
        database.execute("ALTER SYSTEM RESET ssl")
        cluster.restart()
