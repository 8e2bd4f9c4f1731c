"""The names of streams. They hold only `a-z 0-9 / -`, so they need no escaping anywhere."""

import re

LEDGER = "ledger"
REVOCATIONS = "revocations"
ERASURES = "erasures"
TRACES = "traces"
TIMESTAMPS = "timestamps"
WITNESSES = "witnesses"
PINS = "pin/"
RUNS = "run/"
NOTES = "notes/"

NAME = re.compile(r"[a-z]+(?:/[a-z0-9-]{1,64})?")


def run_stream(run_id: str) -> str:
    return RUNS + run_id


def run_of(stream: str) -> str:
    return stream.removeprefix(RUNS)


def notes_stream(run_id: str) -> str:
    """Reviews, voids and sign-offs. Kept apart, so that a concluded run's stream never grows."""
    return NOTES + run_id
