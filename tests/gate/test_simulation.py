"""Teams with a habit, simulated through the real gate. `FAULTS=full` gives the figures in full."""

import random
from itertools import count
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evalledger import Ledger
from evalledger.domain.identity import Runtime
from evalledger.domain.trials import Answer
from evalledger.inputs.suites import load_suite
from evalledger.projections.gate.decision import Gate
from evalledger.recording.drafting import Job
from evalledger.recording.setup import prepare
from evalledger.recording.starting import declare
from evalledger.recording.writer import RunWriter
from support.attempts import quiz
from support.campaigns import size

_MODELS = count()


class Model:
    """Writes what a live run would, in one commit. Each has a history of its own."""

    def __init__(self, ledger, suite):
        self._ledger, self._name = ledger, f"model-{next(_MODELS)}"
        with ledger._app.snapshot() as snapshot:
            self._setup = prepare(snapshot, load_suite(suite), [])
        self._cases = list(self._setup.cases())
        self._replays, self._folded = {}, []

    def attempt(self, results, seed=0):
        """It is left unfinished if `results` run out. Returns whether it qualified."""
        settings = {"host": "localhost", "sampling": {"seed": seed}}
        runtime = Runtime(provider="p", model=self._name, adapter="p", settings=settings)
        chosen = self._setup.live_cases
        declared, _ = declare(self._setup, runtime, "live", chosen, label=None, diagnostic=False)
        answers = (Answer("yes" if each else "no", None, "p", self._name) for each in results)
        with self._ledger._app.commit(routine=True) as commit:
            writer = RunWriter.start(self._ledger._workspace, commit, declared)
            writer.add(
                commit, [Job(case, 0, a) for case, a in zip(self._cases, answers, strict=False)]
            )
            self._id = writer.fold.started.declared_id
            return writer.fold.is_complete and writer.conclude(commit).verdict == "QUALIFIED"

    def is_open(self):
        """A run never changes here once it is written, so each is replayed only once."""
        with self._ledger._app.snapshot() as snapshot:
            gate = Gate(snapshot, replays=self._replays, folded=self._folded)
            found = gate.check_id(self._id)
            self._folded = [gate.histories.attempt(each.run_id).run for each in found.history]
            return found.passed


def draws(chance, rate, cases):
    return [chance.random() < rate for _ in range(cases)]


def until_second_miss(results):
    misses = [place for place, is_right in enumerate(results) if not is_right]
    return results[: misses[1] + 1] if len(misses) > 1 else results


def near(found, expected, samples):
    """Within three standard errors, and the half point that the expected figure is rounded by."""
    print(f"{found:.1%} of {samples:,}, where about {expected:.0%} is expected")
    return abs(found - expected) <= 0.005 + 3 * (expected * (1 - expected) / samples) ** 0.5


def test_stopping_at_the_second_miss_gains_nothing(ledger):
    chance, teams, passed = random.Random(1), size(quick=12, full=600), 0
    for _ in range(teams):
        model = Model(ledger, quiz(20))
        passed += any(
            model.attempt(until_second_miss(draws(chance, 0.8, 20))) and model.is_open()
            for _ in range(30)
        )
    assert near(passed / teams, 0.20, teams)


@pytest.mark.parametrize("attempts", ["each", "pooled"])
def test_trying_seeds_gains_nothing(ledger, attempts):
    chance, teams, passed = random.Random(2), size(quick=6, full=200), 0
    for _ in range(teams):
        model = Model(ledger, quiz(100, attempts=attempts))
        tries = (
            seed
            for seed in range(size(quick=8, full=30))
            if model.attempt(draws(chance, 0.88, 100), seed) and model.is_open()
        )
        lucky = next(tries, None)
        assert not lucky or attempts == "pooled"
        passed += lucky is not None
    assert near(passed / teams, 0.33, teams)


def test_an_honest_team_is_open_most_nights(ledger):
    chance, teams, nights = random.Random(3), size(quick=1, full=60), []
    for _ in range(teams):
        model = Model(ledger, quiz(100, attempts="pooled"))
        for _ in range(30):
            model.attempt(draws(chance, 0.93, 100))
            nights.append(model.is_open())
    # A team's nights go together, so they count for far fewer than they are.
    assert near(sum(nights) / len(nights), 0.93, 3 * teams)


def test_a_large_fall_closes_the_gate_on_the_first_bad_night(ledger):
    chance, model = random.Random(4), Model(ledger, quiz(100, attempts="pooled"))
    for _ in range(size(quick=25, full=90)):
        model.attempt(draws(chance, 0.99, 100))
    assert model.is_open()
    model.attempt(draws(chance, 0.7, 100))
    assert not model.is_open()


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from([True, True, True, False]), min_size=10, max_size=10),
    st.lists(st.integers(0, 9), min_size=1, max_size=3),
    st.sampled_from(["each", "pooled"]),
)
def test_stopping_early_never_turns_a_refusal_into_a_pass(first_answers, stops, attempts):
    """However often the run is stopped, and though every case that is asked again is then right."""
    with TemporaryDirectory() as folder, Ledger.create(f"{folder}/ledger") as ledger:
        patient, hasty = (Model(ledger, quiz(10, 0.8, attempts=attempts)) for _ in range(2))
        patient.attempt(first_answers)
        asked = 0
        for stop in [*stops, 10]:
            hasty.attempt([place < asked or first_answers[place] for place in range(stop)])
            asked = max(asked, stop)
        assert hasty.is_open() == patient.is_open()
