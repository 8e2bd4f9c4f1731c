"""Fuzz targets. Each takes bytes, and must return or raise a `LedgerError`.

`python -m support.fuzzing TARGET [OPTIONS]` runs one under atheris, in the working folder. It
leaves in `findings/` an input and a traceback for each place where anything else was raised.
"""

import base64
import io
import json
import os
import shutil
import sys
import traceback
from collections import Counter
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

if __name__ == "__main__":
    import atheris

    # Never left, since much of the package is imported late.
    atheris.instrument_imports(include=["evalledger"], enable_loader_override=False).__enter__()

from evalledger import Ledger, LedgerError, verify_bundle
from evalledger.domain.entries import FORMAT, SALT_SIZE
from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof
from evalledger.domain.proofs.dsse import Statement, sign_statement
from evalledger.domain.proofs.keys import SigningKey
from evalledger.files.archives import open_zip, read_member
from evalledger.sharing import layout
from support import logs
from support.forgery import Forged, forge_members, repin
from support.migration import WRONG, dataset, responses
from support.mutations import Choices, edit_bytes, edit_file, edit_json
from support.shared import ROOT, SHARED, read_json, shared, write_json

MOST_EDITS = 3
KEY = SigningKey("fuzzing", bytes(32))


def edits(choices):
    return range(1 + choices.below(MOST_EDITS))


def zipped(members):
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def notes():
    """Checkpoints and proofs. What still verifies must say what was signed."""
    leaves = [merkle.leaf_hash(b"left"), merkle.leaf_hash(b"right")]
    signed = Checkpoint.sign(2, merkle.node_hash(*leaves), KEY)
    seeds = [signed.note, InclusionProof(0, leaves[1:], signed).format()]

    def target(choices):
        data = seed = choices.one_of(seeds)
        for _ in edits(choices):
            data = edit_bytes(data, choices)
        proof = None if seed == signed.note else InclusionProof.parse(data)
        found = proof.checkpoint if proof else Checkpoint.parse(data)
        if proof:
            merkle.check_inclusion(leaves[0], proof.index, found.size, proof.hashes, found.root)
        found.signer([KEY.verifier])
        assert (found.origin, found.size, found.root) == (signed.origin, 2, signed.root)

    return target


def envelopes():
    seed = sign_statement({"a": "0" * 64, "b": "1" * 64}, layout.PREDICATE_TYPE, {}, KEY)

    def target(choices):
        data = seed
        if choices.below(2):
            envelope = json.loads(seed)
            payload = edit_file(base64.b64decode(envelope["payload"]), choices)
            data = json.dumps(envelope | {"payload": base64.b64encode(payload).decode()}).encode()
        else:
            for _ in edits(choices):
                data = edit_file(data, choices)
        found = Statement.parse(data)
        found.signer([KEY.verifier])
        assert found.payload == Statement.parse(seed).payload

    return target


def _seed_logs():
    demo, pager = ROOT / "ledger" / "demo", write_json(Path("pager.json"), dataset())
    runs = [
        {"suite": "migration-v1", "datasets": [pager], "responses": responses(node=WRONG)},
        {"suite": demo / "suite.toml", "responses": demo / "responses.jsonl"},
    ]
    others = [shared(IMPORTS[-2])] if SHARED.exists() else []
    for number, source in enumerate([*runs, logs.write_quiz(), *others]):
        with Ledger(f"seed-{number}", home=f"home-{number}") as ledger:
            ledger._app.create(KEY)
            if isinstance(source, dict):
                ledger.run(**source, model="m")
            else:
                ledger.import_files(source)
            ledger.sign_off("latest", signer="qa")
            ledger.void("latest", "A reason")
            with ledger._app.snapshot() as snapshot:
                yield [Forged.of(entry) for _, entry in snapshot.indexed(None)]


def _edit_log(log, choices):
    # By name first, or the many events of trials would take nearly every edit.
    name = choices.one_of(sorted({event.name for event in log}))
    index = choices.one_of([index for index, event in enumerate(log) if event.name == name])
    event, action = log[index], choices.one_of(["data"] * 3 + ["content", "drop", "repeat"])
    if action == "content" and event.salted:
        body = edit_file(event.salted[SALT_SIZE:], choices).rstrip(b"\n")
        log[index] = event._replace(salted=bytes(SALT_SIZE) + body)
        repin(log, event.salted[SALT_SIZE:], body)
    elif action == "drop":
        del log[index]
    elif action == "repeat":
        log.insert(choices.below(len(log)), event)
    else:
        edit_json(rest := json.loads(b"{" + event.rest), choices)
        log[index] = event._replace(rest=json.dumps(rest).encode()[1:])


