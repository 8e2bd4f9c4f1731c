"""From what a user calls a suite to the suite itself."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.suites.registry import BUILT_IN, built_in_suite
from evalledger.files.toml import read_toml
from evalledger.inputs.source import SuiteSource
from evalledger.workspace import plugins

# A mapping holds what a suite file would.
SuiteReference = str | PathLike[str] | Mapping[str, Any]
FILE_NAME = "suite.toml"


def load_suite(reference: SuiteReference) -> SuiteSource:
    """A built-in name comes first, then a file or its folder, then a plug-in's name."""
    if isinstance(reference, Mapping):
        return _defined_by(reference, {})
    name = fspath(reference)
    if name not in BUILT_IN:
        path = Path(name)
        if path.is_file() or (path / FILE_NAME).is_file() or path.suffix == ".toml":
            return _defined_by(path, {})
        if name in plugins.installed(plugins.SUITES):
            definition, version = plugins.load(plugins.SUITES, name)
            return _defined_by(
                definition() if callable(definition) else definition, {name: version}
            )
    return SuiteSource(built_in_suite(name))


def _defined_by(source: Mapping[str, Any] | Path, versions: dict[str, str]) -> SuiteSource:
    from evalledger.inputs.suite_files import build_suite

    if isinstance(source, Mapping):
        return build_suite(dict(source), Path(), versions)
    path = Path(source, FILE_NAME) if Path(source).is_dir() else Path(source)
    definition = read_toml(path)
    try:
        return build_suite(definition, path.parent, versions)
    except InputError as error:
        raise error.at(path) from error


def named_suites() -> dict[str, str]:
    """The installed and built-in suites, described. Listing a plug-in does not load it."""
    entries = plugins.installed(plugins.SUITES).items()
    installed = {name: f"From {plugins.version_of(entry)}" for name, entry in entries}
    return installed | BUILT_IN
