"""Finding secrets and private paths in text, before it is hashed or stored.

They are well-known key shapes, labelled values, and the exact values that this process holds.
"""

import re
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

from evalledger.domain import labelled_secrets
from evalledger.domain.documents import format_content

SECRET_MARK = "[REDACTED]"
PATH_MARK = "[PRIVATE_PATH]"
_SHORTEST_HELD = 6

# Outputs are often JSON or URLs held as text, where an escape can stand before a secret.
_ESCAPED = r"(?<=\\[nrt])|(?<=\\u[0-9A-Fa-f]{4})|(?<=%[0-9A-Fa-f]{2})"
_START = rf"(?:(?<![A-Za-z0-9])|{_ESCAPED})"
_QUOTE = r"(?:\\{0,3}[\"'])?"
# A digit, or a hyphen before a capital, tells a token from a word or the name of a variable.
_VALUE = r"(?=[\w.~+/=-]{0,64}(?:\d|-(?-i:[A-Z])))[\w.~+/=-]{12,}"
# Each pattern runs only where one of its hints occurs, in any case, which spares nearly all text.
# Group 1, where there is one, is context that stays.
_SHAPES = [
    (("sk-",), _START + r"sk-[\w-]{16,}"),
    (("k_live_", "k_test_"), _START + r"[sr]k_(?:live|test)_\w{16,}"),
    (("gsk_", "hf_", "r8_"), _START + r"(?:gsk|hf|r8)_[A-Za-z0-9]{20,}"),
    (("xai-", "pplx-", "nvapi-"), _START + r"(?:xai|pplx|nvapi)-[\w-]{30,}"),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), _START + r"gh[pousr]_[A-Za-z0-9]{20,}"),
    (("github_pat_", "glpat-"), _START + r"(?:github_pat_|glpat-)[\w-]{20,}"),
    (("akia", "asia"), _START + r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    (("aiza",), _START + r"AIza[\w-]{30,}"),
    (("xox",), _START + r"xox[abprs]-[\w-]{10,}"),
    (("eyj",), rf"(?:(?<![\w-])|{_ESCAPED})" + r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
    (("private+key+",), r"PRIVATE\+KEY\+\S+"),
    (("private key-",), r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*(?:-----END [A-Z ]+-+)?"),
    (("bearer",), rf"(?i)({_START}bearer[ \t]+)(?:{_VALUE}|\w{{24,}})"),
    (
        ("authorization",),
        rf"(?i)(authorization{_QUOTE}: ?{_QUOTE}(?:bearer|basic) )[\w.~+/=-]{{6,}}",
    ),
    (("://",), r"(://)[^\s/:@]{0,256}:[^\s/@]{1,256}(?=@)"),
    (("npm_", "pypi-"), _START + r"(?:npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,})"),
    (("hooks.slack.com",), r"(hooks\.slack\.com/services/)T\w+/B\w+/\w{20,}"),
]
_LABELLED = len(_SHAPES)
_AUTHORIZATION = re.compile(rf"{_VALUE}|(?i:basic|bearer|token) \S+", re.ASCII)
# What follows the @ in `left-pad@1.3.0-rc.final`, `logo@2x.png` or `git@host:path` is no mailbox.
_EMAIL_ADDRESS = re.compile(
    r"(?<=[\w+-])@(?!v?\d+\.[\dx]+\b|\dx\.)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}(?![^\W\d_]|:[a-z]+/)"
)
_PATH_START = rf"(?:(?<![\w.-])|{_ESCAPED})"
_PRIVATE_PATH = re.compile(
    rf"{_PATH_START}(?:/(?:home|Users|root|private/(?:tmp|var)|var/folders)/|[A-Za-z]:[\\/]+Users[\\/])"
    r"[^\s\"'`<>]*"
)


@cache
def _hints() -> Any:
    import re2

    options = re2.Options()
    options.case_sensitive, options.encoding = False, re2.Options.Encoding.LATIN1
    patterns = re2.Set.SearchSet(options)
    for hints in (*(hints for hints, _ in _SHAPES), labelled_secrets.HINTS):
        patterns.Add("|".join(map(re2.escape, hints)))
    patterns.Compile()
    return patterns


def _hinted(text: bytes) -> list[int]:
    """The numbers of the shapes that might be in `text`, found in one pass, and `_LABELLED`."""
    return sorted(_hints().Match(text) or ())


def has_private_path(text: str) -> bool:
    return _PRIVATE_PATH.search(text) is not None


def has_email_address(text: str) -> bool:
    return "@" in text and _EMAIL_ADDRESS.search(text) is not None


def without_folders(name: str) -> str:
    """A local server may name its model by a private path, of which only the file matters."""
    return re.split(r"[\\/]", name.rstrip("\\/"))[-1] if has_private_path(name) else name


class Redactor:
    """Replaces secrets and private paths in any JSON value.

    `secrets` and `folders` are the values that this machine holds. With `any_home`, a path under
    anyone's home folder counts as private too.
    """

    def __init__(
        self, secrets: Iterable[str] = (), folders: Iterable[str] = (), *, any_home: bool = False
    ) -> None:
        self._secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_HELD]
        self._folders = {
            folder: re.compile(rf"{_PATH_START}{re.escape(folder)}(?![\w-])") for folder in folders
        }
        self._any_home = any_home

    def holding(self, *secrets: str) -> "Redactor":
        return Redactor([*self._secrets, *secrets], self._folders, any_home=self._any_home)

    def with_any_home(self) -> "Redactor":
        return Redactor(self._secrets, self._folders, any_home=True)

    def may_change(self, document: bytes) -> bool:
        """False only if `redact` would leave this JSON of ours as it is. It is much quicker."""
        if (self._any_home and (b"/" in document or b"\\" in document)) or _hints().Match(document):
            return True
        return any(map(document.__contains__, self._held_as_json))

    def content_of(self, value: Any) -> tuple[bytes, bool]:
        """`value` as it may be stored, and whether anything in it was hidden."""
        if not self.may_change(content := format_content(value)):
            return content, False
        kept = self.redact(value)
        return (content, False) if kept == value else (format_content(kept), True)

    @cached_property
    def _held_as_json(self) -> list[bytes]:
        return [format_content(text)[1:-1] for text in (*self._secrets, *self._folders)]

    def redact(self, value: Any) -> Any:
        """A copy of `value`, equal to it when there was nothing to hide."""
        if isinstance(value, str):
            return self._redact_text(value)
        if isinstance(value, list):
            return [self.redact(member) for member in value]
        if isinstance(value, dict):
            return {
                self.redact(key): SECRET_MARK if _is_secret(key, member) else self.redact(member)
                for key, member in value.items()
            }
        return value

    def _redact_text(self, text: str) -> str:
        if len(text) < _SHORTEST_HELD:
            return text
        for secret in self._secrets:
            text = text.replace(secret, SECRET_MARK)
        for number in _hinted(text.encode("utf-8", "surrogatepass")):
            if number == _LABELLED:
                text = _without_labelled_secrets(text)
            else:
                shape = re.compile(_SHAPES[number][1], re.ASCII)
                text = shape.sub(rf"\1{SECRET_MARK}" if shape.groups else SECRET_MARK, text)
        if self._any_home and ("/" in text or "\\" in text):
            text = _PRIVATE_PATH.sub(PATH_MARK, text)
        for folder, pattern in self._folders.items():
            if folder in text:
                text = pattern.sub(PATH_MARK, text)
        return text


def _without_labelled_secrets(text: str) -> str:
    kept, position = [], 0
    for start, end in labelled_secrets.find_secrets(text):
        kept.append(text[position:start])
        position = end
    return SECRET_MARK.join([*kept, text[position:]])


def _is_secret(key: object, value: object) -> bool:
    if not isinstance(key, str) or not isinstance(value, str):
        return False
    if key.lower().endswith("authorization"):
        return _AUTHORIZATION.fullmatch(value) is not None
    return labelled_secrets.is_secret_field(key, value)
