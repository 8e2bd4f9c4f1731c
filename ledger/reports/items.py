"""The rows of a page's long tables: a run's cases, or the changes between two runs."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import orjson

from evalledger.projections.changes import Change
from evalledger.projections.diff import Diff
from evalledger.reports.cases import TEXTS, CaseLine
from evalledger.reports.dossier import ReportedRun
from evalledger.reports.tones import Tone
from evalledger.wording import case_name, sentence, visible, words

_CAUSES_OFFERED = 8
_DEEPEST_INDENT = 20
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s{}\[\],:]+')
_TITLES = {name: sentence(name) for name in TEXTS}
_TITLES |= {"steps": "Transcript", "judge": "Judge\u2019s reason", "details": "Reason"}
_OF_THE_CASE = ("Input", "Expected")
_DIRECTIONS: dict[str | None, tuple[Tone, str]] = {
    "worse": ("bad", "Worse"),
    "better": ("good", "Better"),
    None: ("none", "Changed"),
}
_CHANGE_CAUSES = {
    "output": "The answer changed",
    "trust_policy": "The trust policy changed",
    "comparator": "The grader changed",
    "dataset": "The case changed",
    "unknown": "Cause unknown",
}

# A trial's texts by their titles, from its case's ID and its repeat.
TextsOf = Callable[[str, int], Mapping[str, str]]
_Texts = tuple[str, ...]


class Look(NamedTuple):
    """What many rows have in common. `groups` are the filters that the row passes."""

    tone: Tone
    label: str
    note: str
    cells: tuple[str, ...]
    groups: tuple[str, ...]


class Item(NamedTuple):
    """All its text is `visible`."""

    id: str
    repeat: int
    look: Look
    aside: str
    texts: dict[str, str]

    @property
    def name(self) -> str:
        return case_name(self.id, self.repeat)


def indented(text: str) -> str:
    """A line of JSON laid out. Only its spacing changes, so no number or repeated key is lost."""
    if not text.startswith(("{", "[")) or "\n" in text.rstrip():
        return text
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
    pieces, depth = [], 0
    for token in _JSON_TOKEN.findall(text):
        depth += (token in "{[") - (token in "}]")
        line = "\n" + "  " * min(depth, _DEEPEST_INDENT)
        before, after = line * (token in "}]"), line if token in "{[," else " " * (token == ":")
        pieces.append(before + token + after)
    return "".join(pieces)


def gate_groups(run: ReportedRun) -> dict[str, list[str]]:
    """The cases that broke each gate, by the name of its filter."""
    failed = run.found.failed_gates.values() if run.found else ()
    return {f"gate:{number}": list(map(visible, cases)) for number, cases in enumerate(failed)}


@lru_cache(maxsize=1024)
def _case_look(
    passed: bool, fixture: bool, is_usable: bool, cells: _Texts, gates: _Texts, causes: _Texts
) -> Look:
    result = "passed" if passed else "failed"
    note = "as expected of this fixture" if passed and not is_usable else "fixture"
    return Look(
        "good" if passed else "bad",
        sentence(result),
        note * fixture,
        cells,
        (result, *gates, *(f"cause:{code}" for code in causes), *["fixture"] * fixture),
    )


def case_item(line: CaseLine, gates: tuple[str, ...] = ()) -> Item:
    cells = line.findings, line.evidence
    look = _case_look(line.passed, line.fixture, line.is_usable, cells, gates, line.causes)
    texts = {_TITLES[name]: text for name, text in line.texts.items()}
    if "Output" in texts:
        texts["Output"] = indented(texts["Output"])
    aside = "" if line.latency_ms is None else f"{line.latency_ms:,.0f} ms"
    return Item(line.id, line.repeat, look, aside, texts)


def commonest_causes(run: ReportedRun) -> list[tuple[str, int]]:
    causes = run.tally.causes.items() if run.tally else ()
    return sorted(causes, key=lambda each: (-each[1], each[0]))[:_CAUSES_OFFERED]


def case_filters(run: ReportedRun) -> dict[str, str]:
    gates = enumerate(run.found.failed_gates if run.found else ())
    return {
        "": "All cases",
        "failed": "Failed",
        "passed": "Passed",
        **({"fixture": "Fixtures"} if run.tally and run.tally.fixtures else {}),
        **{f"gate:{number}": f"Broke: {words(gate)}" for number, gate in gates},
        **{f"cause:{code}": f"Cause: {words(code)}" for code, _ in commonest_causes(run)},
    }


def _change_item(change: Change, before: TextsOf, after: TextsOf) -> Item:
    case, (tone, label) = visible(change.case), _DIRECTIONS[change.direction]
    cells = tuple(visible("\n".join(side.findings)) for side in (change.before, change.after))
    look = Look(tone, label, _CHANGE_CAUSES[change.cause], cells, (label.lower(), change.cause))
    old, new = before(case, change.repeat), after(case, change.repeat)
    texts = {title: new[title] for title in _OF_THE_CASE if old.get(title, 0) == new.get(title)}
    for title in dict.fromkeys([*old, *new]):
        for side, when in ((old, "before"), (new, "after")):
            if title in side and title not in texts:
                texts[f"{title} {when}"] = side[title]
    return Item(case, change.repeat, look, "", texts)


def change_items(diff: Diff, before: TextsOf, after: TextsOf) -> Iterator[Item]:
    """The changes for the worse first."""
    for direction in _DIRECTIONS:
        changes = (each for each in diff.changes if each.direction == direction)
        yield from (_change_item(each, before, after) for each in changes)


def change_filters(diff: Diff) -> dict[str, str]:
    found = {key for each in diff.changes for key in (each.direction, each.cause)}
    ways = {label.lower(): label for way, (_, label) in _DIRECTIONS.items() if way in found}
    return {"": "All changes", **ways, **{k: v for k, v in _CHANGE_CAUSES.items() if k in found}}
