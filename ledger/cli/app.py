"""What all commands share: options, output, and the one place where errors become messages."""

import errno
import logging
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from evalledger.cli import terminal
from evalledger.domain.errors import InputError, LedgerError, UnavailableError

if TYPE_CHECKING:
    from evalledger.api import Ledger

_INTERRUPTED = 130
_AFTER_INTERRUPT = "Nothing is half-written. `evalledger resume` finishes a live run."
_END_OF_LOCATION = r"(?:service=[\w.%-]+&)?schema=\w+[:,]?(?:\s|$)"
# One slash too, which is how a URL comes back after being taken for a path.
_URL_WITH_CREDENTIALS = re.compile(
    rf"(?<=\w:)(/+)(?=\S{{0,2000}}(?:@|\?(?!{_END_OF_LOCATION})))\S+"
)


def _without_credentials(text: str) -> str:
    """A URL given in the wrong place is repeated in the message that refuses it."""
    return _URL_WITH_CREDENTIALS.sub(r"\1...", text)


class Reply(NamedTuple):
    """`data` is printed for --json, and `show` called otherwise. `yes` sets the exit status."""

    data: Any
    show: Callable[[], None]
    yes: bool = True


@dataclass
class Session:
    """One invocation."""

    as_json: bool = False
    verbose: bool = False
    command: str = ""
    location: str | None = None
    keys: Sequence[str] = ()
    checkpoint: str | None = None
    #: Prints an error's partial result for people.
    show_failure: Callable[[Any], None] | None = None
    cleanup: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def ledger(self) -> "Ledger":
        from evalledger.api import Ledger

        ledger = Ledger(self.location, keys=self.keys, checkpoint=self.checkpoint)
        return self.cleanup.enter_context(ledger)

    def answer(self, reply: Reply) -> int:
        if self.as_json:
            self._print_json(reply.data, None, ok=reply.yes)
        else:
            reply.show()
        return 0 if reply.yes else 1

    def fail(self, error: LedgerError) -> int:
        if self.verbose:
            click.echo(_without_credentials("".join(traceback.format_exception(error))), err=True)
        message = _without_credentials(error.message)
        if self.as_json:
            problem = {"code": error.code, "message": message, "hint": error.hint}
            self._print_json(error.result, problem, ok=False)
        else:
            if self.show_failure and error.result is not None:
                self.show_failure(error.result)
            terminal.complain(message, error.hint)
        return error.exit_status

    def _print_json(self, data: Any, error: Any, *, ok: bool) -> None:
        """`data` that is bytes is JSON already."""
        encoded = data if isinstance(data, bytes) else terminal.to_json(data)
        outcome, command, problem = map(terminal.to_json, (ok, self.command, error))
        shape = b'{"ok": %b, "command": %b, "data": %b, "error": %b}'
        click.echo(shape % (outcome, command, encoded, problem))


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """CI cancels a job with SIGTERM, which should end a run as tidily as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class Main(click.Group):
    """Lists its commands by section, and gives every outcome a documented exit status."""

    def main(self, args: Sequence[str] | None = None, *rest: Any, **options: Any) -> Any:
        args = sys.argv[1:] if args is None else list(args)
        # eventsourcing imports whatever module this names, as it is itself imported.
        os.environ.pop("TZINFO_TOPIC", None)
        logging.basicConfig(format="warning: %(message)s")
        command = next((word for word in args if word in self.commands), "")
        session = Session(as_json="--json" in args, command=command)
        options |= {"standalone_mode": False, "obj": session}
        try:
            status = self._status_of(
                session, lambda: super(Main, self).main(args, *rest, **options)
            )
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            status = UnavailableError.exit_status
        sys.exit(status)

    def _status_of(self, session: Session, command: Callable[[], Any]) -> Any:
        try:
            with session.cleanup, _stopping_on_sigterm():
                result = command()
            return session.answer(result) if isinstance(result, Reply) else result
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return error.exit_code
        except (click.Abort, KeyboardInterrupt):
            session.fail(UnavailableError("INTERRUPTED", "interrupted", _AFTER_INTERRUPT))
            return _INTERRUPTED
        except BrokenPipeError:
            raise
        except Exception as error:
            return session.fail(_as_ledger_error(error))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section, names in SECTIONS.items():
            with formatter.section(section):
                helps = [(name, self.commands[name].get_short_help_str(100)) for name in names]
                formatter.write_dl(helps)


def _as_ledger_error(error: Exception) -> LedgerError:
    if isinstance(error, LedgerError):
        return error
    converted: LedgerError
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path if context else 'evalledger'} --help`."
        converted = InputError("BAD_USAGE", error.format_message(), hint)
    elif isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        converted = InputError("UNREADABLE_FILE", "a file's name is too long", "Check the path.")
    else:
        # Left to Python this would exit 1, which scripts read as a clean "no".
        converted = UnavailableError(
            "UNEXPECTED",
            f"unexpected {type(error).__name__}: {error}",
            "Run it again with --verbose to see where.",
        )
    converted.__cause__ = error
    return converted


def _into_session(name: str) -> Callable[[click.Context, click.Parameter, Any], None]:
    def store(context: click.Context, _: click.Parameter, value: Any) -> None:
        if value and context.obj:
            setattr(context.obj, name, value)

    return store


def _shared(flag: str, name: str, text: str, **options: Any) -> click.Option:
    return click.Option(
        [flag], callback=_into_session(name), expose_value=False, help=text, **options
    )


COMMON_OPTIONS = [
    _shared("--ledger", "location", "A ledger's folder or postgresql:// URL.", metavar="LEDGER"),
    _shared("--json", "as_json", "Print exactly one JSON object.", is_flag=True),
    _shared("--verbose", "verbose", "Print a traceback with an error.", is_flag=True),
]
_DECIDING = [
    _shared(
        "--key",
        "keys",
        "Trust only this verifier key, given as text or in a file. Repeatable.",
        metavar="KEY",
        multiple=True,
    ),
    _shared(
        "--checkpoint",
        "checkpoint",
        "A checkpoint kept from before, which the evidence must extend.",
        type=click.Path(dir_okay=False),
    ),
]

RECORD, READ, DECIDE, SHARE, MAINTAIN = "Record", "Investigate", "Decide", "Hand over", "Maintain"
ROUTING = "For the routing suite"
SECTIONS: dict[str, list[str]] = {
    name: [] for name in (RECORD, READ, DECIDE, SHARE, MAINTAIN, ROUTING)
}
# What most people need leads its section, in this order. The other commands follow by name.
_LEADING = (
    *("demo", "init", "new", "run", "resume", "import"),
    *("runs", "show", "view", "diff", "compare", "rescore", "review", "replay"),
    *("check", "void"),
    *("report", "export", "verify", "trust", "checkpoint"),
    *("doctor", "config", "key", "backup"),
)


def _list_under(section: str, name: str) -> None:
    places = {each: place for place, each in enumerate(_LEADING)}
    SECTIONS[section].append(name)
    SECTIONS[section].sort(key=lambda each: (places.get(each, len(places)), each))


@click.group(
    "evalledger",
    cls=Main,
    params=list(COMMON_OPTIONS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 yes, 1 no, 2 bad input, 3 the evidence is wrong, 4 could not check.",
)
@click.version_option(package_name="evalledger")
def main() -> None:
    """A signed, append-only record of AI evaluations, from which anyone can recompute the verdict.

    New here? `evalledger demo` gives a tour, and `evalledger new NAME` writes a suite to edit.
    """


def _epilog(*examples: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  evalledger {each}" for each in examples)


def group(section: str, name: str, about: str) -> click.Group:
    _list_under(section, name)
    main.add_command(created := click.Group(name, help=about, epilog=_epilog(f"{name} show")))
    return created


def command(
    parent: str | click.Group, name: str, *examples: str, deciding: bool = False
) -> Callable[[Callable[..., Reply | int]], click.Command]:
    """Register a function of a `Session` and its options, under a section or a `group`."""

    def register(function: Callable[..., Reply | int]) -> click.Command:
        created = click.command(name, epilog=_epilog(*examples))(click.pass_obj(function))
        created.params += [*(_DECIDING if deciding else []), *COMMON_OPTIONS]
        if isinstance(parent, str):
            _list_under(parent, name)
        (main if isinstance(parent, str) else parent).add_command(created)
        return created

    return register
