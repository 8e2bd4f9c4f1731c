"""Loaded by every Inspect process, so it imports the rest only when that is asked for."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from inspect_ai.hooks import Hooks, RunEnd, RunStart, SampleEnd, TaskEnd, TaskStart, hooks

if TYPE_CHECKING:
    from evalledger.integrations.inspect.hook.session import Session


@hooks(name="record", description="Records each task in an evalledger.")
class RecordingHook(Hooks):
    _session: Session | None = None

    def enabled(self) -> bool:
        switch = os.environ.get("EVALLEDGER_RECORD", "").strip().lower()
        return self._session is not None or switch not in ("", "0", "false", "no", "off")

    async def on_run_start(self, data: RunStart) -> None:
        try:
            from evalledger.integrations.inspect.hook.session import Session
        except Exception as error:
            raise SystemExit(f"evalledger could not record: {error}") from error
        self._session = Session(os.environ.get("EVALLEDGER_POLICY"))

    async def on_task_start(self, data: TaskStart) -> None:
        if self._session:
            self._session.start_task(data)

    async def on_sample_end(self, data: SampleEnd) -> None:
        if self._session:
            await self._session.add_sample(data)

    async def on_task_end(self, data: TaskEnd) -> None:
        if self._session:
            await self._session.end_task(data)

    async def on_run_end(self, data: RunEnd) -> None:
        session, self._session = self._session, None
        if session:
            session.end(data.exception)
