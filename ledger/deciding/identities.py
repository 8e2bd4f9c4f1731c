"""From a suite and the options that a run would be given, to the identity that they mean."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import Any

from evalledger.domain.documents import digest
from evalledger.domain.errors import InputError, some_of
from evalledger.domain.events import Attestation, RunStarted
from evalledger.domain.identity import Runtime
from evalledger.domain.lineage import model_keys, name_key
from evalledger.domain.pins import Dataset
from evalledger.domain.redaction import Redactor
from evalledger.inputs.subjects import what_ships
from evalledger.inputs.suites import SuiteReference, load_suite
from evalledger.projections.gate.advice import FOR_NO_RUN
from evalledger.projections.gate.answer import Check
from evalledger.projections.gate.decision import Gate
from evalledger.projections.gate.release import Terms
from evalledger.recording.datasets import DatasetReference, choose_dataset
from evalledger.recording.declaration import Declaration, plan_for
from evalledger.recording.setup import declared_runtime
from evalledger.workspace.config import ONLY_LIVE, Config

# An identity that is only asked about is never signed or written.
_UNSIGNED = Attestation(key="none", signature="none")


def check_suite(
    gate: Gate,
    config: Config,
    reference: SuiteReference,
    datasets: Sequence[DatasetReference],
    terms: Terms,
) -> Check:
    try:
        loaded = load_suite(reference)
    except InputError as error:
        if error.code != "UNKNOWN_SUITE" or not isinstance(reference, str | PathLike):
            raise
        if found := _check_task(gate, config, fspath(reference), terms):
            return found
        hint = "Give the path of a suite file, or a suite that `evalledger runs` lists."
        raise InputError(error.code, error.message, hint) from error
    settings = config.settings
    is_live = settings.asked is not None and terms.require_source != "responses"
    if not is_live and (stray := [name for name in ONLY_LIVE if config.layers.get(name) == "flag"]):
        raise InputError(
            "BAD_USAGE",
            f"--{stray[0].replace('_', '-')} is for live runs",
            "Give --endpoint as the run had it, or leave that option out.",
        )
    loaded = loaded.for_live_run(needs_prompt=not settings.target) if is_live else loaded
    dataset = choose_dataset(gate.evidence, loaded, datasets)[0]
    runtime = declared_runtime(settings, live=is_live, repeats=config.stated_repeats)
    cases = [row.id for row in dataset.rows] if isinstance(dataset, Dataset) else []
    declared = Declaration(
        suite=loaded.suite,
        dataset=dataset,
        base=dataset.base if isinstance(dataset, Dataset) else None,
        runtime=runtime,
        plan=plan_for(cases, repeats=settings.repeat if is_live else config.stated_repeats),
        source=(is_live and settings.asked) or "responses",
    )
    started = declared.event(config, Redactor(), _UNSIGNED, [])
    return gate.check_declared(started, loaded.suite, terms.requirements())


def _shipping(started: RunStarted, ships: Mapping[str, Any]) -> RunStarted:
    """What the same task would declare for another subject, and so as another candidate."""
    runtime = started.runtime.model_copy(update=ships)
    identity = started.identity | {"runtime": runtime.declared()}
    wanted = digest(identity)
    lineage = started.lineage and started.lineage.model_copy(update={"candidate": wanted})
    changed = {"runtime": runtime, "identity": identity, "declared_id": wanted, "lineage": lineage}
    return started.model_copy(update=changed)


def _check_task(gate: Gate, config: Config, name: str, terms: Terms) -> Check | None:
    """A task that another tool ran has no suite file, so its newest attempt says what it is."""
    attempts = list(
        map(gate.histories.attempt, gate.evidence.find_runs(("attempt of suite", name)))
    )
    if not attempts:
        return None
    if (model := config.settings.model) is None:
        models = sorted({each.started.runtime.model for each in attempts})
        if len(models) > 1:
            hint = f"Name one with --model: {some_of(models, 10)}."
            raise InputError("NO_MODEL", f"{name} has runs of several models", hint)
    ships = what_ships(config.settings)

    def is_model(runtime: Runtime) -> bool:
        names = {*model_keys(runtime), name_key(f"{runtime.provider}/{runtime.model}")}
        return model is None or name_key(model) in names

    if not (of_model := [each for each in attempts if is_model(each.started.runtime)]):
        reason = f"{name} has runs, but none of this model."
        advice = [FOR_NO_RUN, "`evalledger runs` lists what there is."]
        return Check(status="IDENTITY_MISMATCH", reasons=[reason], advice=advice)
    fitting = [
        each
        for each in of_model
        if all(getattr(each.started.runtime, part) == ships[part] for part in ships)
    ]
    if not fitting:
        return gate.check_declared(_shipping(of_model[-1].started, ships), of_model[-1].suite)
    # A job that is still running, or was given no policy, does not hide the one before it.
    decided = [each for each in fitting if each.run.conclusion and each.run.conclusion.verdict]
    newest = ([each for each in decided if not each.notes.void] or fitting)[-1]
    return gate.check_id(newest.started.declared_id, terms.requirements())
