"""What ties one run to another when names, versions and the order of cases are set aside.

A run records these digests when it starts, so that a reader with none of its text can still tell
which runs tried the same thing.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import Any

import orjson

from evalledger.domain.documents import digest, digest_bytes
from evalledger.domain.errors import InputError
from evalledger.domain.events import Lineage, RunStarted
from evalledger.domain.identity import Runtime
from evalledger.domain.pins import Pin, Row
from evalledger.domain.suites.base import Suite

# Trying again under another of these is still trying again.
_INCIDENTAL_SETTINGS = frozenset(
    {"seed", "retries", "max_retries", "repeat", "repeats", "epochs", "task_version"}
)
_TOKEN_LIMITS = ("max_completion_tokens", "max_output_tokens")
# Letters and marks that show as nothing. Python's own test knows the other invisible characters.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Names that have one key are one name."""
    shown = "".join(c for c in _BLANK.sub("", name) if c.isprintable() or c.isspace())
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", shown).casefold())
    return " ".join(folded.split())


def require_visible(name: str, what: str) -> None:
    for character in name.strip():
        is_space = unicodedata.normalize("NFKC", character) == " "
        if _BLANK.match(character) or not (character.isprintable() or is_space):
            raise InputError(
                "INVISIBLE_CHARACTER",
                f"{what} holds the invisible character U+{ord(character):04X}",
                "Type it again.",
            )


def model_keys(runtime: Runtime) -> set[str]:
    return {name_key(name) for name in (runtime.model, runtime.expected_model) if name}


def fingerprint(row: Row) -> bytes:
    """Of a case less its ID, which may be no more than its place in a file."""
    body = row.body or b""
    quoted = orjson.dumps(row.id)
    for member in (b'"id":' + quoted, b'"id":' + quoted[1:-1]):
        if (at := body.find(member)) > 0 and body[at + len(member)] in b",}":
            rest = body[:at] + body[at + len(member) :]
            # A case that is nothing but its ID has nothing else to be known by.
            return sha256(body if rest == b"{}" else rest).digest()
    return sha256(body).digest()


def case_digests(rows: Iterable[Row], base: Pin | None) -> tuple[str, str]:
    """Of the cases in any order: without their IDs, and with them."""
    unnamed = named = 0
    for row in rows:
        unnamed += int.from_bytes(fingerprint(row))
        named += int.from_bytes(sha256(row.body or b"").digest())
    suffix = base.digest.encode() if base else b""
    return digest_bytes(unnamed.to_bytes(40) + suffix), digest_bytes(named.to_bytes(40) + suffix)


def _essential(settings: Any) -> dict[str, Any]:
    return {
        "max_tokens" if name in _TOKEN_LIMITS else name: value
        for name, value in (settings if isinstance(settings, dict) else {}).items()
        if name not in _INCIDENTAL_SETTINGS
    }


def _asked(runtime: Runtime, prompt: Any, sampling: Any) -> list[Any]:
    """The prompt, and the runtime less its incidentals. A flag that restates the suite is none."""
    settings = _essential(runtime.settings)
    sampling = _essential(sampling) | _essential(settings.pop("sampling", None))
    names = map(name_key, (runtime.provider, runtime.adapter, runtime.model))
    return [prompt, sampling, settings, runtime.subject, runtime.artifacts, *names]


def lineage_of(suite: Suite, runtime: Runtime, cases: tuple[str, str]) -> Lineage:
    """`cases` is what `case_digests` gives. The suite's prompt must be at hand."""
    prompt, sampling = suite.documents["prompt"].body if "prompt" in suite.documents else None, None
    if isinstance(prompt, dict):
        sampling = prompt.get("sampling")
        prompt = {k: v for k, v in prompt.items() if k not in ("sampling", "promptVersion")}
    grading = digest(suite.grading(runtime))
    return Lineage(
        candidate=digest([cases[0], grading, _asked(runtime, prompt, sampling)]),
        cases=cases[0],
        named_cases=cases[1],
        grading=grading,
        checks=sorted({digest(each)[-16:] for each in suite.check_marks()}),
    )


def pinned_candidate(started: RunStarted) -> str:
    """Runs that agree on this are one candidate. It needs no text, and so sees past fewer edits."""
    pins = {role: pin.digest for role, pin in started.pins.items() if role != "policy"}
    return digest([started.rules, pins, _asked(started.runtime, None, None)])
