"""promptfoo puts a model's reasoning into its output, in a form that depends on the provider."""

import re
from typing import Any

from evalledger.importing.base import objects_in

_REASONING = ("reasoning", "thinking", "redacted_thinking")
_SIGNED = re.compile(
    r"(?:(?:Thinking: .*?\nSignature: |Redacted Thinking: )\S*(?:\n\n|\Z))++", re.DOTALL
)
_UNSIGNED = "Thinking: "
_BREAK = re.compile(r"\n{2,}")


def without_thinking(output: Any, reply: Any) -> tuple[Any, bool]:
    """The answer, and whether that is sure to be all of it. `reply` is the provider's own."""
    if not isinstance(output, str):
        return _without_blocks(output), True
    if signed := _SIGNED.match(output):
        return output[signed.end() :].lstrip("\n"), True
    if output.startswith(_UNSIGNED) and len(paragraphs := _BREAK.split(output)) > 1:
        # Only a blank line ends the reasoning, and either part may have others.
        return paragraphs[-1], len(paragraphs) == 2
    match reply:
        case {"output": [*items]}:
            for summary in filter(None, map(_summary, items)):
                output = output.replace(f"{summary}\n", "", 1).removesuffix(summary)
    return output, True


def _summary(item: Any) -> str | None:
    """As promptfoo words an item of the Responses API."""
    match item:
        case {"type": "reasoning", "summary": [*parts]} if parts:
            texts = (str(each.get("text")) for each in objects_in(parts))
            return "Reasoning: " + "\n".join(texts)
    return None


def _without_blocks(output: Any) -> Any:
    """A provider may hand over a whole message, or its blocks."""
    if isinstance(output, list):
        return [e for e in output if not (isinstance(e, dict) and e.get("type") in _REASONING)]
    if isinstance(output, dict) and "role" in output:
        return {
            key: without_thinking(member, None)[0] if key == "content" else member
            for key, member in output.items()
            if not key.startswith(_REASONING)
        }
    return output
