"""Commands that find out whether the model or the grader was wrong."""

from typing import Any

import click

from evalledger import wording
from evalledger.cli import options, views
from evalledger.cli.app import READ, Reply, Session, command
from evalledger.cli.terminal import Styled, aside, say, table


@command(
    READ,
    "rescore",
    "rescore latest --suite suite.toml",
    "rescore nightly --policy strict.toml --record",
    deciding=True,
)
@options.run
@click.option("--suite", type=click.Path(), help="The suite to judge by. [default: the run's own]")
@options.datasets
@click.option("--policy", type=click.Path(), help="A policy file to use in place of the suite's.")
@click.option("--record", is_flag=True, help="Append the result as a run linked to its source.")
@options.label
@options.cases
@options.calling
@options.proxy
@click.option("--retries", type=int, metavar="N", help="Retries of a judge's call. [default: 0]")
def rescore(session: Session, **arguments: Any) -> Reply:
    """Judge a run's outputs under other rules, without asking the model again."""
    result = session.ledger.rescore(**arguments)

    def show() -> None:
        say(views.standing(result.before), f"  as recorded, under {result.before.suite}")
        views.show_verdict(result)
        say()
        views.show_changes(result.changes)
        for case, why in result.why_not_carried.items():
            say(case, ": ", Styled("not carried over", "yellow"), f", because {why}")
        say()
        views.show_metrics(result)
        if result.cases is not None:
            say()
            views.show_cases(result.cases)
        if result.recorded:
            asked = wording.counted(result.judge_calls, "call")
            calls = f", with {asked} to the judge" if result.judge_calls else ""
            say(f"Recorded as run {views.title(result)}{calls}.")
        aside(
            "A rescore never qualifies a model.", "" if result.recorded else " --record keeps it."
        )

    return Reply(result, show)


@command(
    READ,
    "review",
    "review latest --file reviews.jsonl",
    "review latest --case t02 --item 0 --label passed",
)
@options.run
@click.option("--file", type=click.Path(), help="Labels to record, with case, item and label.")
@click.option("--case", metavar="ID", help="The case of a single label.")
@click.option("--check", metavar="NAME", help="Its check, if it has several results.")
@click.option("--item", type=click.IntRange(0), help="Or the number of that result, from 0.")
@click.option("--repeat", type=click.IntRange(0), help="Its repeat, from 0.")
@click.option("--label", help="What the result should be: passed, partly, failed or undecided.")
@click.option("--by", metavar="NAME", help="Who gave the label.")
@click.option("--note", help="Their reasoning.")
def review(session: Session, run: str, file: str | None, **single: Any) -> Reply:
    """Record people's labels for items, and show how the comparator does against them."""
    is_single = any(value is not None for value in single.values())
    if is_single and (file or not (single["case"] and single["label"])):
        raise click.UsageError("Give either --file, or --case with --label.")
    result = session.ledger.review(run, [single] if is_single else file)

    def show() -> None:
        rows = [
            [i.case, i.check or i.item, i.found, i.reviewed_as, i.cell.replace("_", " ")]
            for i in result.items
        ]
        table(["case", "item", "comparator", "review", ""], rows)
        say()
        table([], [(cell.replace("_", " "), count) for cell, count in result.confusion])
        if result.kappa is not None:
            say(f"Cohen's kappa: {result.kappa:.3g}")
        for check, judge in result.judges.items():
            enough = "enough" if judge.is_enough else "not by itself enough"
            say("The judge of ", check, f": {judge.summary}. That is {enough} to rely on it.")
        aside(f"A positive is a result that the check failed. Not reviewed: {result.unreviewed}.")

    return Reply(result, show)
