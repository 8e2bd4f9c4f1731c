"""The command reference, made from the real `--help`. `make docs` writes it."""

from copy import copy

import click

from evalledger.cli import main
from evalledger.cli.app import COMMON_OPTIONS, SECTIONS

INTRODUCTION = """\
# Command reference

This page is generated from `--help` by `make docs`. [Scripting](scripting.md) has the exit
statuses, the JSON and shell completion.

Every command also takes these options:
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


def _help(context):
    """Less the options that every command has."""
    command = copy(context.command)
    command.params = [each for each in command.params if each not in COMMON_OPTIONS]
    command.add_help_option = False
    return command.get_help(context)


def reference():
    root = next(contexts()).find_root()
    formatter = root.make_formatter()
    formatter.write_dl([option.get_help_record(root) for option in COMMON_OPTIONS])
    parts = [INTRODUCTION, f"```text\n{formatter.getvalue()}```\n"]
    for section, names in SECTIONS.items():
        parts.append(f"## {section}\n")
        for context in (context for name in names for context in contexts(name)):
            title = context.command_path.removeprefix("evalledger ")
            parts.append(f"### {title}\n\n```text\n{_help(context)}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
