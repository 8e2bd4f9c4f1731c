"""Secrets that only their label gives away, as in `DB_PASSWORD=…` or `"token": "…"`.

The same labels fill honest prose and code, and a redacted output cannot be rederived. So the value
decides: a placeholder, a variable, a call or the start of a sentence is left alone.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

#: Lower-case text that holds none of these holds no label.
HINTS = ("pass", "pwd", "key", "token", "secret", "credential", "sig=", "signature=", "sess")

# A person chooses a password, so any word may be one. A machine makes a key, so it looks random.
_PASSWORD = r"pass(?:word|wd|[_ -]?phrase|code)|pwd|(?-i:_PASS)"
_KEY = (
    r"(?:api|access|account|app|auth|client|encryption|licen[cs]e|master|private|secret|shared"
    r"|signing|storage|subscription)[_ -]?key|(?-i:_KEY)|(?<!:)secret(?:_key_base)?"
    r"|token|credentials?|sess(?:ion)?_?id|(?<=[?&;-])sig(?:nature)?(?==)"
)
_LABEL = rf"(?:(?P<password>{_PASSWORD})|{_KEY})"
_QUOTE = r"\\{0,3}[\"'`]"
_FIELD = re.compile(rf"(?P<label>{_LABEL})$", re.ASCII | re.IGNORECASE)
_LABELLED = re.compile(
    rf"(?=[_acelmpst])(?P<label>{_LABEL})"
    rf"(?P<sign>(?:{_QUOTE}\]?|\*\*)?[ \t]{{0,20}}(?::=|=>|=(?!=)|:(?!:))(?:\*\*)?[ \t]{{0,20}}"
    rf"|>(?=[^<>\n]{{1,256}}</)| is:? | )(?P<quote>{_QUOTE})?",
    re.ASCII | re.IGNORECASE,
)
# Bounded, since one line may hold many labels. `_REST` takes what is left of a longer secret.
_CHARACTER = r"(?![&;,]\w{1,32}=|</)[^\s\"'`\\]"
_BARE = re.compile(rf"(?:{_CHARACTER}){{1,128}}")
_REST = re.compile(rf"(?:{_CHARACTER})*+")
_LONGEST_QUOTED = 256
_END_OF_VALUE = re.compile(r"[ \t]{0,20}(?:$|[\r\n#;&\"'`]|\\[nr\"]|</)|\.(?:\s|$)")
_FLAG = re.compile(r"--[a-z-]{0,24}$")

_PLACEHOLDER = re.compile(
    r"[<\[{(/~\\]|\.[./]|\$(?:[{(]|[A-Za-z_]+$|[A-Z_\d]+$)|%[\w(]\D*$|[:@&*][a-z_]+$|\w+://"
    r"|[\W_xX]*$|\+.*\+$"
    r"|(?i:\D*(?:pass|pwd|secret|token|key|your|example|placeholder|redacted)\D*$)"
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*(?:[(\[]|<[A-Za-z]|::|->|,[a-z_]+$|=$)"
    r"|[a-z_]\w*(?:\.[A-Za-z_]+\d{0,2})+$|[a-z_]+\d{0,2}(?:_[a-z]+\d{0,2})*_[a-z]+$"
    r"|[\w.]*(?:Private|Public)Key"
)
_PLAIN_WORDS = re.compile(
    r"(?i)true|false|none|null|undefined|string|bytes|boolean|integer|number|object|varchar|text"
    r"|required|optional|default|unknown|missing|empty|hidden|masked|hashed|encrypted|changed"
    r"|(?:in)?(?:valid|correct)|wrong|expired|(?:en|dis)abled|weak|medium|strong|\w*str(?:ing)?"
)
_WORDS = re.compile(r"[^\W\d]+(?:[ '-][^\W\d]+)*")
_SENTENCE = re.compile(r"[A-Z][a-z]* |.*[.:?]$")
_RANDOM = re.compile(
    r"(?=[\w.~+/=%-]{0,64}(?:\d|-[A-Z]))[\w.~+/=%-]{12}|[A-Za-z+/]{24}"
    r"|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])(?![A-Za-z]+\d\d?$)[A-Za-z\d]{8}",
    re.ASCII,
)


def is_secret_field(name: str, value: str) -> bool:
    """Whether a member of an object holds a secret."""
    label = _label_of_field(name[-32:])
    return label is not None and _is_literal_secret(value[:_LONGEST_QUOTED], label)


@lru_cache(maxsize=1024)
def _label_of_field(name: str) -> re.Match[str] | None:
    return _FIELD.search(name)


def find_secrets(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each labelled secret, in time that is linear in the text."""
    position = 0
    while label := _LABELLED.search(text, position):
        position = label.end()
        if end := _end_of_secret(text, label):
            yield position, end
            position = end


