"""Recording the calls of the anthropic SDK: `Anthropic(http_client=http_client())`."""

from typing import Any

import anthropic

from evalledger.integrations.http_hooks import with_hooks
from evalledger.providers.dialects import DIALECTS

_DIALECTS = [DIALECTS["anthropic"]]


def http_client(**options: Any) -> anthropic.DefaultHttpxClient:
    """The SDK's default client, with these options. Its calls inside a trial become steps."""
    return with_hooks(anthropic.DefaultHttpxClient(**options), _DIALECTS)


def async_http_client(**options: Any) -> anthropic.DefaultAsyncHttpxClient:
    """The same for `AsyncAnthropic`."""
    return with_hooks(anthropic.DefaultAsyncHttpxClient(**options), _DIALECTS)
