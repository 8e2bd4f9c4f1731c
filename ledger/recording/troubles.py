"""Telling the user why calls fail, and seeing when every further call would fail too."""

import logging
from collections import Counter
from collections.abc import Sequence

from evalledger.domain.events import RunStarted
from evalledger.domain.trials import ANSWERED_ERRORS, Answer
from evalledger.providers.attempts import Attempt
from evalledger.recording.parties import Parties, Party
from evalledger.wording import clipped, visible

_ALWAYS_FATAL = ("AUTH_ERROR", "INSUFFICIENT_CREDIT")
# Once a call has been answered, these can only be about one case.
_FATAL_AT_FIRST = (
    *("ACCESS_DENIED", "CONFIGURATION_ERROR", "MODEL_NOT_FOUND"),
    *("SCHEMA_REJECTED", "STRUCTURED_OUTPUT_UNSUPPORTED"),
)
_MOST_FAILURES_IN_A_ROW = 50
_MOST_MESSAGES_OF_A_CODE, _LONGEST_MESSAGE = 3, 500
_FLAGS = {
    "temperature": "--temperature",
    "seed": "--seed",
    "model": "--model",
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "--max-tokens"),
}
_ADVICE = {
    "ACCESS_DENIED": "Check that the key in --{}api-key-env may use this model.",
    "CONFIGURATION_ERROR": "Give the URL that the endpoint redirects to, or check --proxy.",
    "INSUFFICIENT_CREDIT": "Add credit, or name another key with --{}api-key-env.",
    "NETWORK_ERROR": "Check that the server is up. Inside a company, see --proxy and ca_file.",
    "PROVIDER_UNAVAILABLE": "To wait for longer, raise --max-wait.",
    "RATE_LIMITED": "Lower --concurrency, or raise --max-wait.",
    "TIMEOUT": "Raise --timeout, or lower --concurrency.",
}
_OWN_ADVICE = {
    ("model", "MODEL_NOT_FOUND"): "Check --model and --api, and that the endpoint ends in /v1.",
    ("judge", "MODEL_NOT_FOUND"): "Check the model, the api and the endpoint under [judge].",
    ("model", "OUTPUT_TRUNCATED"): "Raise --max-tokens.",
    ("model", "INVALID_RESPONSE"): "Check that --api is the endpoint's dialect.",
    ("model", "STRUCTURED_OUTPUT_UNSUPPORTED"): "Take response_format out of [sampling].",
    ("judge", "STRUCTURED_OUTPUT_UNSUPPORTED"): "Set structured_output = false under [judge].",
    ("judge", "SCHEMA_REJECTED"): "Set structured_output = false under [judge].",
}

logger = logging.getLogger("evalledger")


def is_unanswered(answer: Answer) -> bool:
    return answer.error is not None and answer.error not in ANSWERED_ERRORS


class Troubles:
    """`answered` and `failed` take a call's last attempt, and return why to stop, if at all."""

    def __init__(self, parties: Parties, started: RunStarted, *, has_answers: bool) -> None:
        self._parties = parties
        self._started = started
        self._answering: set[Party] = {"model"} if has_answers else set()
        self._in_a_row: Counter[Party] = Counter()
        self._said: dict[tuple[Party, str], set[str]] = {}

    def _shown(self, text: str, secrets: Sequence[str] = ()) -> str:
        redactor = self._parties.workspace.redactor.holding(*secrets).with_any_home()
        return visible(clipped(" ".join(redactor.redact(text).split()), _LONGEST_MESSAGE))

    def _name(self, party: Party) -> str:
        return party if party in self._parties.endpoints else "target"

    def _say(self, party: Party, code: str, message: str) -> None:
        """Once for each message, since every case may bring the same one."""
        said = self._said.setdefault((party, code), set())
        if message not in said and len(said) < _MOST_MESSAGES_OF_A_CODE:
            said.add(message)
            logger.warning("%s", message)

    def waiting(self, party: Party, attempt: Attempt) -> None:
        code = attempt.answer.error
        self._say(party, "waiting", f"The {party} says {code}. Waiting, and slowing down.")

    def answered(self, party: Party, attempt: Attempt) -> str | None:
        runtime, found = self._started.runtime, attempt.answer.model
        expected = runtime.expected_model or runtime.model
        is_first = party not in self._answering
        self._answering.add(party)
        self._in_a_row[party] = 0
        if attempt.answer.error:
            self._explain(party, attempt)
        # A diagnostic run has no verdict to lose, and another judge is only a limitation.
        matters = party == "model" and self._started.purpose != "diagnostic"
        if not (matters and is_first and found and found != expected):
            return None
        name = self._shown(found)
        advice = f"If that is the same model, run with --expect-model {name}."
        return f"{name} answered, and {expected} was expected. {advice}"

    def failed(
        self, party: Party, attempt: Attempt, *, waited_out: bool, as_before: bool
    ) -> str | None:
        """A case that fails `as_before` the run was resumed says nothing about the others."""
        self._explain(party, attempt)
        code = attempt.answer.error
        is_fatal = code in _FATAL_AT_FIRST or attempt.refused_setting
        self._in_a_row[party] += not as_before
        if code in _ALWAYS_FATAL or (is_fatal and party not in self._answering and not as_before):
            return "every one would fail in the same way."
        if waited_out and not as_before:
            return f"the {party} would answer none within --max-wait."
        if self._in_a_row[party] >= _MOST_FAILURES_IN_A_ROW:
            return f"{_MOST_FAILURES_IN_A_ROW} have failed in a row."
        return None

    def _explain(self, party: Party, attempt: Attempt) -> None:
        code = str(attempt.answer.error)
        if len(self._said.get((party, code), ())) < _MOST_MESSAGES_OF_A_CODE:
            said = self._shown(attempt.complaint, attempt.secrets).rstrip(".")
            what = f"A call to the {self._name(party)} failed with {code}{said and ': '}{said}."
            self._say(party, code, f"{what} {self._advice(party, attempt)}".strip())

    def _advice(self, party: Party, attempt: Attempt) -> str:
        code, prefix = str(attempt.answer.error), "judge-" * (party == "judge")
        if setting := attempt.refused_setting:
            if party == "judge":
                return f"Change {setting} under [judge]."
            if setting == "max_tokens" and "max_completion_tokens" in attempt.complaint:
                return "With --provider openai, the limit is sent under that name."
            flag = f"Set it with {_FLAGS[setting]}, or change" if setting in _FLAGS else "Change"
            return f"The setting {setting} is refused. {flag} the suite's [sampling]."
        if code == "AUTH_ERROR":
            endpoint = self._parties.endpoints[party]
            if not (endpoint.key or endpoint.further_headers):
                return f"No key was sent. Name the variable that holds it: --{prefix}api-key-env."
            advice = "The key was sent, and refused. Check its value."
            if endpoint.key_header is None and endpoint.api != "anthropic":
                advice += f" Azure takes it with --{prefix}api-key-header api-key."
            return advice
        return _OWN_ADVICE.get((party, code)) or _ADVICE.get(code, "").format(prefix)
