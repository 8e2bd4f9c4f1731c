"""Someone with the ledger's file in hand, and sometimes its key. The real verifier faces them."""

import json
import sqlite3
import zipfile
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

from evalledger.domain.entries import NO_PREVIOUS, SALT_SIZE
from evalledger.domain.proofs import dsse, merkle
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.keys import SigningKey
from evalledger.store.tables import LOWEST_STORED_LEVEL


class Intruder:
    """Works on a SQLite ledger, whose guards it removes first. Events go by their tree index."""

    def __init__(self, folder=".evalledger"):
        self.file = Path(folder, "ledger.sqlite")
        for (name,) in self.sql("SELECT name FROM sqlite_master WHERE type = 'trigger'"):
            self.sql(f"DROP TRIGGER {name}")

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.file)) as database, database:
            return database.execute(statement, parameters).fetchall()

    @property
    def size(self):
        return self.sql("SELECT count(*) FROM stored_events")[0][0]

    def find(self, name, holding=b""):
        """The index of the first event of that name whose bytes hold `holding`."""
        rows = self.sql(
            "SELECT notification_id - 1, state FROM stored_events WHERE topic LIKE ? ORDER BY 1",
            f"{name}.v%",
        )
        return next(index for index, state in rows if holding in state)

    def state(self, index):
        rows = self.sql("SELECT state FROM stored_events WHERE notification_id = ?", index + 1)
        return rows[0][0]

    def set(self, index, **columns):
        for column, value in columns.items():
            statement = f"UPDATE stored_events SET {column} = ? WHERE notification_id = ?"
            self.sql(statement, value, index + 1)

    def edit(self, index, old, new, *, rehash=False):
        assert old in self.state(index)
        self.set(index, state=self.state(index).replace(old, new))
        if rehash:
            self.set(index, hash=merkle.leaf_hash(self.state(index)))

    def drop(self, *indexes):
        for index in indexes:
            self.sql("DELETE FROM stored_events WHERE notification_id = ?", index + 1)
            self.drop_content(index)

    def swap(self, first, second):
        for old, new in ((first, -2), (second, first), (-2, second)):
            for table in ("stored_events", "contents"):
                statement = f"UPDATE {table} SET notification_id = ? WHERE notification_id = ?"
                self.sql(statement, new + 1, old + 1)

    def append(self, stream, name, data):
        """Add a well-formed event that is correctly chained."""
        last = self.sql(
            "SELECT originator_version, hash FROM stored_events WHERE originator_id = ?"
            " ORDER BY 1 DESC",
            stream,
        )
        position, previous = last[0] if last else (0, NO_PREVIOUS)
        event = {"format": 1, "stream": stream, "position": position + 1, "name": f"{name}.v1"}
        event |= {"prev": previous.hex(), "content": None, "time": "2030-01-01T00:00:00.000Z"}
        state = _compact({**event, "data": data})
        row = (self.size + 1, stream, position + 1, event["name"], state, merkle.leaf_hash(state))
        self.sql("INSERT INTO stored_events VALUES (?, ?, ?, ?, ?, ?)", *row)

    def set_content(self, index, body):
        statement = "UPDATE contents SET salted = ? WHERE notification_id = ?"
        self.sql(statement, bytes(SALT_SIZE) + body, index + 1)

    def drop_content(self, index):
        self.sql("DELETE FROM contents WHERE notification_id = ?", index + 1)

    def resign(self, key):
        """Renumber, rechain and sign whatever is there now, as only a key holder can."""
        rows = self.sql(
            "SELECT state, salted FROM stored_events LEFT JOIN contents USING (notification_id)"
            " ORDER BY notification_id"
        )
        heads, leaves, tree = {}, [], merkle.Frontier()
        with closing(sqlite3.connect(self.file)) as database, database:
            for table in ("stored_events", "contents", "tree_nodes"):
                database.execute(f"DELETE FROM {table}")
            for number, (state, salted) in enumerate(rows, 1):
                event = json.loads(state)
                position, previous = heads.get(event["stream"], (0, NO_PREVIOUS))
                event |= {"position": position + 1, "prev": previous.hex()}
                if salted:
                    event["content"] = sha256(salted).hexdigest()
                    database.execute("INSERT INTO contents VALUES (?, ?)", (number, salted))
                leaves.append(merkle.leaf_hash(state := _compact(event)))
                heads[event["stream"]] = (position + 1, leaves[-1])
                row = (number, event["stream"], position + 1, event["name"], state, leaves[-1])
                database.execute("INSERT INTO stored_events VALUES (?, ?, ?, ?, ?, ?)", row)
            for level, first, hashes in tree.extend(leaves):
                if level >= LOWEST_STORED_LEVEL:
                    nodes = [(level, number, node) for number, node in enumerate(hashes, first)]
                    database.executemany("INSERT INTO tree_nodes VALUES (?, ?, ?)", nodes)
            note = Checkpoint.sign(tree.size, tree.root(), key).note
            database.execute("UPDATE ledger_head SET checkpoint = ?", (note,))


def _compact(event):
    return json.dumps(event, separators=(",", ":"), ensure_ascii=False).encode()


def key_of(ledger):
    return SigningKey.parse(ledger.keys.reveal())


def forget_checkpoints():
    """What a dishonest key holder does first."""
    Path("home/checkpoints.sqlite").unlink()


@contextmanager
def rewriting(ledger):
    """Yield an intruder, then sign what they did with the ledger's own key."""
    key, intruder = key_of(ledger), Intruder()
    yield intruder
    intruder.resign(key)
    forget_checkpoints()


class Forgery:
    """A bundle taken apart. `members` can be changed before it is put together again."""

    STATEMENT = "statement.dsse.json"

    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.statement = dsse.Statement.parse(self.members[self.STATEMENT])

    def name(self, prefix):
        return next(name for name in self.members if name.startswith(prefix))

    def replace(self, prefix, old, new):
        name = next(n for n, data in self.members.items() if n.startswith(prefix) and old in data)
        self.members[name] = self.members[name].replace(old, new, 1)

    def remove_stream(self, stream):
        self.members = {name: data for name, data in self.members.items() if stream not in name}
        self.statement.predicate["streams"].remove(stream)

    def resign(self, key):
        del self.members[self.STATEMENT]
        subjects = {name: sha256(data).hexdigest() for name, data in self.members.items()}
        self.members[self.STATEMENT] = dsse.sign_statement(
            subjects, self.statement.predicate_type, self.statement.predicate, key
        )

    def save(self, path="forged.zip"):
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in self.members.items():
                archive.writestr(name, data)
        return path


def stored_bytes(*paths):
    """Every byte in these files and folders, with zip members expanded."""
    found = b""
    for path in map(Path, paths):
        for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
            found += file.read_bytes()
            if zipfile.is_zipfile(file):
                found += b"".join(Forgery(file).members.values())
    return found
