"""What can go wrong with a ledger's database, in the same words for each kind."""

from evalledger.domain.errors import EvidenceError, InputError, UnavailableError

NOT_PERMITTED = "NOT_PERMITTED"


class CommitInDoubt(UnavailableError):
    """The database was asked to commit, and whether it did is not known.

    It `can_be_settled` where the next transaction is sure to see the outcome.
    """

    def __init__(self, location: str, cause: str, *, can_be_settled: bool = False) -> None:
        super().__init__(
            "COMMIT_IN_DOUBT",
            f"the write to {location} was not confirmed, and may have been recorded: {cause}",
            "The ledger is whole either way. See `evalledger runs` or `log` before repeating it.",
        )
        self.can_be_settled = can_be_settled


def bad_location(problem: str) -> InputError:
    return InputError(
        "BAD_LOCATION",
        problem,
        "A URL reads postgresql://USER@HOST:PORT/DATABASE?schema=NAME, with any @ / ? & % or space "
        "inside a part percent-encoded. A password is best left to ~/.pgpass or PGPASSWORD.",
    )


def no_ledger(location: str) -> InputError:
    return InputError(
        "NO_LEDGER",
        f"there is no ledger at {location}",
        "Create one with `evalledger init`, or name another with --ledger.",
    )


def ledger_exists(location: str) -> InputError:
    return InputError(
        "LEDGER_EXISTS",
        f"there is already a ledger at {location}",
        "Use it as it is, or name another place.",
    )


def damaged_database(cause: object) -> EvidenceError:
    return EvidenceError(
        "DATABASE_DAMAGED", f"the ledger's database is damaged: {cause}", "Restore a backup."
    )


def not_permitted(location: str, cause: object) -> UnavailableError:
    return UnavailableError(
        NOT_PERMITTED,
        f"cannot do that to the ledger at {location}: {cause}",
        "Check its permissions, or the role's grants. Reading needs no right to write.",
    )


def purge_pending(cause: str = "a reader still holds the old pages") -> UnavailableError:
    return UnavailableError(
        "PURGE_PENDING",
        f"the erasure is recorded, but the text is still in the database's files: {cause}",
        "The next write finishes it, as does `evalledger rebuild`.",
    )
