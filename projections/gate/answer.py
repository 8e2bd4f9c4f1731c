"""What the gate answers, and its words for an identity's history."""

from typing import Literal

from evalledger.domain.errors import some_of
from evalledger.domain.events import Purpose, Source
from evalledger.domain.identity import FieldChange
from evalledger.domain.model import Model
from evalledger.domain.policy import QUALIFYING, Limitation, Verdict
from evalledger.projections.fold import Status
from evalledger.projections.notes import Revocation, Void
from evalledger.projections.replay import Level

CheckStatus = Verdict | Literal["MISSING", "IDENTITY_MISMATCH", "REVOKED", "CORRUPTED"]
#: From the best status to the worst.
STATUSES: tuple[CheckStatus, ...] = (
    *("QUALIFIED", "QUALIFIED_WITH_LIMITATIONS", "INSUFFICIENT_EVIDENCE", "MISSING"),
    *("IDENTITY_MISMATCH", "NOT_QUALIFIED", "REVOKED", "CORRUPTED"),
)
Ending = Literal["passed", "failed", "cut short after a miss", "inconclusive"]
SETBACKS: tuple[Ending, ...] = ("failed", "cut short after a miss")

_MOST_SETBACKS_NAMED = 5
# Where a change to an identity is one, though it shows in several of its fields.
_WHOLES = {"criteria": "the checks", "ruleVersions": "the checks", "suite": "the suite's name"}
_PINS = ("dataset", "policy", "prompt", "judge", "schema")


def _in_words(change: FieldChange) -> str:
    top, leaf = change.field.partition(".")[0], change.field.rpartition(".")[2]
    if whole := _WHOLES.get(top) or next((f"the {p}" for p in _PINS if top.startswith(p)), None):
        return whole
    if leaf == "observedModels":
        return "model"
    return change.field.removeprefix("runtime.").removeprefix("settings.")


class Attempt(Model):
    """`verdict` is its own, and `ending` how the gate reads it.

    `relation` is what it shares with the identity that was asked about, and `changes` lead from it
    to that identity. Only an attempt at the candidate is replayed, and so has a `level`.
    """

    run_id: str
    label: str | None
    suite: str
    purpose: Purpose
    source: Source
    status: Status
    started_at: str
    verdict: Verdict | None
    ending: Ending
    relation: Literal["identity", "candidate", "history"]
    changes: list[FieldChange]
    level: Level | None
    voided: Void | None

    @property
    def name(self) -> str:
        return f"{self.run_id} ({self.label})" if self.label else self.run_id

    @property
    def changed(self) -> str:
        """What differs between it and the identity, in a few words."""
        real = [each for each in self.changes if not each.field.endswith((".name", ".version"))]
        names = list(dict.fromkeys(map(_in_words, real)))
        return some_of(names or ["names or versions"] * bool(self.changes), 5) or "nothing"


class Check(Model):
    """`run_id`, `source`, `evidence` and `level` describe the attempt that decided the status.

    `attempts` are those of `history` that could grant this identity. `earlier_attempts` and
    `earlier_failures` count the history's other attempts, and `failures_elsewhere` its failures
    outside this identity. `complete` is False for a bundle that cannot rule out hidden attempts.
    """

    status: CheckStatus
    reasons: list[str]
    advice: list[str] = []
    qualification_id: str | None = None
    run_id: str | None = None
    source: Source | None = None
    evidence: dict[Level, int] | None = None
    level: Level | None = None
    limitations: list[Limitation] = []
    attempts: list[Attempt] = []
    history: list[Attempt] = []
    earlier_attempts: int = 0
    earlier_failures: int = 0
    identity_changes: list[FieldChange] = []
    revocations: list[Revocation] = []
    failures_elsewhere: int = 0
    complete: bool = True
    rollback_checked: bool = False

    @property
    def passed(self) -> bool:
        return self.status in QUALIFYING

    def history_lines(self) -> list[str]:
        """Rule 4: these go wherever the status does."""
        if not self.earlier_attempts:
            return ["History: no other attempt." if self.run_id else "History: no attempt."]
        plural = "s" * (self.earlier_attempts != 1)
        # A failure that stands is counted with the rest.
        is_counted = any(e.run_id == self.run_id and e.ending == "failed" for e in self.history)
        lines = [
            f"History: {self.earlier_attempts:,} {'other ' * (not is_counted)}attempt{plural}, "
            f"of which {self.earlier_failures:,} failed."
        ]
        setbacks = [each for each in self.history if each.ending in SETBACKS]
        for each in setbacks[-_MOST_SETBACKS_NAMED:]:
            ended = "failed" if each.ending == "failed" else f"was {each.ending}"
            voided = ", and was voided" if each.voided else ""
            lines.append(
                f"Run {each.name} {ended} on {each.started_at[:10]}{voided}. "
                f"Changed since: {each.changed}."
            )
        return lines
