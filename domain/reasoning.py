"""Taking a model's reasoning out of its output. One rule serves every source of answers.

Reasoning is what stands between a pair of the tags below, or before a closing tag whose opening
one was in the prompt. A tag inside a JSON document or in backticks is only being talked about.
"""

import re
from typing import Any

from evalledger.domain.documents import parse_output
from evalledger.domain.trials import Answer, Step

# Tags that models are trained to write, which mark reasoning wherever they stand.
_TRAINED = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<seed:think>": "</seed:think>",
    "<|think|>": "<|/think|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    "<|channel>thought": "<channel|>",
}
# These are also elements of ordinary XML, so they count only at the start of an output.
_LEADING = {"<reasoning>": "</reasoning>", "<thought>": "</thought>"}
_CLOSING = _TRAINED | _LEADING
_TAG = re.compile("|".join(map(re.escape, [*_CLOSING, *_CLOSING.values()])), re.I | re.A)
_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")
_REASONING_MEMBERS = ("reasoning", "reasoning_content", "reasoning_details", "thinking")


def _is_json(text: str) -> bool:
    try:
        parse_output(text)
    except ValueError:
        return False
    return True


def _from_text(text: str) -> str | None:
    if not ("<" in text or "[" in text or "◁" in text) or not _TAG.search(text) or _is_json(text):
        return text
    kept: list[str] = []
    start = opened_at = 0
    awaited: str | None = None
    quoted = None
    first_word, ticks, counted_to = len(text) - len(text.lstrip()), 0, 0
    for match in _TAG.finditer(text):
        tag = match[0].lower()
        if awaited is None:
            ticks += text.count("`", counted_to, match.start())
            counted_to = match.start()
            if tag in _CLOSING:
                is_leading = not kept and match.start() == first_word
                if is_leading or (tag in _TRAINED and not ticks % 2):
                    awaited, opened_at = _CLOSING[tag], match.start()
                else:
                    quoted = _CLOSING[tag]
                continue
            if tag == quoted and ticks % 2:
                continue
            if tag not in _TRAINED.values() or text[match.start() - 1 : match.start()] == "`":
                continue
            kept.clear()
        elif tag != awaited:
            continue
        elif (before := text[start:opened_at]).strip():
            kept.append(before)
        awaited, ticks = None, 0
        start = counted_to = first_word = match.end()
        while first_word < len(text) and text[first_word].isspace():
            first_word += 1
    if awaited and not kept and opened_at == first_word:
        return None
    rest = text[start:opened_at] if awaited and start else text[start:]
    return ("".join(kept) + rest).lstrip() if start else text


def _is_block(member: Any, *kinds: str) -> bool:
    return isinstance(member, dict) and member.get("type") in kinds


def answer_in(output: Any) -> Any:
    """`output` less its reasoning, or None where the reasoning never ended."""
    if isinstance(output, str):
        return _from_text(output)
    if isinstance(output, list) and any(_is_block(each, *_REASONING_BLOCKS) for each in output):
        rest = [each for each in output if not _is_block(each, *_REASONING_BLOCKS)]
        if all(_is_block(each, "text") and isinstance(each.get("text"), str) for each in rest):
            return _from_text("".join(each["text"] for each in rest))
        return rest
    if isinstance(output, dict) and output.get("role") == "assistant":
        members = (name for name in output if name not in _REASONING_MEMBERS)
        return {n: answer_in(output[n]) if n == "content" else output[n] for n in members}
    return output


def _step_without_reasoning(step: Step) -> Step:
    if step.kind != "provider" or "reply" not in step.content:
        return step
    return step._replace(content=step.content | {"reply": answer_in(step.content["reply"])})


def without_reasoning(answer: Answer) -> Answer:
    """An output whose reasoning never ends was cut off before its answer."""
    if answer.steps:
        answer = answer._replace(steps=list(map(_step_without_reasoning, answer.steps)))
    if (output := answer_in(answer.output)) is answer.output:
        return answer
    return answer._replace(output=output, error="OUTPUT_TRUNCATED" if output is None else None)
