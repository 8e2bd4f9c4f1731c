"""The chain from a qualification ID down to stored content, with each link recomputed."""

from typing import Literal

from evalledger.domain.documents import digest
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import RunConcluded
from evalledger.domain.identity import Identity, changed_fields, fields
from evalledger.domain.model import Model
from evalledger.domain.pins import Pin
from evalledger.projections.notes import Void, read_notes
from evalledger.projections.pins import DatasetReader
from evalledger.projections.run import DATASET_ROLES, RecordedRun

Datasets = tuple[DatasetReader | None, DatasetReader | None]


class Link(Model):
    """`parent` names `target` by `digest`. `status` says how far that could be checked.

    `recomputed`: the target's bytes hash to the digest. `committed`: some of its content is
    withheld or erased, so the digest rests on the signed pin. `not pinned`: an imported file named
    a document that it did not bring.
    """

    parent: str
    target: str
    digest: str
    status: Literal["recomputed", "committed", "not pinned"]
    detail: str | None = None


class IdentityChain(Model):
    run_id: str
    qualification_id: str
    declared_id: str
    identity: Identity
    rule_versions: dict[str, str]
    voided: Void | None
    links: list[Link]


def check_declaration(run: RecordedRun) -> None:
    """Raise unless the declared identity is what the run's own pins, rules and runtime give."""
    started = run.started
    try:
        expected = run.suite.identity(started.pins["dataset"], started.runtime)
        declared_id = digest(started.identity)
    except (KeyError, InputError) as error:
        raise _broken(run, f"it cannot be recomputed ({error})") from error
    if changes := changed_fields(expected, started.identity):
        raise _broken(run, f"{changes[0].field} is not what the pins and rules give")
    if declared_id != started.declared_id:
        raise _broken(run, f"it hashes to {declared_id}, not {started.declared_id}")
    if (started.suite, started.rule_versions) != (run.suite.name, run.suite.rule_versions):
        raise _broken(run, "its suite or rule versions are not those of its rules")
    if started.source != "imported" and (
        started.unpinned
        or started.totals_only
        or started.plan.repeats != started.runtime.settings.get("repeats", 1)
        or (started.source == "fake") != (started.runtime.mode == "fake")
    ):
        raise _broken(run, f"it does not fit a run from the source {started.source}")
    named = [value for _, value in fields(started.identity)]
    for role, pin in started.pins.items():
        if role != "base" and pin.digest not in named:
            raise _broken(run, f"it does not name the {role} {pin}")


def open_datasets(run: RecordedRun) -> Datasets:
    """Readers of the run's dataset and of its base, where it has pinned them."""
    pins = run.started.pins
    if "dataset" in run.started.unpinned:
        return None, None
    dataset = DatasetReader(run.evidence, pins["dataset"])
    if dataset.base != pins.get("base"):
        raise _broken(run, f"its base is not the one that {dataset.pin} names")
    return dataset, DatasetReader(run.evidence, dataset.base) if dataset.base else None


def identity_chain(run: RecordedRun, datasets: Datasets | None = None) -> IdentityChain:
    """`datasets` are readers that a replay has used, so that no case is read twice."""
    check_declaration(run)
    started, outcome = run.started, run.outcome
    for claim in run.fold.claims:
        if isinstance(claim, RunConcluded) and claim.qualification_id != outcome.qualification_id:
            raise _broken(run, f"it hashes to {outcome.qualification_id}, not the recorded ID")
    links = [
        Link(
            parent="qualification ID",
            target="identity",
            digest=outcome.qualification_id,
            status="recomputed",
        )
    ]
    for role, pin in started.pins.items():
        if role in started.unpinned:
            links.append(_link("identity", pin, "not pinned"))
        elif role not in DATASET_ROLES:
            is_here = run.suite.documents[role].body is not None
            links.append(_link("identity", pin, "recomputed" if is_here else "committed"))
    parent = "identity"
    for reader in filter(None, datasets or open_datasets(run)):
        count = reader.finish()
        status = "recomputed" if reader.digest_recomputed else "committed"
        detail = f"{count - reader.absent:,} of {count:,} cases match their commitments"
        links.append(_link(parent, reader.pin, status, detail))
        parent = links[-1].target
    return IdentityChain(
        run_id=run.id,
        qualification_id=outcome.qualification_id,
        declared_id=started.declared_id,
        identity=outcome.identity,
        rule_versions=started.rule_versions,
        voided=read_notes(run.evidence, run.id).void,
        links=links,
    )


def _link(parent: str, pin: Pin, status: str, detail: str | None = None) -> Link:
    target = f"{pin.kind} {pin}"
    return Link.model_validate(
        {
            "parent": parent,
            "target": target,
            "digest": pin.digest,
            "status": status,
            "detail": detail,
        }
    )


def _broken(run: RecordedRun, problem: str) -> EvidenceError:
    return EvidenceError("BROKEN_IDENTITY", f"the identity of run {run.id}: {problem}")
