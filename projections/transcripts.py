"""A trial's steps and its judge's reasons, as people read them."""

from typing import Any

from evalledger.domain.suites.outputs import as_text
from evalledger.domain.trials import Step
from evalledger.projections.run import RecordedRun, RecordedTrial, answer_of, step_of


def steps_at_hand(recorded: RecordedTrial) -> list[Step]:
    return [step_of(*each) for each in recorded.call.steps if each[1].salted is not None]


def _messages(messages: Any) -> list[str]:
    listed = (each for each in messages if isinstance(each, dict)) if type(messages) is list else ()
    return [f"{each.get('role')}: {as_text(each.get('content'))}" for each in listed]


def transcript(recorded: RecordedTrial) -> list[str]:
    """A line for each step, numbered, and for each message that came between them."""
    lines = []
    for number, step in enumerate(steps_at_hand(recorded), 1):
        content, failed = step.content, " (failed)" * step.failed
        lines += _messages(content.get("messages"))
        if step.kind == "tool":
            call = f"{content.get('name')} {as_text(content.get('arguments'))}"
            result = f" -> {as_text(content['result'])}" if "result" in content else ""
            lines.append(f"{number}. tool{failed}: {call}{result}")
        else:
            lines.append(f"{number}. model{failed}: {as_text(content.get('reply') or '(no text)')}")
        lines += _messages(content.get("followed_by"))
    return lines


def judge_reasons(run: RecordedRun, recorded: RecordedTrial) -> dict[str, str]:
    """By check, for the replies that are at hand."""
    replies = {n: answer_of(c) for n, c in recorded.gradings.items() if c.entry.salted is not None}
    return run.suite.judge_reasons(answer_of(recorded.call), replies) if replies else {}
