"""Why a model stopped, in any vendor's words. Gateways pass them on from one API to another."""

_WORDS = {
    "OUTPUT_TRUNCATED": (
        *("length", "model_length", "max_tokens", "max_output_tokens", "token_limit"),
        *("model_context_window_exceeded", "error_limit", "time_limit", "pause_turn"),
    ),
    "CONTENT_REFUSED": (
        *("content_filter", "content_filtered", "refusal", "safety", "recitation", "blocklist"),
        *("prohibited_content", "spii", "sensitive", "guardrail_intervened", "error_toxic"),
    ),
    "OUTPUT_MALFORMED": (
        *("schema_enforcement_failed", "malformed_function_call", "malformed_tool_use"),
        *("malformed_model_output", "unexpected_tool_call", "function_call_filter"),
    ),
    "PROVIDER_UNAVAILABLE": ("insufficient_system_resource",),
    "PROVIDER_ERROR": ("error", "network_error", "abort", "aborted", "cancelled", "canceled"),
}
_CODES = {word: code for code, words in _WORDS.items() for word in words}


def error_of_ending(reason: str) -> str | None:
    """An unknown word is a normal end: as an outage, it would let a rerun clear a wrong answer."""
    if not reason:
        return "INVALID_RESPONSE"
    return _CODES.get(reason.partition(":")[0].strip().lower())
