"""The seam between the ledger and a provider's API.

On our side, messages, tools and settings are always in the form of chat completions. What comes
from the other side may be any JSON value.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from evalledger.domain.model import token_count
from evalledger.domain.suites.base import Request
from evalledger.domain.suites.outputs import member_or_none
from evalledger.domain.transcripts import tool_step
from evalledger.domain.trials import Answer, Step

Json = dict[str, Any]
TOKEN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")


class Reading(NamedTuple):
    """What one reply says. Its `complaint` is for the terminal, and is never stored.

    `setting` is the member of the request that the provider blames, if it names one.
    """

    text: str | None = None
    tool_calls: Sequence[Json] = ()
    error: str | None = None
    model: str | None = None
    usage: dict[str, int] | None = None
    complaint: str = ""
    setting: str | None = None

    @property
    def message(self) -> Json:
        return assistant_message(self.text, self.tool_calls)

    def answer(self, latency_ms: float | None = None) -> Answer:
        answer = Answer(None, self.error, None, self.model, latency_ms, self.usage)
        if self.error:
            return answer
        functions = [call["function"] for call in self.tool_calls]
        if steps := [tool_step(each["name"], each["arguments"]) for each in functions]:
            # The messages that were sent are left out, as the prompt is pinned already.
            content: Json = {"messages": [], "reply": self.text}
            steps.insert(0, Step("provider", content, False, self.model, latency_ms, self.usage))
        return answer._replace(output=self.text or "", steps=steps, watched=True)


class Dialect(ABC):
    #: What follows the API's base in the URL.
    route: str
    #: The header that carries the key, unless the user names another.
    key_header = "authorization"
    headers: Mapping[str, str] = {}
    #: The settings that it has no counterpart of, and which are therefore left out.
    lacks: Sequence[str] = ()

    @abstractmethod
    def body(self, request: Request) -> Json:
        """The members of a request beside its model. An unknown setting is sent as written."""

    @abstractmethod
    def read(self, reply: Any) -> Reading:
        """The text, tool calls, error and usage of a reply that is not an error object."""

    @abstractmethod
    def assemble(self, events: Iterable[Any]) -> Any:
        """The reply that the events of a stream add up to."""

    @abstractmethod
    def conversation(self, body: Any) -> list[Json]:
        """The messages in the body of a request, less any reasoning."""


def objects_at(value: Any, path: str) -> list[Json]:
    found = member_or_none(value, path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def text_at(value: Any, path: str) -> str:
    return found if isinstance(found := member_or_none(value, path), str) else ""


def text_of(content: Any) -> str | None:
    """The text of a message, which may come in parts, with others such as reasoning among them."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    return "".join(text_at(part, "text") for part in content if is_text(part))


def is_text(part: Any) -> bool:
    return text_at(part, "type") in ("text", "input_text", "output_text")


def plain(content: Any) -> Any:
    """Content as one text, unless it holds more than text."""
    is_all_text = isinstance(content, list) and all(map(is_text, content))
    return "\n".join(text_at(part, "text") for part in content) if is_all_text else content


def tool_call(identifier: Any, name: Any, arguments: Any) -> Json:
    function = {"name": name if isinstance(name, str) else "", "arguments": arguments}
    return {"id": identifier, "type": "function", "function": function}


def assistant_message(text: str | None, tool_calls: Sequence[Json] = ()) -> Json:
    calls = {"tool_calls": list(tool_calls)} if tool_calls else {}
    return {"role": "assistant", "content": text, **calls}


def tool_result(identifier: Any, content: Any) -> Json:
    return {"role": "tool", "tool_call_id": identifier, "content": plain(content)}


def count_at(reply: Any, name: str) -> int | None:
    return token_count(member_or_none(reply, f"usage.{name}"))


def usage_of(*counts: int | None) -> dict[str, int] | None:
    """From the counts in the order of `TOKEN_COUNTS`."""
    named = zip(TOKEN_COUNTS, counts, strict=False)
    return {name: count for name, count in named if count is not None} or None


def take_token_limit(settings: Json) -> Any:
    older = settings.pop("max_tokens", None)
    return settings.pop("max_completion_tokens", older)
