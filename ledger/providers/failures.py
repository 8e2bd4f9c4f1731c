"""From a provider's error, in any vendor's words, to a stable code."""

import re
from typing import Any

from evalledger.domain.suites.outputs import member_or_none
from evalledger.providers.dialects.base import Reading, text_at

_BY_STATUS = {
    200: "PROVIDER_ERROR",
    401: "AUTH_ERROR",
    402: "INSUFFICIENT_CREDIT",
    403: "ACCESS_DENIED",
    404: "MODEL_NOT_FOUND",
    407: "CONFIGURATION_ERROR",
    408: "TIMEOUT",
    429: "RATE_LIMITED",
    502: "PROVIDER_UNAVAILABLE",
    503: "PROVIDER_UNAVAILABLE",
    504: "TIMEOUT",
    529: "PROVIDER_UNAVAILABLE",
}
# A redirect is never followed, as it would take the key and the prompt elsewhere.
_BY_CLASS = {3: "CONFIGURATION_ERROR", 4: "INVALID_REQUEST", 5: "PROVIDER_ERROR"}
_NAMES = {
    "AUTH_ERROR": ("invalid_api_key", "authentication_error"),
    "INSUFFICIENT_CREDIT": ("insufficient_quota", "billing_error"),
    "MODEL_NOT_FOUND": ("model_not_found",),
    "CONTENT_REFUSED": (
        *("content_filter", "content_policy_violation", "invalid_prompt"),
        "data_inspection_failed",
    ),
    "OUTPUT_MALFORMED": ("json_validate_failed", "tool_use_failed", "output_parse_failed"),
    "RATE_LIMITED": ("rate_limit_error", "429"),
    "PROVIDER_UNAVAILABLE": ("overloaded_error", "server_is_overloaded"),
    "CANCELLED": ("batch_cancelled",),
    "TIMEOUT": ("batch_expired", "request_timeout"),
}
_BY_NAME = {name: code for code, names in _NAMES.items() for name in names}
# For the refusals that have no code of their own.
_BY_WORDS = {
    "AUTH_ERROR": re.compile(r"api key (not valid|expired)|(invalid|incorrect) api key"),
    "INSUFFICIENT_CREDIT": re.compile(r"credit balance is too low"),
    "CONTENT_REFUSED": re.compile(
        r"content (filtering|management) policy|content exists risk|input was flagged"
    ),
    "OUTPUT_TRUNCATED": re.compile(r"output limit was reached"),
}
_ABOUT_FORMAT = re.compile(r"response_format|json_schema|structured output|\bschema\b")
_UNSUPPORTED = re.compile(r"not support|unsupported")
_LONGEST_COMPLAINT = 10_000


def error_in(reply: Any) -> Any:
    """The error that a reply holds, if any. Gemini wraps its reply in a list."""
    paths = ("error", "0.error", "choices.0.error")
    return next(filter(None, (member_or_none(reply, path) for path in paths)), None)


def read_failure(status: int, reply: Any) -> Reading:
    error = error_in(reply) or reply
    said = error if isinstance(error, str) else text_at(error, "message")
    said = (said or text_at(error, "detail"))[:_LONGEST_COMPLAINT]
    code = _code(status, error, said.lower())
    return Reading(error=code, complaint=said, setting=text_at(error, "param") or None)


def _code(status: int, error: Any, said: str) -> str:
    names = [str(member_or_none(error, member)).lower() for member in ("code", "type")]
    if code := next(filter(None, map(_BY_NAME.get, names)), None):
        return code
    if status == 200 and "rate_limit_exceeded" in names:
        return "RATE_LIMITED"
    if status in (200, 400, 403, 422):
        for code, words in _BY_WORDS.items():
            if words.search(said):
                return code
    if status in (400, 422) and _ABOUT_FORMAT.search(said):
        unsupported = _UNSUPPORTED.search(said) and "invalid schema" not in said
        return "STRUCTURED_OUTPUT_UNSUPPORTED" if unsupported else "SCHEMA_REJECTED"
    return _BY_STATUS.get(status) or _BY_CLASS.get(status // 100, "INVALID_RESPONSE")
