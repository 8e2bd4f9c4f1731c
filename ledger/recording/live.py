"""Runs that call a provider or a judge, and so are recorded call by call."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path

from evalledger.domain.documents import digest
from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.suites.base import Answer
from evalledger.domain.suites.registry import BUILT_IN
from evalledger.inputs.source import SuiteSource
from evalledger.projections.fold import RunFold
from evalledger.projections.summary import Summary
from evalledger.providers.client import ChatClient
from evalledger.providers.endpoints import Endpoint, host_of, is_sensitive, read_key, secrets_in
from evalledger.recording.asking import Asking, Calls, Job, Party
from evalledger.recording.journal import Journal
from evalledger.recording.resume_state import ResumeFiles, ResumeState
from evalledger.recording.setup import Setup
from evalledger.recording.writer import Declaration, RunWriter
from evalledger.workspace.config import Settings
from evalledger.workspace.opened import Progress, Workspace

_NOTED = ("endpoint", "api_key_env", "judge_endpoint", "judge_api_key_env")
# In seconds. Calls are announced ahead of their turn, so a short wait for fuller commits is free.
_LINGER_PER_CALL, _LONGEST_LINGER = 0.0003, 0.01

logger = logging.getLogger("evalledger")


@dataclass
class LiveRun:
    """`answers` are a responses file's, and None where the model is to be asked.

    Making one checks the endpoints and keys, and writes nothing.
    """

    workspace: Workspace
    setup: Setup
    planned: Collection[str]
    answers: Mapping[str, Answer] | None
    recorded: Mapping[tuple[str, int], Calls] = field(default_factory=dict)

    def __post_init__(self) -> None:
        suite, settings = self.setup.suite, self.workspace.settings
        if settings.judge_endpoint is None:
            stated = self.setup.suite_source.judge_endpoint
            self.workspace = self.workspace.with_flags({"judge_endpoint": stated})
            settings = self.workspace.settings
        targets: dict[Party, tuple[Endpoint, str]] = {}
        if self.answers is None:
            assert settings.endpoint and settings.model
            endpoint = Endpoint(settings.endpoint, read_key(settings.api_key_env))
            targets["model"] = endpoint, settings.model
        if judge := suite.documents.get("judge"):
            targets["judge"] = _judge_endpoint(settings, judge.body["host"]), judge.body["model"]
        self._clients = {}
        held: list[str] = []
        for party, (endpoint, model) in targets.items():
            if endpoint.exposes_key:
                logger.warning("The key goes to %s unencrypted. Use https.", endpoint.host)
            # Some services name the model in the path.
            held += [part for part in secrets_in(endpoint.base) if part not in model]
            self._clients[party] = ChatClient(
                endpoint,
                model,
                concurrency=settings.concurrency,
                timeout=settings.timeout,
                ca_file=settings.ca_file,
            )
        self.workspace = replace(self.workspace, secrets=(*self.workspace.secrets, *held))

    def start(
        self, declared: Declaration, state: ResumeState, *, cases: bool, progress: Progress | None
    ) -> Summary:
        with ExitStack() as stack:
            with self.workspace.app.commit() as commit:
                writer = RunWriter.start(self.workspace, commit, declared)
                files = ResumeFiles(self.workspace.settings.home, writer.run_id)
                # Before the run can be seen, so that there is no moment when it cannot be resumed.
                stack.enter_context(files.locked())
                files.write(self.with_endpoints(state))
            return self.finish(writer, files, cases=cases, progress=progress)

    def with_endpoints(self, state: ResumeState) -> ResumeState:
        values = {name: getattr(self.workspace.settings, name) for name in _NOTED}
        safe = {
            name: value
            for name, value in values.items()
            if value and not (name.endswith("endpoint") and is_sensitive(value))
        }
        return state.model_copy(update={"settings": safe})

    def finish(
        self, writer: RunWriter, files: ResumeFiles, *, cases: bool, progress: Progress | None
    ) -> Summary:
        settings, fold = self.workspace.settings, writer.fold
        linger = min((settings.concurrency - 1) * _LINGER_PER_CALL, _LONGEST_LINGER)
        journal = Journal(self.workspace.app, writer, linger)
        asking = Asking(
            self.setup.suite,
            fold.started,
            journal,
            self.workspace.redactor,
            self._clients,
            settings.retries,
            settings.concurrency,
        )
        try:
            done = sum(repeats.bit_count() for repeats in fold.judged.values())
            asking.run(self._jobs(fold), done, progress)
            summary = journal.conclude(cases=cases)
        except BaseException as error:
            journal.abandon(error)
            advice = f"Its answers so far are kept: `evalledger resume {writer.run_id}` goes on."
            if isinstance(error, InputError):
                problem = f"run {writer.run_id} stopped: {error.message}"
                raise UnavailableError(error.code, problem, advice) from error
            logger.warning("The run stopped. %s", advice)
            raise
        files.remove()
        return summary

    def _jobs(self, fold: RunFold) -> Iterator[Job]:
        for case in self.setup.cases():
            for repeat in range(fold.started.plan.repeats) if case.id in self.planned else ():
                if not fold.is_judged(case.id, repeat):
                    given = case.fixture or (self.answers or {}).get(case.id)
                    yield Job(case, repeat, given, self.recorded.get((case.id, repeat), {}))


def _judge_endpoint(settings: Settings, host: str) -> Endpoint:
    """A suite file says where its judge is, but only the user's settings can send a key there."""
    if settings.judge_endpoint is None or host_of(settings.judge_endpoint) != host:
        raise InputError(
            "BAD_ENDPOINT", f"the suite's judge is at {host}", "Give its URL as --judge-endpoint."
        )
    endpoint, variable = Endpoint(settings.judge_endpoint), settings.judge_api_key_env
    if variable is None and settings.endpoint and Endpoint(settings.endpoint).url == endpoint.url:
        variable = settings.api_key_env
    return replace(endpoint, key=read_key(variable))


def definition_digest(source: SuiteSource, with_dataset: bool) -> str:
    dataset = source.dataset if with_dataset else None
    pins = [each.pin for each in (dataset, *source.suite.documents.values()) if each]
    return digest([pin.model_dump() for pin in pins])


def resume_state_of(
    reference: object, source: SuiteSource, responses: object, *, with_dataset: bool
) -> ResumeState:
    """Names the files that a run was started from, where it was."""

    def located(path: object) -> str | None:
        is_file = isinstance(path, str | PathLike) and Path(path).exists()
        return fspath(Path(str(path)).absolute()) if is_file else None

    return ResumeState(
        suite=None if str(reference) in BUILT_IN else located(reference),
        suite_digest=definition_digest(source, with_dataset),
        with_dataset=with_dataset,
        responses=located(responses),
    )
