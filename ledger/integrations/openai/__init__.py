"""Recording the calls of the openai SDK: `OpenAI(http_client=http_client())`."""

from typing import Any

import openai

from evalledger.integrations.http_hooks import with_hooks
from evalledger.providers.dialects import DIALECTS

_DIALECTS = [DIALECTS["chat"], DIALECTS["responses"]]


def http_client(**options: Any) -> openai.DefaultHttpxClient:
    """The SDK's default client, with these options. Its calls inside a trial become steps."""
    return with_hooks(openai.DefaultHttpxClient(**options), _DIALECTS)


def async_http_client(**options: Any) -> openai.DefaultAsyncHttpxClient:
    """The same for `AsyncOpenAI`."""
    return with_hooks(openai.DefaultAsyncHttpxClient(**options), _DIALECTS)
