"""The sample suite that `new` writes."""

import re
import shutil
from os import PathLike
from pathlib import Path

from evalledger.domain.errors import InputError
from evalledger.files.text import read_text
from evalledger.inputs.suites import FILE_NAME
from evalledger.store.files import cannot_write

_SCAFFOLD = {"suite": FILE_NAME, "dataset": "cases.csv", "responses": "responses.jsonl"}


def new_suite(name: str | PathLike[str]) -> dict[str, Path]:
    """Write the sample suite into a new folder, and name the suite after it."""
    folder = Path(name)
    if not re.fullmatch(r"\w[\w. -]{0,63}", folder.name):
        raise InputError("BAD_USAGE", f"{folder.name!r} cannot name a suite", "Use words and -.")
    if folder.exists():
        raise InputError("FOLDER_IN_USE", f"{folder} exists already", "Choose another name.")
    try:
        folder.mkdir(parents=True)
        for file in _SCAFFOLD.values():
            text = read_text(Path(__file__).with_name(file))
            (folder / file).write_bytes(text.replace("<name>", folder.name).encode())
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise cannot_write(folder, error) from error
    return {role: folder / file for role, file in _SCAFFOLD.items()}