def _end_of_secret(text: str, label: re.Match[str]) -> int | None:
    start, sign, quote = label.end(), label["sign"], label["quote"]
    if sign == " " and not _FLAG.search(text, max(0, label.start() - 26), label.start()):
        return None
    is_prose = sign.startswith(" is") or quote == "`"
    if quote and not is_prose and (end := text.find(quote, start, start + _LONGEST_QUOTED)) > 0:
        while len(quote) == 1 and text[end - 1] == "\\":
            if (later := text.find(quote, end + 1, start + _LONGEST_QUOTED)) < 0:
                break
            end = later
        if "\n" not in text[start:end]:
            return end if _is_literal_secret(text[start:end], label) else None
    bare = _BARE.match(text, start)
    value = bare[0].rstrip(".,;:)]}") if bare else ""
    if not value or _PLACEHOLDER.match(value) or _CODE.match(value) or value[0] in "),;":
        return None
    end = start + len(value)
    if _WORDS.fullmatch(value) and not _RANDOM.match(value):
        is_secret = not (is_prose or quote) and _is_lone_word(value, label, text, end)
    elif is_prose or sign == " ":
        is_secret = bool(_RANDOM.match(value) or (label["password"] and _is_mixed(value)))
        is_secret &= not (is_prose and re.search("-[a-z]{3,}$", value))
    else:
        is_secret = len(value) >= 6 if label["password"] else _is_key(value, label)
    if not is_secret:
        return None
    rest = _REST.match(text, start)
    assert rest is not None
    return start + len(rest[0].rstrip(".,;:)]}"))


def _is_mixed(value: str) -> bool:
    return len(value) >= 7 and not value.isdigit() and any(map(str.isdigit, value))


def _is_variable(label: re.Match[str]) -> bool:
    """Whether it is set as a shell sets a variable, where no code or prose can follow."""
    return label["label"].isupper() and label.groupdict().get("sign") == "="


def _is_key(value: str, label: re.Match[str]) -> bool:
    if label["label"] == "_KEY":  # Most constants of this name are keys into a table.
        return len(value) >= 20 and value.isalnum() and _is_mixed(value)
    is_strong = len(value) >= 8 and _is_mixed(value) and " " not in value
    return bool(_RANDOM.match(value)) or (is_strong and (_is_variable(label) or "!" in value))


def _is_lone_word(word: str, label: re.Match[str], text: str, end: int) -> bool:
    if len(word) < 6 or _PLAIN_WORDS.fullmatch(word):
        return False
    if _is_variable(label):
        return bool(label["password"]) or (len(word) >= 12 and label["label"] != "_KEY")
    may_be_code_or_prose = label["sign"] == " " or " =" in label["sign"]
    return bool(label["password"] and not may_be_code_or_prose and _END_OF_VALUE.match(text, end))


def _is_literal_secret(value: str, label: re.Match[str]) -> bool:
    """A quote that a label's own string ends with is followed by code, such as `, name)`."""
    if len(value) < 4 or value[0] in " ),;" or _PLACEHOLDER.match(value):
        return False
    if not label["password"]:
        return _is_key(value, label)
    return not (
        _PLAIN_WORDS.fullmatch(value.rstrip("?")) or (" " in value and _SENTENCE.match(value))
    )
