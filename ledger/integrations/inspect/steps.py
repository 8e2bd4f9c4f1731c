"""From one sample to its steps.

They come from its events where it has any. Its final messages lack whatever a sub-agent did, what
was compacted away, and often the call that submitted the answer.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from evalledger.domain.transcripts import tool_step
from evalledger.domain.trials import Step
from evalledger.importing.base import as_object, objects_in
from evalledger.importing.privacy import storable
from evalledger.integrations.inspect.shapes import Record

Members = dict[str, Any]

_GRADING = ("scorers", "scorer")


def _solving(events: Any) -> Iterator[Members]:
    """The events less the graders'. Older logs have steps for spans, and nest a sub-task's."""
    grading_spans: set[str] = set()
    is_grading = False
    for event in objects_in(events):
        kind, is_scorer = event.get("event"), event.get("type") in _GRADING
        if kind == "span_begin" and (is_scorer or str(event.get("parent_id")) in grading_spans):
            grading_spans.add(str(event.get("id")))
        elif kind == "step" and is_scorer:
            is_grading = event.get("action") != "end"
        elif not is_grading and str(event.get("span_id")) not in grading_spans:
            yield event
            yield from _solving(event.get("events"))


class _Transcript:
    def __init__(self, record: Record) -> None:
        self._record = record
        self.steps: list[Step] = []
        self._calls: dict[str, Step] = {}
        # What the user said before each turn but the first, whose input is the case.
        self._said_before: dict[str, list[Members]] = {}
        said: list[Members] | None = None
        for message in self.own_messages():
            if message.get("role") == "assistant":
                self._said_before[str(message.get("id", id(message)))], said = said or [], []
            elif message.get("role") == "user" and said is not None:
                said.append({"role": "user", "content": self._text(message.get("content"))})

    def own_messages(self) -> list[Members]:
        """Those that follow the sample's input."""
        messages = list(objects_in(self._record.messages))
        given = [number for number, each in enumerate(messages, 1) if each.get("source") == "input"]
        return messages[max(given, default=0) :]

    def _whole(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._whole(member) for name, member in value.items()}
        if isinstance(value, list):
            return [self._whole(member) for member in value]
        return self._record.resolved(value)

    def _text(self, content: Any) -> Any:
        """Reasoning is left out, and an image or other medium is only named."""
        if not isinstance(content, list | dict):
            return storable(self._record.resolved(content))
        return "\n".join(
            str(self._record.resolved(part.get("text", f"[{part.get('type')}]")))
            for part in objects_in(content if isinstance(content, list) else [content])
            if part.get("type") not in ("reasoning", "tool_use")
        )

    def _add_call(self, name: Any, arguments: Any, call_id: Any) -> None:
        self.steps.append(tool_step(str(name), self._whole(storable(arguments))))
        self._calls[str(call_id)] = self.steps[-1]

    def add_turn(self, message: Members, model: Any) -> None:
        before = self._said_before.get(str(message.get("id", id(message))), [])
        content = {"messages": before, "reply": self._text(message.get("content"))}
        self.steps.append(Step("provider", content, model=model))
        for part in objects_in(message.get("content")):
            if part.get("type") == "tool_use":  # The provider ran it.
                self._add_call(part.get("name"), part.get("arguments"), part.get("id"))
                self.add_result(part.get("id"), part.get("result"), part.get("error"))
        for call in objects_in(message.get("tool_calls")):
            self._add_call(call.get("function"), call.get("arguments"), call.get("id"))

    def add_tool_event(self, event: Members) -> None:
        """An approver may change a call before it runs, and then both are kept."""
        asked = self._calls.get(str(event.get("id")))
        ran = tool_step(str(event.get("function")), self._whole(storable(event.get("arguments"))))
        if asked is None or asked.content != ran.content:
            self._add_call(event.get("function"), event.get("arguments"), event.get("id"))
        self.add_result(event.get("id"), event.get("result"), event.get("error"))

    def add_result(self, call_id: Any, result: Any, error: Any) -> None:
        if step := self._calls.pop(str(call_id), None):
            step.content["result"] = self._text(result)
            if error:
                step.content["failed"] = True


def steps_of_sample(record: Record) -> list[Step]:
    """Empty for a sample of one turn that was offered no tool, since its output is all there is."""
    transcript, had_tools = _Transcript(record), False
    for event in _solving(record.events):
        if event.get("event") == "tool":
            transcript.add_tool_event(event)
        elif event.get("event") == "model" and not event.get("error"):
            had_tools = had_tools or bool(event.get("tools"))
            for choice in islice(objects_in(as_object(event.get("output")).get("choices")), 1):
                model = event.get("model")
                named = model if isinstance(model, str) else None
                transcript.add_turn(as_object(choice.get("message")), named)
    from_messages = not transcript.steps
    for message in transcript.own_messages():
        if message.get("role") == "assistant" and from_messages:
            transcript.add_turn(message, None)
        elif message.get("role") == "tool":
            call_id = message.get("tool_call_id")
            transcript.add_result(call_id, message.get("content"), message.get("error"))
    steps = transcript.steps if had_tools or len(transcript.steps) > 1 else []
    return [step._replace(failed=step.content.pop("failed", False)) for step in steps]
