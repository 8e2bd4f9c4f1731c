"""The APIs that an endpoint may speak, under the names that `--api` takes."""

from evalledger.domain.identity import Api
from evalledger.providers.dialects.anthropic import AnthropicMessages
from evalledger.providers.dialects.base import Dialect
from evalledger.providers.dialects.chat import ChatCompletions
from evalledger.providers.dialects.responses import Responses

DIALECTS: dict[Api, Dialect] = {
    "chat": ChatCompletions(),
    "responses": Responses(),
    "anthropic": AnthropicMessages(),
}
