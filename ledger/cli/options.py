"""Options that mean the same in several commands."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[FunctionT], FunctionT]:
    def apply(function: FunctionT) -> FunctionT:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def out(about: str, *, required: bool = True) -> Callable[[FunctionT], FunctionT]:
    return click.option("--out", type=click.Path(dir_okay=False), required=required, help=about)


def dataset_files(about: str) -> Callable[[FunctionT], FunctionT]:
    return click.option(
        "--dataset", "datasets", multiple=True, type=click.Path(), metavar="FILE", help=about
    )


run = click.argument("run")
cases = click.option("--cases", is_flag=True, help="Include the result of each case.")
label = click.option("--label", metavar="NAME", help="A name to find the run by. It is public.")
reason = click.option("--reason", required=True, help="Why. It is recorded with the event.")
test_data = click.option(
    "--test-data",
    is_flag=True,
    default=None,
    help="Declare that the secrets and email addresses in these documents are made up.",
)
datasets = dataset_files(
    "The dataset, or a base that is not pinned yet; or a pinned NAME@VERSION. Repeatable."
)
retain = click.option(
    "--retain",
    type=click.Choice(["all", "failures", "none"]),
    help="Keep all outputs (the default), only bounded failure details, or only commitments.",
)
proxy = click.option(
    "--proxy", metavar="URL", help="The proxy for calls to the model and the judge."
)
runtime = together(
    click.option("--provider", metavar="NAME", help="The provider. [default: openai-compatible]"),
    click.option("--model", metavar="NAME", help="The model that is asked."),
    click.option("--adapter", metavar="NAME", help="The client. [default: the provider]"),
    click.option("--expect-model", metavar="NAME", help="The name expected back, if another."),
    click.option("--endpoint", metavar="URL", help="The base URL of a provider's API."),
    click.option(
        "--api",
        type=click.Choice(["chat", "responses", "anthropic"]),
        help="The endpoint's dialect. [default: chat]",
    ),
    click.option("--api-key-env", metavar="NAME", help="The variable that holds its key."),
    click.option("--api-key-header", metavar="HEADER", help="The key's header, such as api-key."),
    click.option(
        "--header-env",
        multiple=True,
        metavar="HEADER=VARIABLE",
        help="A further header, and the variable that holds it. Repeatable.",
    ),
    proxy,
    click.option(
        "--target", metavar="MODULE:FUNCTION", help="A Python function, in place of an endpoint."
    ),
    click.option("--repeat", type=int, metavar="N", help="Ask each case N times. [default: 1]"),
    click.option(
        "--retries", type=int, metavar="N", help="Retries after a transient fault. [default: 0]"
    ),
    click.option("--temperature", type=float, help="Override the suite's temperature."),
    click.option("--max-tokens", type=int, metavar="N", help="Override the suite's token limit."),
    click.option("--seed", type=int, metavar="N", help="Override the suite's sampling seed."),
)


def _pairs(flag: str, name: str, metavar: str, about: str) -> Callable[[FunctionT], FunctionT]:
    return click.option(
        flag,
        name,
        multiple=True,
        metavar=metavar,
        callback=lambda _context, _option, given: given or None,
        help=f"{about} Repeatable.",
    )


subject = together(
    _pairs("--subject", "subject", "NAME=VALUE", "What ships; commit=@git takes the checkout's."),
    _pairs("--artifact", "artifacts", "NAME=PATH", "A file or folder that ships, by its digest."),
)
tags = _pairs("--tag", "tags", "NAME=VALUE", "To find the run by. It is not in the identity.")
identity = together(datasets, runtime, subject)
calling = together(
    click.option("--concurrency", type=int, metavar="N", help="Calls in flight. [default: 8]"),
    click.option("--timeout", type=float, metavar="SECONDS", help="For a call. [default: 120]"),
    click.option(
        "--max-wait",
        type=float,
        metavar="SECONDS",
        help="How long to wait out rate limits while nothing is answered. [default: 120]",
    ),
    click.option("--judge-endpoint", metavar="URL", help="Another URL on the judge's host."),
    click.option("--judge-api-key-env", metavar="NAME", help="The variable with the judge's key."),
    click.option("--judge-api-key-header", metavar="HEADER", help="The header of the judge's key."),
    click.option(
        "--judge-header-env",
        multiple=True,
        metavar="HEADER=VARIABLE",
        help="A further header for the judge. Repeatable.",
    ),
)
disclosure = together(
    click.option("--with-failures", is_flag=True, help="Disclose bounded failure details."),
    click.option(
        "--with-content", is_flag=True, help="Disclose all text: cases, outputs, prompts."
    ),
    click.option("--with-notes", is_flag=True, help="Disclose people's reasons and review notes."),
    click.option(
        "--case",
        "cases",
        multiple=True,
        metavar="ID",
        help="Disclose the text of this case only. Repeatable.",
    ),
)
