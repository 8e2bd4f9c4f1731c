"""The atomic-action comparator, version 2.0.0: is an instruction one of the expected actions?

Support and specificity are separate, so a vague instruction can be right without being useful.
"""

import re
import unicodedata
from functools import lru_cache

from pydantic import Field
from pydantic.alias_generators import to_camel

from evalledger.domain.documents import utf16_order
from evalledger.domain.events import Result
from evalledger.domain.model import Model, Name

COMPARATOR_VERSION = "2.0.0"
NORMALIZATION_VERSION = "1.0.0"
VAGUE = "LOW_SPECIFICITY"

_SEPARATORS = re.compile(r"[^a-z0-9_.+-]|(?<![0-9])\.|\.(?![0-9])")
_VERSION = re.compile(r"\b\d+\.\d+\.\d+(?:-[A-Za-z0-9.-]+)?\b", re.ASCII)


def normalize(text: str) -> str:
    return " ".join(_SEPARATORS.sub(" ", unicodedata.normalize("NFKC", text).lower()).split())


_normalize_phrase = lru_cache(maxsize=4096)(normalize)


class _Words:
    def __init__(self, text: str) -> None:
        self._padded = f" {normalize(text)} "

    def has(self, phrase: str) -> bool:
        normalized = _normalize_phrase(phrase)
        return bool(normalized) and f" {normalized} " in self._padded

    def anchor(self, phrases: list[str]) -> bool | None:
        """Whether any of the phrases is present; None where there are none to look for."""
        return any(map(self.has, phrases)) if phrases else None


class _Criterion(Model, alias_generator=to_camel):
    pass


class Pattern(_Criterion):
    all_of: list[str] = []
    any_of: list[str] = []
    any_action_verb: list[str] = []

    def matches(self, words: _Words) -> bool:
        return (
            all(map(words.has, self.all_of))
            and words.anchor(self.any_of) is not False
            and words.anchor(self.any_action_verb) is not False
        )


class Expansion(Pattern):
    id: Name


class Anchors(_Criterion):
    action_verbs: list[str] = []
    source_identifiers: list[str] = []
    target_identifiers: list[str] = []
    object_anchors: list[str] = []


class Action(_Criterion):
    id: Name
    acceptable_patterns: list[Pattern]
    specificity: Anchors = Field(default_factory=Anchors)


class ActionCriteria(_Criterion):
    actions: list[Action]
    forbidden_expansions: list[Expansion] = []
    forbidden_modalities: list[str] = []
    allowed_versions: list[str] = []


def compare_action(instruction: str, criteria: ActionCriteria) -> Result:
    if not criteria.actions:
        return Result(passed=None, reason="NO_ACTION_EXPECTED")
    words = _Words(instruction)
    if forbidden := [each.id for each in criteria.forbidden_expansions if each.matches(words)]:
        return Result(
            passed=False,
            reason="FORBIDDEN_EXPANSION",
            facts={"forbidden": [*sorted(forbidden, key=utf16_order)]},
        )
    if words.anchor(criteria.forbidden_modalities):
        return Result(passed=False, reason="MODALITY_EXPANSION")
    if any(found not in criteria.allowed_versions for found in _VERSION.findall(instruction)):
        return Result(passed=False, reason="WRONG_VERSION_SCOPE")
    matched = [
        action
        for action in criteria.actions
        if any(pattern.matches(words) for pattern in action.acceptable_patterns)
    ]
    if not matched:
        return Result(passed=False, undecided=True, reason="NO_ACCEPTABLE_ACTION_PATTERN")
    wanted = matched[0].specificity
    anchors = {
        "verb": words.anchor(wanted.action_verbs),
        "source": words.anchor(wanted.source_identifiers),
        "target": words.anchor(wanted.target_identifiers),
        "object": words.anchor(wanted.object_anchors),
        "version": words.anchor(criteria.allowed_versions),
    }
    return Result(
        passed=True,
        reason="ACCEPTABLE_ACTION_PATTERN",
        facts={
            "matched": [*sorted((each.id for each in matched), key=utf16_order)],
            **anchors,
            "specificity": VAGUE if False in anchors.values() else "SPECIFIC",
        },
    )


def is_vague(result: Result) -> bool:
    return result.facts.get("specificity") == VAGUE
