"""The text conventions of the migration rules, which are JavaScript's rather than Python's."""

import re

_SPACES = r"\t\n\v\f\r \u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
SPACE = f"[{_SPACES}]"
NON_SPACE = f"[^{_SPACES}]"
LINE_START = rf"(?:\A|\n){SPACE}*"


def case_blind(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.ASCII | re.IGNORECASE)


def phrases(*alternatives: str) -> str:
    return rf"\b(?:{'|'.join(alternatives)})\b"
