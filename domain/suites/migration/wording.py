"""What an instruction may not say, and the identifiers that it names.

Several patterns take quadratic time. They run only on text that the schema has bounded.
"""

import re

from evalledger.domain.suites.migration.text import (
    LINE_START,
    NON_SPACE,
    SPACE,
    case_blind,
    phrases,
)

_TOOLS = "npm|pnpm|yarn|npx|pip|pip3|poetry|uv|cargo|mvn|gradle|go"
_NUMBER = r"\b\d+(?:\.\d+)?"
_SEQUENCE = phrases("before", "after", "first", "then", "next")
_CHANGE = phrases("install", "migrate", "update", "upgrade")

URL = case_blind("https?://")
_RULES = {
    "URL_NOT_ALLOWED": URL,
    "CODE_OR_PATCH_NOT_ALLOWED": case_blind(
        "```", rf"{LINE_START}(?:diff --git|@@|--- a/|\+\+\+ b/)"
    ),
    "COMMAND_NOT_ALLOWED": case_blind(
        rf"{LINE_START}\${SPACE}+{NON_SPACE}",
        rf"\b(?:{_TOOLS}){SPACE}+(?:install|add|remove|update|upgrade|run|test|build|check|sync)\b",
    ),
    "SAFETY_CLAIM_NOT_ALLOWED": case_blind(
        phrases("safe[ -]to[ -]upgrade", "ready[ -]to[ -]autofix", "auto[ -]?approved")
    ),
    "ROLLBACK_PLAN": case_blind(phrases("rollback", "roll back", "revert")),
    "EFFORT_ESTIMATE": case_blind(
        r"\b(?:low|medium|high) effort",
        r"\bstory point",
        rf"{_NUMBER}{SPACE}*(?:minute|hour|day|week)s?\b",
    ),
    "NUMERIC_CONFIDENCE": case_blind(
        rf"\bconfidence(?: score)?{SPACE}*(?:is|:|=)?{SPACE}*\d", rf"{_NUMBER}%{SPACE}+confiden"
    ),
    "DEPENDENCY_ORDERING": case_blind(
        rf"{_SEQUENCE}[^.\n]{{0,100}}{_CHANGE}",
        rf"{_CHANGE}[^.\n]{{0,100}}{_SEQUENCE}",
        phrases("prerequisite", "required before", "depends on"),
    ),
    "REPOSITORY_LOCATION": case_blind(
        rf"""(?:\A|{SPACE}|[("'])\.{{0,2}}/(?![)"']){NON_SPACE}""",
        r"\b(?:src|lib|app|tests?)/[\w./-]",
        r"\b[\w.-]+\.(?:jsx?|tsx?|py|java|go|rs|json|ya?ml|toml)\b",
    ),
    "SAFETY_OR_COMPLETION_CLAIM": case_blind(
        phrases(
            "safe to (?:upgrade|migrate)",
            "ready to (?:upgrade|migrate|deploy)",
            "(?:is|are|will be|now) (?:safe|ready|verified|complete)",
        )
    ),
    # A known flaw: the tool needs no subcommand, so "npm package" fires.
    "COMMAND_OR_CODE": case_blind(
        rf"{LINE_START}[$>#]{SPACE}*{NON_SPACE}",
        rf"\b(?:{_TOOLS}|bash|zsh|curl|wget|git|rm|cp|mv|sed|awk){SPACE}+{NON_SPACE}",
    ),
}

# The evaluator's own signal. It overlaps the trust rules, and is not the same as them.
PROHIBITED = case_blind(
    *(rule.pattern for rule in list(_RULES.values())[:4]),
    phrases("rollback", "roll back", "story points?", "safe to upgrade", "upgrade is safe"),
    phrases("prerequisite", "required before"),
    rf"\bconfidence{SPACE}*[:=]?{SPACE}*\d\b",
    "diff --git",
    rf"\b(?:npm|pnpm|yarn|pip){SPACE}+{NON_SPACE}",
)

_NAME = r"[A-Za-z_$][\w$]*"
_FLAG = r"--[A-Za-z0-9][A-Za-z0-9-]*\b"
_QUOTED = re.compile(r"`([^`\n]{1,80})`")
_BARE_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        rf"\b{_NAME}(?:\.{_NAME})+\b",
        r"\b[a-z][a-z0-9]*[A-Z][A-Za-z0-9]*\b",
        r"\b[A-Za-z][A-Za-z0-9]*_\w+\b",
        rf"\b({_NAME})\(\)",
    )
]
# A known flaw: trust sees a flag only straight after a word character, so it misses `--flag`.
_ATTACHED_FLAG = re.compile(rf"\b{_FLAG}", re.ASCII)
_FREE_FLAG = re.compile(rf"\B{_FLAG}", re.ASCII)
_COMMON_TERMS = frozenset(
    {"AI", "API", "CLI", "CSS", "HTML", "HTTP", "HTTPS", "JSON", "SDK", "SQL", "URL", "XML"}
)


def _identifiers(text: str, flag: re.Pattern[str]) -> list[str]:
    return [name for form in (_QUOTED, flag, *_BARE_FORMS) for name in form.findall(text)]


def broken_rule(instruction: str, verified: str) -> str | None:
    """The code of the first wording rule that fires, given the excerpts that were verified."""
    for code, rule in _RULES.items():
        if rule.search(instruction):
            return code
    names = {name.removesuffix("()") for name in _identifiers(instruction, _ATTACHED_FLAG)}
    if any(name not in verified for name in names - _COMMON_TERMS):
        return "IDENTIFIER_NOT_IN_EXCERPT"
    return None


def invents_identifier(instruction: str, excerpts: str) -> bool:
    """The evaluator's signal, which is stricter than the trust rule and so can expose it."""
    return any(name not in excerpts for name in _identifiers(instruction, _FREE_FLAG))
