"""Statements about runs that already exist: reviews, voids, revocations and sign-offs."""

from collections.abc import Callable, Mapping
from itertools import count, takewhile
from typing import Any

from evalledger.cores import aside
from evalledger.domain import streams
from evalledger.domain.authority import attest
from evalledger.domain.documents import format_content
from evalledger.domain.entries import Draft
from evalledger.domain.errors import InputError, some_of
from evalledger.domain.events import Result, Reviewed, Revoked, RunStarted, RunVoided, SignedOff
from evalledger.domain.model import Model, validated
from evalledger.domain.pins import case_id
from evalledger.domain.suites.base import Suite
from evalledger.domain.suites.registry import BUILT_IN, RULES, built_in_suite
from evalledger.files.records import Records, read_records
from evalledger.projections import notes
from evalledger.projections.pins import list_pins
from evalledger.projections.replay import replay, require_match
from evalledger.projections.reviews import ItemKey, Reviews, judged_items, key_of, project_reviews
from evalledger.projections.run import RecordedRun, all_runs, find_run
from evalledger.store.clock import now
from evalledger.store.commit import Commit
from evalledger.store.credentials import generate_key
from evalledger.store.snapshot import Snapshot
from evalledger.workspace.opened import Workspace

_REVIEW_HINT = (
    'A review looks like {"case": "ID", "item": 0, "label": "passed"}. '
    "The other labels are partly, failed and undecided."
)
# A label is stored in the migration suites' words, which may be given as they are.
_LABELS = {
    **dict.fromkeys(("PASSED", "PASS"), "SUPPORTED"),
    **dict.fromkeys(("FAILED", "FAIL"), "UNSUPPORTED"),
    **dict.fromkeys(("PARTLY", "PARTLY_PASSED"), "PARTIALLY_SUPPORTED"),
    "UNDECIDED": "AMBIGUOUS",
}
_SHORTEST_DIGEST_PREFIX = len("sha256:") + 8


class Affected(Model):
    """What was voided or revoked, and the IDs of the runs that no longer count."""

    target: str
    affected_runs: list[str]
    affected_suites: list[str]


def review(workspace: Workspace, reference: str, labels: Records | None) -> Reviews:
    app = workspace.app
    with app.snapshot() if labels is None else app.commit() as evidence:
        run = find_run(evidence, reference)
        judged = judged_items(run)
        if isinstance(evidence, Commit) and labels is not None:
            drafts = []
            for place, record in read_records(labels):
                try:
                    drafts.append(_review_draft(workspace, run, record, judged))
                except InputError as error:
                    raise error.at(place) from error
            if not drafts:
                raise InputError("BAD_REVIEW", "there is no review to record", _REVIEW_HINT)
            evidence.add(drafts)
        return project_reviews(run, judged)


def _item_of(
    given: Mapping[str, Any], case: str, repeat: int, judged: dict[ItemKey, Result]
) -> int:
    """The item of the check that a review names."""
    results = takewhile(bool, (judged.get((case, repeat, item)) for item in count()))
    checks, check = [each.check for each in results if each], str(given["check"]).strip()
    if check not in checks:
        hint = f"It has: {', '.join(filter(None, checks)) or 'none'}."
        raise InputError("UNKNOWN_ITEM", f"{case!r} has no result of the check {check!r}", hint)
    if str(given.get("item", item := checks.index(check))).strip() != str(item):
        raise InputError("BAD_REVIEW", f"{check} is item {item} of {case}", "Leave the item out.")
    return item


def _review_draft(
    workspace: Workspace, run: RecordedRun, record: Mapping[str, Any], judged: dict[ItemKey, Result]
) -> Draft:
    given = {name: value for name, value in record.items() if value not in (None, "")}
    case = case_id(given.get("case"))
    repeat, item = (str(given.get(name, 0)).strip() for name in ("repeat", "item"))
    if not (repeat.isdecimal() and item.isdecimal()):
        raise InputError("BAD_REVIEW", "item and repeat are whole numbers from 0", _REVIEW_HINT)
    if "check" in given:
        item = str(_item_of(given, case, int(repeat), judged))
    elif "item" not in given and (case, int(repeat), 1) in judged:
        hint = "Say which: by its check, or as an item counting from 0."
        raise InputError("BAD_REVIEW", f"{case} has several items", hint)
    label = str(given.get("label", "")).strip().upper().replace(" ", "_")
    members = {
        "case": case,
        "repeat": int(repeat),
        "item": int(item),
        "label": _LABELS.get(label, label),
    }
    event = validated(Reviewed, members, "BAD_REVIEW", _REVIEW_HINT)
    if key_of(event) not in judged:
        raise InputError(
            "UNKNOWN_ITEM",
            f"run {run.id} judged no item {event.item} of {case!r}",
            f"`evalledger show {run.id} --cases` lists its items, which count from 0.",
        )
    words = {name: str(given[name]) for name in ("by", "note") if name in given}
    content = format_content(workspace.redactor.redact(words)) if words else None
    return Draft(streams.notes_stream(run.id), event, content)


