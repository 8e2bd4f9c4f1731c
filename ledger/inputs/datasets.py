"""Dataset files."""

from pathlib import Path

from evalledger.domain.errors import InputError
from evalledger.domain.pins import Dataset
from evalledger.inputs.text import read_json


def read_dataset_file(path: Path, name: str, version: str | None = None) -> Dataset:
    """`name` and `version` serve where the file states none."""
    document = read_json(path)
    try:
        return Dataset.of(document, name, version)
    except InputError as error:
        raise error.at(path) from error
