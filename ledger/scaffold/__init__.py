"""The sample suites that `new` writes. Each is a folder here, with its cases and responses."""

import re
import shutil
from os import PathLike
from pathlib import Path

from evalledger.domain.errors import InputError
from evalledger.files.text import read_text
from evalledger.inputs.suites import FILE_NAME
from evalledger.store.files import cannot_write

_ROLES = {"suite": FILE_NAME, "dataset": "cases.*", "responses": "responses.*"}


EXAMPLES = {
    "starter": "Short answers that must equal the ones in a CSV",
    "classifier": "Labels, with precision, recall and a confusion matrix",
    "maths": "Worked solutions that end in a number",
    "rag": "Answers that quote a passage, with budgets for latency and cost",
    "agent": "An agent's tool calls and steps",
}


def new_suite(name: str | PathLike[str], example: str = "starter") -> dict[str, Path]:
    """Write a sample suite into a new folder, and name the suite after it."""
    folder, source = Path(name), Path(__file__).parent / example
    if example not in EXAMPLES:
        hint = f"Give --example one of: {', '.join(EXAMPLES)}."
        raise InputError("BAD_USAGE", f"there is no example {example!r}", hint)
    if not re.fullmatch(r"\w[\w. -]{0,63}", folder.name):
        raise InputError("BAD_USAGE", f"{folder.name!r} cannot name a suite", "Use words and -.")
    if folder.exists():
        raise InputError("FOLDER_IN_USE", f"{folder} exists already", "Choose another name.")
    files = {role: next(source.glob(pattern)) for role, pattern in _ROLES.items()}
    try:
        folder.mkdir(parents=True)
        for file in files.values():
            text = read_text(file).replace("<name>", folder.name)
            (folder / file.name).write_bytes(text.encode())
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise cannot_write(folder, error) from error
    return {role: folder / file.name for role, file in files.items()}
