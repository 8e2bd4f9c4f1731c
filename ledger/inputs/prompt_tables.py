"""A suite file's `[prompt]`, with its history and its tools, as the document that is pinned."""

from collections import Counter
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue

from evalledger.domain.errors import InputError
from evalledger.domain.model import Model, Name, validated
from evalledger.domain.suites.checks.kinds.agents import ToolCalls
from evalledger.domain.suites.checks.kinds.base import Check
from evalledger.domain.suites.checks.templates import check_syntax
from evalledger.files.text import read_json

_TOOL = "A tool has a name, and may have a description and parameters, which are a JSON schema."


class _Message(Model):
    role: Literal["system", "developer", "user", "assistant"]
    content: str


class _Tool(Model):
    name: Name
    description: str | None = None
    parameters: dict[str, JsonValue] = {"type": "object", "properties": {}}
    strict: bool | None = None


class PromptTable(Model):
    """The messages go in the order of these fields. `tools` are listed, or in a JSON file."""

    system: str | None = None
    messages: list[_Message] = []
    history: str | None = None
    user: str | None = None
    tools: JsonValue = None


def _bad(problem: str, hint: str) -> InputError:
    return InputError("BAD_SUITE", problem, hint)


def _tool(number: int, given: Any) -> _Tool:
    if isinstance(given, dict) and given.get("type") == "function":
        given = given.get("function") or {n: value for n, value in given.items() if n != "type"}
    try:
        tool = validated(_Tool, given, "BAD_SUITE", _TOOL)
        if tool.parameters.get("type") != "object":
            raise _bad("parameters is not the schema of an object", 'Give it type = "object".')
    except InputError as error:
        raise error.at(f"prompt.tools: tool {number}") from error
    return tool


def _tools(setting: Any, folder: Path, checks: list[Check]) -> list[dict[str, Any]]:
    """In the form of chat completions."""
    listed = read_json(folder / setting) if isinstance(setting, str) else setting
    if not isinstance(listed, list) or not listed:
        raise _bad("prompt.tools is not a list of tools", "Write each as [[prompt.tools]].")
    tools = [_tool(number, each) for number, each in enumerate(listed, 1)]
    names = Counter(tool.name for tool in tools)
    if (taken := names.most_common(1)[0])[1] > 1:
        raise _bad(f"prompt.tools has {taken[0]!r} twice", "Give each tool a name of its own.")
    for check in checks:
        # A misspelt name among the forbidden would never be called, and so would always pass.
        if isinstance(check, ToolCalls) and (unknown := check.named_tools() - set(names)):
            close = get_close_matches(min(unknown), names, 1)
            raise _bad(
                f"check {check.name}: {min(unknown)!r} is not in prompt.tools",
                f"Did you mean {close[0]!r}?" if close else "Add the tool there.",
            )
    return [{"type": "function", "function": each.model_dump(exclude_none=True)} for each in tools]


def prompt_document(
    table: PromptTable | None, sampling: dict[str, Any], folder: Path, checks: list[Check]
) -> dict[str, Any] | None:
    if table is None:
        if sampling:
            raise _bad("[sampling] has no [prompt] to go with", "Add one, or remove [sampling].")
        return None
    if table.user is None and table.history is None:
        raise _bad("prompt.user is missing", 'Add user = "{{ question }}", or a history.')
    if table.history is not None and "{{" not in table.history:
        raise _bad("prompt.history names no field", 'Write it like history = "{{ messages }}".')
    messages = [
        *([] if table.system is None else [{"role": "system", "content": table.system}]),
        *(message.model_dump() for message in table.messages),
        *([] if table.history is None else [{"history": table.history}]),
        *([] if table.user is None else [{"role": "user", "content": table.user}]),
    ]
    try:
        check_syntax([each.get("history") or each["content"] for each in messages])
    except InputError as error:
        raise error.at("the prompt") from error
    if table.tools is not None:
        if "tools" in sampling:
            raise _bad("both [prompt] and [sampling] have tools", "Keep those in [prompt].")
        sampling = sampling | {"tools": _tools(table.tools, folder, checks)}
    return {"messages": messages, "sampling": sampling}
