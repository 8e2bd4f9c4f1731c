"""Running the command line, in this process or in another."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

from click.testing import CliRunner

from evalledger.cli import main


class Answer(NamedTuple):
    status: int
    data: dict | None
    error: dict | None


def text(*arguments, input=None):
    """The result of a command as a person would run it."""
    return CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)


def ask(*arguments, input=None):
    """Run a command with --json, holding it to the shape that scripts rely on."""
    result = text(*arguments, "--json", input=input)
    printed = json.loads(result.stdout)
    assert list(printed) == ["ok", "command", "data", "error"]
    assert printed["ok"] == (result.exit_code == 0)
    assert (printed["error"] is None) == (result.exit_code in (0, 1))
    assert (printed["error"] or {}).get("code") != "UNEXPECTED", printed["error"]
    return Answer(result.exit_code, printed["data"], printed["error"])


def ok(*arguments, status=0):
    """The data of a command that must end with `status`."""
    answer = ask(*arguments)
    assert answer.status == status, answer.error or answer.data
    return answer.data


def fails(status, code, *arguments):
    """The error of a command that must end with `status` and the error `code`."""
    answer = ask(*arguments)
    assert (answer.status, (answer.error or {}).get("code")) == (status, code), answer.error
    return answer.error


def command_line(*arguments):
    return [sys.executable, "-m", "evalledger", *map(str, arguments)]


def spawn(*arguments, **environment):
    return subprocess.run(
        command_line(*arguments), env=os.environ | environment, capture_output=True, check=False
    )