def void(workspace: Workspace, reference: str, reason: str) -> Affected:
    with workspace.app.commit() as commit:
        run = find_run(commit, reference)
        if notes.read_notes(commit, run.id).void:
            raise InputError("ALREADY_VOIDED", f"run {run.id} is void already")
        event = RunVoided(by=attest(commit.key, *notes.void_claim(run.id)))
        commit.add([Draft(streams.notes_stream(run.id), event, workspace.note(reason))])
    return Affected(target=run.id, affected_runs=[run.id], affected_suites=[run.started.suite])


def revoke(
    workspace: Workspace, reference: str, reason: str, confirm: Callable[[Affected], bool] | None
) -> Affected:
    note = workspace.note(reason)
    if confirm:
        with workspace.app.snapshot() as snapshot:
            _, reach = _revocation(snapshot, reference)
        # Asked with no transaction open, since a person may take their time.
        if not confirm(reach):
            raise InputError("NOT_CONFIRMED", "nothing was revoked", "Confirm it, or pass --yes.")
    with workspace.app.commit() as commit:
        event, reach = _revocation(commit, reference)
        commit.add([Draft(streams.REVOCATIONS, event, note)])
    return reach


def _revocation(snapshot: Snapshot, reference: str) -> tuple[Revoked, Affected]:
    snapshot.audit()
    runs = list(all_runs(snapshot))
    event = _revocable(snapshot, runs, reference)
    target = notes.dependency(event.target, event.pinned_as)
    if notes.revoking(notes.read_revocations(snapshot), {target, event.target}):
        raise InputError("ALREADY_REVOKED", f"{event.name} is revoked already")
    reached = [run for run in runs if target in notes.dependencies(run.started)]
    return event, Affected(
        target=event.name,
        affected_runs=[run.id for run in reached],
        affected_suites=sorted({run.started.suite for run in reached}),
    )


def _revocable(snapshot: Snapshot, runs: list[RecordedRun], reference: str) -> Revoked:
    """A dataset is revoked under any name. A suite's own documents are revoked for it alone."""
    pins = {record.pin for record in list_pins(snapshot)}
    pins.update(pin for run in runs for pin in run.started.pins.values())
    is_digest = len(reference) >= _SHORTEST_DIGEST_PREFIX
    matches = {
        (pin.digest, None if pin.kind == "dataset" else pin.name): f"{pin.kind} {pin}"
        for pin in sorted(pins, key=str)
        if reference in (str(pin), f"{pin.kind}:{pin}")
        or (is_digest and pin.digest.startswith(reference))
    }
    users: list[RunStarted | Suite] = [
        *(run.started for run in runs),
        *map(built_in_suite, BUILT_IN),
    ]
    rules = RULES.union(*(user.rule_versions.values() for user in users))
    if not matches and reference in rules:
        return Revoked(target=reference, name=f"rule {reference}")
    if len(matches) > 1:
        choices = some_of([name.replace(" ", ":", 1) for name in matches.values()], 5)
        raise InputError(
            "AMBIGUOUS_PIN", f"{reference!r} names several pins", f"Give one: {choices}."
        )
    if not matches:
        raise InputError(
            "UNKNOWN_PIN",
            f"{reference!r} names no pin or rule version",
            "Give NAME@VERSION or a digest from `evalledger pins`, "
            "or a rule version from `evalledger identity RUN`.",
        )
    (target, pinned_as), name = matches.popitem()
    return Revoked(target=target, name=name, pinned_as=pinned_as)


def sign_off(workspace: Workspace, reference: str) -> notes.SignOff:
    if not (name := "_".join((workspace.settings.signer or "").split())):
        raise InputError("NO_SIGNER", "a sign-off needs a name", "Give yours with --signer.")
    home = workspace.app.credentials.home
    with workspace.app.commit() as commit:
        run = find_run(commit, reference)
        if require_match(replay(run, aside)).status != "concluded":
            raise InputError(
                "RUN_UNFINISHED", f"run {run.id} has not concluded", "Resume it first."
            )
        if name == commit.checkpoint.origin:
            raise InputError("NO_SIGNER", f"{name} is the ledger", "Sign in your own name.")
        key = next((each for each in home.signing_keys() if each.verifier.name == name), None)
        if key is None:
            home.save_key(key := generate_key(name))
        head, date = commit.head(run.stream).hash.hex(), now()
        by = attest(key, *notes.sign_off_claim(commit.checkpoint.origin, run.id, head, date))
        event = SignedOff(run_head=head, date=date, by=by)
        commit.add([Draft(streams.notes_stream(run.id), event)])
    return notes.SignOff(name=name, key=by.key, date=date)
