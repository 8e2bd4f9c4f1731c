"""A stock eventsourcing application, used as its manual shows. It hashes and signs nothing."""

from collections.abc import Iterable
from itertools import islice
from typing import Any
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

# An event's name and data, and its content.
Step = tuple[str, dict[str, Any], str | None]


class Run(Aggregate):
    steps = 0

    @event("StepRecorded")
    def record(self, name: str, data: dict[str, Any], content: str | None) -> None:
        self.steps += 1


def on_sqlite(file: str) -> Application[UUID]:
    """SQLite's default is the durability that evalledger sets: a sync at every commit."""
    return Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": file})


def on_postgres(**settings: object) -> Application[UUID]:
    env = {f"POSTGRES_{name.upper()}": str(value) for name, value in settings.items()}
    return Application(env={"PERSISTENCE_MODULE": "eventsourcing.postgres", **env})


def append(application: Application[UUID], steps: Iterable[Step], batch: int) -> UUID:
    run, steps = Run(), iter(steps)
    while some := list(islice(steps, batch)):
        for step in some:
            run.record(*step)
        application.save(run)
    return run.id
