"""What to do next, for each way in which the gate says no."""

from evalledger.domain.identity import FieldChange
from evalledger.domain.policy import Limitation
from evalledger.projections.gate.history import Declared
from evalledger.projections.gate.weighing import Shortfall

FOR_NO_RUN = "Record a run with these very options, and without --diagnostic."
FOR_A_REVOCATION = (
    "Replace what was revoked, and record a run under its replacement. The same text under a new "
    "version is still revoked."
)
FOR_NO_VERDICT = "Give the suite a threshold, or the import a --policy, and cover every case."
FOR_TOO_LITTLE = "Mend the cause, and run it again. A call that got no answer costs nothing."
FOR_TOTALS = "Import a log that has its samples."
FOR_A_LEVEL = (
    "Ask for a bundle made with --with-content. A plug-in's checks need the `plugins` setting. "
    "What was erased, redacted or not retained needs a new run."
)
_FOR_LIMITATIONS = {
    "PASSED_AFTER_FAILURE": "A second pass clears PASSED_AFTER_FAILURE.",
    "OUTPUTS_WITHHELD": "To have the scores checked, ask for a bundle made with --with-content.",
    "REVIEWS_UNCHECKED": "To have the reviews counted, ask for a bundle with those runs too.",
    "PARTIAL_BUNDLE": "To rule out other attempts, ask for a bundle made with --all.",
}


def for_an_open_run(run_id: str) -> str:
    return f"Let it finish, go on with `evalledger resume {run_id}`, or start another run."


def for_limitations(limitations: list[Limitation]) -> list[str]:
    return [_FOR_LIMITATIONS[each.code] for each in limitations if each.code in _FOR_LIMITATIONS]


def for_a_mismatch(changes: list[FieldChange]) -> list[str]:
    gone = [each.field for each in changes if each.after is None]
    found = []
    if "runtime.settings.host" in gone:
        found.append("That run was live. To ask about it, give --endpoint as it was given.")
    if "runtime.settings.target" in gone:
        found.append("That run asked a function. To ask about it, give the same --target.")
    if any(name.startswith(("runtime.subject.", "runtime.artifacts.")) for name in gone):
        found.append("That run named what ships. Give the same --subject and --artifact.")
    return found or ["Run this identity, or give `check` the options that the run was given."]


def for_a_failure(asked: Declared, left: Shortfall, *, can_pool: bool) -> list[str]:
    runtime, policy = asked.started.runtime, asked.suite.policy
    if runtime.subject or runtime.artifacts:
        found = ["Running it again cannot pass. Fix the cause, and run under the new --subject."]
    else:
        found = [
            "Running it again cannot pass. If the fault was in your application, fix it and name "
            "what ships, as in --subject commit=@git: a new subject starts afresh."
        ]
    if policy and policy.attempts == "pooled" and not left.gates:
        found.append(
            "Attempts are pooled: more passing runs can outweigh the miss."
            if can_pool
            else "Attempts are pooled, but a file outweighs nothing. Record runs as they happen."
        )
    elif can_pool and not left.gates:
        found.append(
            'If the miss was noise, set attempts = "pooled" in the suite or policy file, so that '
            "later runs can outweigh it."
        )
    return [*found, "If the run itself was a slip, `evalledger void` it. That stays on show."]
