"""The demo's steps, each a real call of the API on a ledger of its own."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from importlib.resources import files
from pathlib import Path

from evalledger.api import Ledger
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.model import Model
from evalledger.projections.gate.answer import Check
from evalledger.projections.replay import Replay
from evalledger.projections.summary import Summary
from evalledger.recording.rescore import Rescore
from evalledger.sharing.bundles import verify_bundle
from evalledger.sharing.verification import Verification
from evalledger.store.files import cannot_write
from evalledger.workspace.config import DEFAULT_FOLDER, FILE_NAME

_FILES = ("suite.toml", "lenient.toml", "cases.csv", "responses.jsonl", "lucky.jsonl")
_MODEL = "demo-model"


class Tour(Model):
    run: Summary
    replay: Replay
    rescore: Rescore
    retry: Summary
    check: Check
    tampered: Verification
    bundle: Verification


@contextmanager
def _apart_from_the_user(folder: Path) -> Iterator[None]:
    """Hide the user's settings. Above all, their real key must never sign the demo's ledger."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if "EVALLEDGER_" in name}
    (folder / FILE_NAME).write_text(f'ledger = "{DEFAULT_FOLDER}"\n', encoding="utf-8")
    try:
        with chdir(folder):
            os.environ["EVALLEDGER_HOME"] = "home"
            yield
    finally:
        del os.environ["EVALLEDGER_HOME"]
        os.environ.update(hidden)


def _lay_out(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError("FOLDER_IN_USE", f"{folder} is not an empty folder", "Name a new one.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).write_bytes(files("evalledger.demo").joinpath(name).read_bytes())
    except OSError as error:
        raise cannot_write(folder, error) from error


def _verify_an_edited_copy() -> Verification:
    shutil.copytree(DEFAULT_FOLDER, "edited-copy")
    with closing(sqlite3.connect("edited-copy/ledger.sqlite")) as database:
        database.executescript(
            "DROP TRIGGER stored_events_no_update;"
            "UPDATE stored_events SET state = replace(state, 'NOT_QUALIFIED', 'QUALIFIED')"
        )
    with Ledger("edited-copy") as copy:
        try:
            return copy.verify()
        except EvidenceError as error:
            found: Verification = error.result
            return found


def take_tour(folder: Path) -> Tour:
    _lay_out(folder)
    with _apart_from_the_user(folder):
        with Ledger.create() as ledger:
            run = ledger.run("suite.toml", responses="responses.jsonl", model=_MODEL, label="demo")
            replay = ledger.replay("demo")
            rescore = ledger.rescore("demo", "lenient.toml", record=True, label="lenient")
            retry = ledger.run("suite.toml", responses="lucky.jsonl", model=_MODEL, label="retry")
            check = ledger.check("suite.toml", model=_MODEL)
            ledger.report("report.html", "demo", with_content=True)
            key = ledger.export("evidence.zip", with_content=True).verifier_key
        Path("verifier.key").write_text(f"{key}\n", encoding="utf-8")
        tampered = _verify_an_edited_copy()
        os.environ["EVALLEDGER_HOME"] = "nobody"
        bundle = verify_bundle("evidence.zip", keys=["verifier.key"])
    return Tour(
        run=run,
        replay=replay,
        rescore=rescore,
        retry=retry,
        check=check,
        tampered=tampered,
        bundle=bundle,
    )
