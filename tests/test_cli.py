"""What holds for every command."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from evalledger import InputError
from evalledger.cli import main
from support import migration
from support.cli import ask, command_line, fails, ok, spawn, text
from support.reference import contexts, reference
from support.shared import ROOT

COMMANDS = {context.command_path.removeprefix("evalledger "): context for context in contexts()}


def test_the_reference_is_up_to_date():
    assert (ROOT / "docs/cli.md").read_text(encoding="utf-8") == reference(), "Run `make docs`."


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_help_and_every_example_parses(name):
    command = COMMANDS[name].command
    assert command.help
    assert [p.name for p in command.params if isinstance(p, click.Option) and not p.help] == []
    examples = command.epilog.split("\n")[2:]
    assert examples
    for example in examples:
        words = shlex.split(example.partition(" > ")[0])
        assert words[: len(name.split()) + 1] == ["evalledger", *name.split()]
        command.make_context(name, words[len(name.split()) + 1 :])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_usage_error_is_one_json_object(name):
    assert "--help" in fails(2, "BAD_USAGE", *name.split(), "--no-such-option")["hint"]


@pytest.mark.parametrize(
    "arguments", [["frobnicate"], ["show"], ["replay"], ["export", "--out", "x"]]
)
def test_wrong_usage_exits_2(arguments):
    fails(2, "BAD_USAGE", *arguments)
    result = text(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("error: ")


@pytest.mark.parametrize(
    "arguments", [["runs"], ["verify"], ["pins"], ["run", "migration-v1", "--fake"]]
)
def test_only_init_creates_a_ledger(arguments, tmp_path):
    assert "evalledger init" in fails(2, "NO_LEDGER", *arguments)["hint"]
    assert list(tmp_path.iterdir()) == []


def test_the_ledger_is_found_by_flag_then_variable_then_file_then_folder(tmp_path, monkeypatch):
    origins = {
        name: ok("init", "--ledger", name)["origin"] for name in ("a", "b", "c", ".evalledger")
    }
    (tmp_path / "deep/down").mkdir(parents=True)
    monkeypatch.chdir("deep/down")
    assert ok("verify")["origin"] == origins[".evalledger"]
    (tmp_path / "evalledger.toml").write_text('ledger = "c"\n')
    assert ok("verify")["origin"] == origins["c"]
    monkeypatch.setenv("EVALLEDGER_LEDGER", str(tmp_path / "b"))
    assert ok("verify")["origin"] == origins["b"]
    assert ok("verify", "--ledger", tmp_path / "a")["origin"] == origins["a"]
    assert ok("--ledger", tmp_path / "a", "verify")["origin"] == origins["a"]


@pytest.mark.parametrize("command", ["verify", "runs", "show", "trust", "pin"])
@pytest.mark.parametrize(
    "url", ["postgresql://me:hunter2@127.0.0.1/db", "http://127.0.0.1/?k=hunter2"]
)
def test_a_misplaced_url_does_not_print_its_password(ledger, command, url):
    result = text(command, url, "--verbose")
    assert (result.exit_code, "hunter2" in result.output) == (2, False)


def test_help_leads_with_the_first_steps_and_ends_with_the_special_ones():
    listed = re.findall(r"^  ([a-z][a-z-]+)  ", text("--help").stdout, re.MULTILINE)
    assert (listed[:4], listed[-1]) == (["demo", "init", "new", "run"], "rerank")


def test_suites_leads_with_examples_that_new_can_write():
    assert text("suites").stdout.splitlines()[1].split()[0] == "starter"
    for example in ok("suites")["examples"]:
        assert len(ok("new", "--example", example["name"])["files"]) == 3


def test_a_path_with_uri_characters_is_only_a_path():
    ok("init", "--ledger", "odd ?mode=memory#%41")
    assert ok("verify", "--ledger", "odd ?mode=memory#%41")["events"] == 1


def test_every_view_prints_for_people(ledger, tmp_path):
    run = migration.run_arguments(tmp_path, migration.responses(node=migration.WRONG))
    first = ask(*run).data["run_id"]
    for arguments, expected in [
        (migration.run_arguments(tmp_path), "actionSupportPrecision"),
        (["runs"], first),
        (["pins"], "pager@1.0.0"),
        (["suites"], "migration-extractive"),
        (["show", first, "--details"], "Drop the whole cache."),
        (["show", first, "--details"], "The private summary of act/node."),
        (["log", first], "NO_PUBLISHED_UNSUPPORTED_ACTION failed"),
        (["identity", first], "7 of 7 cases match"),
        (["replay", "--all"], "7 rederived"),
        (["diff", first, "latest"], "act/node: better, cause: output"),
        (["review", first, "--case", "act/node", "--label", "SUPPORTED"], "false positive"),
        (["void", first, "--reason", "A slip"], first),
        (["check", "migration-v1", "--model", "pager-1"], "voided: A slip"),
        (["export", "latest", "--out", "bundle.zip"], "withholds"),
        (["verify", "bundle.zip"], "cannot rule out omitted runs"),
        (["checkpoint"], "\n\n— evalledger/"),
        (["key", "show"], "verifier key"),
    ]:
        result = text(*arguments)
        assert (result.exit_code, expected in result.stdout) == (0, True), result.output


@pytest.mark.parametrize(
    "command",
    [
        ["checkpoint"],
        ["prove", 0],
        ["export", "--all"],
        ["backup"],
        ["report", "--all", "--format", "html"],
    ],
    ids=lambda command: command[0],
)
def test_an_output_file_never_replaces_a_ledger_or_its_key(ledger, command):
    (key,) = Path("home/keys").iterdir()
    own = [".evalledger/ledger.sqlite", ".evalledger/ledger.sqlite-wal", "home/checkpoints.sqlite"]
    for path in [*own, key, "-", os.devnull]:
        fails(2, "BAD_OUTPUT", *command, "--out", path)
    assert key.read_text().startswith("PRIVATE+KEY+")
    ok("verify")


def test_a_closed_ledger_says_so(ledger):
    ledger.close()
    for call in (ledger.runs, ledger.verify, ledger.rebuild):
        with pytest.raises(InputError, match="has been closed"):
            call()


def test_an_output_file_is_whole_or_absent(ledger):
    fails(2, "BAD_OUTPUT", "checkpoint", "--out", "absent/checkpoint")
    fails(2, "BAD_OUTPUT", "prove", 0, "--out", "proof", "--entry-out", "absent/entry")
    fails(2, "UNKNOWN_EVENT", "prove", 1, "--out", "proof")
    assert sorted(path.name for path in Path().iterdir()) == [".evalledger", "home"]


def test_an_unexpected_error_never_looks_like_an_answer(ledger, monkeypatch):
    monkeypatch.setattr(type(ledger), "pins", lambda self: 1 / 0)
    assert text("pins").exit_code == 4
    assert "Traceback" not in text("pins").output
    assert "Traceback" in text("pins", "--verbose").stderr


def test_a_closed_pipe_is_no_traceback(ledger, tmp_path):
    ok(*migration.run_arguments(tmp_path))
    with subprocess.Popen(
        command_line("log"), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as log:
        log.stdout.close()
        assert log.stderr.read() == b""


def test_shell_completion_works_and_help_loads_no_heavy_library():
    asking = {"COMP_WORDS": "evalledger rep", "COMP_CWORD": "1"}
    completed = spawn(_EVALLEDGER_COMPLETE="bash_complete", **asking)
    assert b"plain,replay" in completed.stdout
    probe = "import sys, evalledger.cli; print({'pydantic', 'eventsourcing'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe]) == b"set()\n"
    assert set(main.commands) == {name.split()[0] for name in COMMANDS}


def test_the_demo_fits_a_screen_and_touches_nothing_of_the_users(ledger, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALLEDGER_SIGNING_KEY", ledger.keys.reveal())
    monkeypatch.setenv("EVALLEDGER_RETAIN", "none")
    before = sorted(tmp_path.rglob("*"))
    lines = text("demo").output.splitlines()
    assert len(lines) <= 24
    assert sorted(tmp_path.rglob("*")) == before

    tour = ok("demo", "--out", "tour")
    assert (tour["run"]["verdict"], tour["rescore"]["verdict"]) == ("NOT_QUALIFIED", "QUALIFIED")
    assert tour["replay"]["level"] == "rederived"
    assert [problem["code"] for problem in tour["tampered"]["problems"]] == ["EVENT_CHANGED"]
    assert tour["bundle"]["origin"] != ledger.keys.show().origin
    ok("verify", "tour/evidence.zip", "--key", "tour/verifier.key", "--require", "rederived")
    fails(2, "FOLDER_IN_USE", "demo", "--out", "tour")


@pytest.mark.parametrize("command", ["run", "import", "check", "verify"])
def test_a_name_that_is_too_long_is_bad_input(ledger, command):
    assert ask(command, "a" * 300 + ".toml").status == 2
