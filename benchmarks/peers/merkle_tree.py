"""pymerkle's SQLite tree. `fill TREE LEDGER_FILE`, or `prove TREE INDEX`, which prints its time."""

import sqlite3
import sys
import time

from pymerkle import SqliteTree

action, file, argument = sys.argv[1:]
began = time.perf_counter()
with SqliteTree(file) as tree:
    if action == "fill":
        rows = sqlite3.connect(argument).execute("SELECT state FROM stored_events")
        tree.append_entries([state for (state,) in rows])
    else:
        tree.prove_inclusion(int(argument) + 1)
print(time.perf_counter() - began)
