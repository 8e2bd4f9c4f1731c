"""Entry points. One is loaded only when a user names it, never because a record does."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from evalledger.domain.errors import InputError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

CHECKS, SUITES = "evalledger.checks", "evalledger.suites"


def installed(group: str) -> dict[str, "EntryPoint"]:
    """Reads the packages' metadata, and imports none of them."""
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=group)}


def version_of(entry: "EntryPoint") -> str:
    assert entry.dist is not None
    return f"{entry.dist.name}=={entry.dist.version}"


def load(group: str, name: str) -> tuple[Any, str]:
    """The object that a package registers under `name`, and that package's name and version."""
    entries = installed(group)
    if name not in entries:
        raise InputError(
            "UNKNOWN_PLUGIN",
            f"no installed package registers {name!r} under {group}",
            f"Install its package. Installed now: {', '.join(sorted(entries)) or 'none'}.",
        )
    try:
        return entries[name].load(), version_of(entries[name])
    except Exception as error:
        raise InputError(
            "PLUGIN_FAILED",
            f"loading the plug-in {name} raised {type(error).__name__}",
            "--verbose shows where.",
        ) from error


def load_checks(names: Iterable[str]) -> dict[str, str]:
    """Let suites in this process, restored ones too, use these checks. Returns their versions."""
    versions = {}
    for name in names:
        from evalledger.domain.suites.checks.findings import LOADED

        function, versions[name] = load(CHECKS, name)
        LOADED[name, versions[name]] = function
    return versions
