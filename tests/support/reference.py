"""The command reference, made from the real `--help`. `make docs` writes it."""

import click

from evalledger.cli import main
from evalledger.cli.app import SECTIONS

INTRODUCTION = """\
# Command reference

This page is generated from `--help` by `make docs`. [Scripting](scripting.md) has the exit
statuses, the JSON and shell completion.
"""


def contexts(name=None, parent=None):
    """A context for each command that can be run, in the order of the help."""
    if parent is None:
        root = click.Context(
            main, info_name="evalledger", terminal_width=96, **main.context_settings
        )
        for each in [name] if name else [n for names in SECTIONS.values() for n in names]:
            yield from contexts(each, root)
        return
    command = parent.command.commands[name]
    context = click.Context(command, parent, name)
    if isinstance(command, click.Group):
        for each in command.commands:
            yield from contexts(each, context)
    else:
        yield context


def reference():
    parts = [INTRODUCTION]
    for section, names in SECTIONS.items():
        parts.append(f"## {section}\n")
        for context in (context for name in names for context in contexts(name)):
            title = context.command_path.removeprefix("evalledger ")
            parts.append(f"### {title}\n\n```text\n{context.get_help()}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
