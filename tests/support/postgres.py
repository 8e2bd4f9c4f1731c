"""A temporary PostgreSQL cluster on loopback, which the tests start and stop."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg

from support.loopback import free_port
from support.shared import missing

PASSWORD = "FAKE-PLACEHOLDER-db-password"
OWNER = "keeper"
# MD5 makes connecting quick. The last two are defaults that the ledger must not rely on.
_SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
shared_buffers = 32MB
password_encryption = md5
synchronous_commit = off
default_transaction_isolation = serializable
"""


def _programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return Path(next(filter(None, found), None) or missing("PostgreSQL's server")).parent


class Cluster:
    """`admin` is its superuser. `OWNER` owns the database `evals`, and has no other right."""

    def __init__(self, parent=None):
        self._programs = _programs()
        self._user = "postgres" if os.geteuid() == 0 else None  # The server refuses root.
        self._names = count(1)
        self.folder = Path(tempfile.mkdtemp(prefix="evalledger-cluster-", dir=parent))
        self.data = self.folder / "data"
        self.port = free_port()

    def __enter__(self):
        self.give(self.folder)
        self._run("initdb", "--no-sync", "--no-locale", "-E", "UTF8", "-U", "admin", "-A", "trust")
        with (self.data / "postgresql.conf").open("a") as file:
            file.write(f"{_SETTINGS}port = {self.port}\n")
        (self.data / "pg_hba.conf").write_text(
            "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 md5\n"
        )
        self.start()
        with self.connect(database="postgres") as connection:
            connection.execute(f"CREATE ROLE {OWNER} LOGIN PASSWORD '{PASSWORD}'")
            connection.execute(f"CREATE DATABASE evals OWNER {OWNER}")
        return self

    def __exit__(self, *exception):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def give(self, path):
        if self._user:
            shutil.chown(path, self._user)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self.data, *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, capture_output=True, check=True)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self, mode):
        """`immediate` is a crash: what the server has not written is lost."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def connect(self, schema="public", database="evals"):
        return psycopg.connect(
            host="127.0.0.1",
            port=self.port,
            user="admin",
            dbname=database,
            options=f"-csearch_path={schema} -csynchronous_commit=on",
            autocommit=True,
        )

    def new_name(self):
        return f"test_{next(self._names)}"

    def url(self, schema=None, *, role=OWNER, password=PASSWORD, port=None):
        """By default, of a schema that does not exist yet."""
        address = f"127.0.0.1:{port or self.port}"
        return f"postgresql://{role}:{password}@{address}/evals?schema={schema or self.new_name()}"

    def new_role(self):
        with self.connect() as connection:
            name = self.new_name()
            connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        return name

    @contextmanager
    def pooler(self, sessions):
        """The port of a PgBouncer in transaction mode, whose clients share that many sessions."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        port, settings, users = free_port(), self.folder / "pooler.ini", self.folder / "users"
        users.write_text(f'"{OWNER}" "{PASSWORD}"\n')
        settings.write_text(
            f"[databases]\nevals = host=127.0.0.1 port={self.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = md5\nauth_file = {users}\npool_mode = transaction\n"
            f"default_pool_size = {sessions}\nserver_round_robin = 1\nquery_wait_timeout = 20\n"
        )
        command = [program or missing("PgBouncer"), "--quiet", settings]
        with subprocess.Popen(command, user=self._user, cwd=self.folder) as process:
            try:
                while process.poll() is None:
                    with socket.socket() as probe:
                        if probe.connect_ex(("127.0.0.1", port)) == 0:
                            break
                    time.sleep(0.01)
                yield port
            finally:
                process.terminate()