def bundles():
    """Edits the events, the members, the statement or the zip, and signs whatever lies above."""
    seeds = list(_seed_logs())

    def target(choices, layers=("events",) * 4 + ("members", "statement", "zip")):
        log, layer = list(choices.one_of(seeds)), choices.one_of(layers)
        turns = {layer: edits(choices)}
        for _ in turns.get("events", ()):
            _edit_log(log, choices)
        members, streams = forge_members(log, KEY)
        for _ in turns.get("members", ()):
            name = choices.one_of(sorted(members))
            members[name] = edit_file(members[name], choices)
        predicate = {"format": FORMAT, "origin": KEY.verifier.name, "streams": streams}
        for _ in turns.get("statement", ()):
            edit_json(predicate, choices)
        digests = {name: sha256(data).hexdigest() for name, data in members.items()}
        try:
            signed = sign_statement(digests, layout.PREDICATE_TYPE, predicate, KEY)
        except TypeError:
            return  # Our own writer cannot spell that predicate.
        data = zipped(members | {layout.STATEMENT: signed})
        for _ in turns.get("zip", ()):
            # The directory at the end is where a zip has its structure.
            data = data[:-1500] + edit_bytes(data[-1500:], choices)
        Path("bundle.zip").write_bytes(data)
        # Remembered, the bundle before would make this one a fork, and end its reading early.
        Path(os.environ["EVALLEDGER_HOME"], "checkpoints.sqlite").unlink(missing_ok=True)
        verify_bundle("bundle.zip", keys=[str(KEY.verifier)])

    for number in range(len(seeds)):
        target(Choices(bytes([number])), layers=["nothing"])  # Unedited, each must verify.
    return target


IMPORTS = [
    "eval-logs/generated/inspect/a_basic.eval",
    "eval-logs/generated/inspect/b_epochs.eval",
    "eval-logs/generated/inspect/c_cancelled.json",
    "eval-logs/public/inspect/log_streaming.eval",
    "eval-logs/public/inspect/log_with_nan_v1.json",
    "eval-logs/generated/lm-eval/dummy",
    "eval-logs/public/lm-eval/gsm8k_base",
    "eval-logs/generated/promptfoo/results.jsonl",
    "eval-logs/generated/promptfoo/broken_assert.json",
    "eval-logs/public/promptfoo/v1_simple_test.json",
    "eval-logs/public/promptfoo/v3_simple_cli.json",
    "skillmux/reports/k5.json",
    "depverdict/history/rr-01.summary.json",
    "depverdict/history/rr-01-rerun.record.json",
]


def _read_members(path):
    if path.suffix == ".eval":
        with open_zip(path) as archive:
            return {each.filename: read_member(archive, each) for each in archive.infolist()}
    return {file.name: file.read_bytes() for file in sorted(path.glob("*")) or [path]}


def _logs_to_edit():
    quiz = logs.write_quiz()
    rows = [logs.promptfoo_row(0, True), logs.promptfoo_row(1, False), logs.promptfoo_error(2)]
    yield from (quiz, logs.write_eval("quiz.eval", read_json(quiz)))
    yield write_json(Path("promptfoo.json"), logs.promptfoo_file(rows))
    yield from map(shared, IMPORTS) if SHARED.exists() else ()


def imports():
    """Whatever an importer accepts must also replay."""
    seeds = [(path, _read_members(path)) for path in _logs_to_edit()]
    Ledger.create("empty").close()

    def target(choices):
        path, members = choices.one_of(seeds)
        members, is_zip = dict(members), path.suffix == ".eval"
        if is_raw := is_zip and not choices.below(4):
            members = {path.name: path.read_bytes()}
        for _ in edits(choices):
            name = choices.one_of(sorted(members))
            members[name] = (edit_bytes if is_raw else edit_file)(members[name], choices)
        shutil.rmtree("trial", ignore_errors=True)
        shutil.copytree("empty", "trial/ledger")
        shutil.copytree(os.environ["EVALLEDGER_HOME"], "trial/home")
        (folder := Path("trial/logs")).mkdir()
        files = {path.name: zipped(members)} if is_zip and not is_raw else members
        for name, data in files.items():
            (folder / name).write_bytes(data)
        with Ledger("trial/ledger", home="trial/home") as ledger:
            imported = ledger.import_files(folder if path.is_dir() else folder / path.name)
            json.dumps(imported.model_dump(), allow_nan=False)
            try:
                ledger.verify(require="reported")
            except LedgerError as error:
                raise AssertionError(f"imported, and then {error.code}") from error

    return target


TARGETS = {target.__name__: target for target in (notes, envelopes, bundles, imports)}


def attempt(target, data):
    """The code of the error, if any."""
    try:
        target(Choices(data))
    except LedgerError as error:
        return error.code
    return "accepted"


def main(name, *options):
    target, outcomes, findings = TARGETS[name](), Counter(), Path("findings")
    findings.mkdir(exist_ok=True)

    def test_one(data):
        try:
            outcomes[attempt(target, data)] += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "site-packages" not in frame.filename][-1]
            place = findings / f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            report = f"{name} {data.hex()}\n{''.join(traceback.format_exception(error))}"
            place.write_text(report, errors="replace")
            outcomes["crashed"] += 1
        if outcomes.total() % 50 == 0:  # libFuzzer ends the process without notice.
            write_json(Path("outcomes.json"), outcomes)

    atheris.Setup([name, *options], test_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
