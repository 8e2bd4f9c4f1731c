"""Small suites for tests, as files and as mappings."""

from pathlib import Path

from evalledger.cores import FEWEST_TRIALS
from support.shared import write_lines

_LIBRARY_SUITE = """\
name = "library-desk"

[dataset]
path = "cases.csv"

[prompt]
system = "Answer with the desk that should help: loans, fines, rooms or cards."
user = "{{ ticket }}"

[[check]]
name = "correct"
kind = "equals"
ignore_case = true
expected = "{{ label }}"

[[check]]
name = "one_word"
kind = "regex"
pattern = '^\\W*[A-Za-z]+\\W*$'

[[threshold]]
metric = "correct"
critical = true
min = 0.9

[[threshold]]
metric = "one_word"
critical = false
min = 0.99
"""
# A ticket as its CSV cell, its label, and the model's answer. Seven are right; eight are one word.
_LIBRARY_CASES = [
    ("May I keep the atlas another week?", "loans", "loans"),
    ("Why do I owe two pounds?", "fines", "FINES"),
    ('"Grüß Gott, ist der Lesesaal frei?"', "rooms", "\trooms "),
    ('"Is ""Middlemarch"" back, or still out?"', "loans", "loans"),
    ("My dog chewed my card.", "cards", "cards"),
    ("I returned it late through no fault of mine.", "fines", "loans"),
    ("利用カードをなくしました", "cards", "cards"),
    ("We need a table for six.", "rooms", "Try the desk for rooms, upstairs."),
    ("Does the quiet floor have sockets?", "rooms", ("TIMEOUT",)),
    ("How many films can I borrow?", "loans", "loans"),
]


def suite_folder():
    """A suite file with its cases and responses, which a test may change. Returns the folder."""
    (folder := Path("own")).mkdir()
    (folder / "suite.toml").write_text(_LIBRARY_SUITE, encoding="utf-8")
    names = [f"t{number:02}" for number in range(1, len(_LIBRARY_CASES) + 1)]
    tickets, labels, outputs = zip(*_LIBRARY_CASES, strict=True)
    rows = [("id", "ticket", "label"), *zip(names, tickets, labels, strict=True)]
    (folder / "cases.csv").write_text("".join(",".join(row) + "\n" for row in rows), "utf-8")
    responses = [each | {"case": names[each["case"] - 1]} for each in answers(*outputs)]
    write_lines(folder / "responses.jsonl", responses)
    return folder


def run_of(folder):
    """The arguments that run a suite on the responses beside it."""
    return "run", folder / "suite.toml", "--responses", folder / "responses.jsonl", "--model", "m"


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def fractions(summary):
    metrics = summary["metrics"] if isinstance(summary, dict) else summary.model_dump()["metrics"]
    return {name: (each["numerator"], each["denominator"]) for name, each in metrics.items()}


def yes_suite(cases=3, **members):
    """A suite as a mapping, whose cases are numbered from 1 and all want the answer `yes`."""
    if isinstance(cases, int):
        cases = [{"question": f"q{number}"} for number in range(1, cases + 1)]
    return {
        "name": "yes",
        "dataset": {"cases": cases},
        "prompt": {"user": "{{ question }}"},
        "check": [{"name": "correct", "kind": "equals", "expected": "yes"}],
        "threshold": [{"metric": "correct", "min": 0.9}],
        **members,
    }


def answers(*outputs):
    """Responses for cases numbered from 1. A code in a tuple is an error."""
    return [
        {"case": number, **({"error": each[0]} if isinstance(each, tuple) else {"output": each})}
        for number, each in enumerate(outputs, 1)
    ]


def long_run(wrong=100):
    """The arguments of a run, with steps, that is long enough to be shared between two cores."""
    cases = range(1, FEWEST_TRIALS + 1)
    call = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "look"}}]}
    steps = {"messages": [call, {"role": "tool", "tool_call_id": "a", "content": "seen"}]}
    lines = answers(*("no" if case <= wrong else "yes" for case in cases))
    write_lines(Path("long.jsonl"), [each | steps if each["case"] % 9 else each for each in lines])
    write_lines(Path("long-cases.jsonl"), [{"question": f"q{case}"} for case in cases])
    Path("long.toml").write_text(
        'name = "long"\ndataset = { path = "long-cases.jsonl" }\n'
        'check = [{ name = "correct", kind = "equals", expected = "yes" }]\n'
        'threshold = [{ metric = "correct", min = 0.9 }]\n'
    )
    return "run", "long.toml", "--responses", "long.jsonl", "--model", "m"
