"""Whom a run calls: its model or target, its judge, both or neither."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from evalledger.domain.errors import InputError
from evalledger.domain.identity import Api
from evalledger.domain.pins import Dataset
from evalledger.inputs.source import SuiteSource
from evalledger.providers.endpoints import Endpoint, host_of, is_sensitive, read_headers, read_key
from evalledger.recording.tasks import Tasks
from evalledger.workspace.config import JUDGE_ACCESS, MODEL_ACCESS, Settings
from evalledger.workspace.opened import Workspace

if TYPE_CHECKING:
    from evalledger.providers.client import Client
    from evalledger.recording.targets import TargetClient

Party = Literal["model", "judge"]

_URLS = ("endpoint", "judge_endpoint", "proxy")

logger = logging.getLogger("evalledger")


class Parties:
    """Making one checks the endpoints and keys, imports the target, and writes nothing.

    `workspace` is the one to record with, since it redacts the secrets in those endpoints.
    """

    #: Set where a target is asked.
    tasks: Tasks

    def __init__(
        self,
        workspace: Workspace,
        source: SuiteSource,
        *,
        asks_model: bool,
        dataset: Dataset | None = None,
    ) -> None:
        """A target is given the cases of `dataset`."""
        stated = source.judge_endpoint
        if workspace.settings.judge_endpoint is None and stated:
            workspace = workspace.with_flags({"judge_endpoint": stated})
        self.workspace, settings = workspace, workspace.settings
        self.clients: dict[Party, Client | TargetClient] = {}
        self.endpoints: dict[Party, Endpoint] = {}
        if asks_model and settings.target:
            from evalledger.recording import targets

            function = targets.load_target(settings.target, workspace.redactor)
            self.clients["model"] = targets.TargetClient(function, settings.timeout)
            assert dataset is not None
            self.tasks = Tasks(source.suite, dataset)
        elif asks_model:
            assert settings.model
            self._add("model", _endpoint(settings, MODEL_ACCESS, settings.api), settings.model)
        if judge := source.suite.documents.get("judge"):
            self._add("judge", _judge_endpoint(settings, judge.body), judge.body["model"])

    def _add(self, party: Party, endpoint: Endpoint, model: str) -> None:
        from evalledger.providers.client import Client

        if endpoint.exposes_key:
            logger.warning("The key goes to %s unencrypted. Use https.", endpoint.host)
        settings = self.workspace.settings
        if party == "model" and settings.seed is not None and "seed" in endpoint.dialect.lacks:
            logger.warning("The %s API takes no seed, so none is sent.", endpoint.api)
        self.endpoints[party] = endpoint
        self.clients[party] = Client(
            endpoint,
            model,
            concurrency=settings.concurrency,
            timeout=settings.timeout,
            ca_file=settings.ca_file,
        )
        # Some services name the model in the path, and some gateways the provider in a header.
        held = [part for part in endpoint.secrets if part not in f"{model} {settings.provider}"]
        self.workspace = replace(self.workspace, secrets=(*self.workspace.secrets, *held))

    def noted(self) -> dict[str, Any]:
        """The settings that `resume` will need, less any that could hold a secret."""
        settings = self.workspace.settings
        names = (*MODEL_ACCESS, *JUDGE_ACCESS, "proxy")
        noted = {
            name: value
            for name in names
            if (value := getattr(settings, name)) and not (name in _URLS and is_sensitive(value))
        }
        if "model" in self.clients and settings.target:
            noted.pop("endpoint", None)
            noted |= {"target": settings.target} if isinstance(settings.target, str) else {}
        return noted


def _endpoint(settings: Settings, access: tuple[str, ...], api: Api) -> Endpoint:
    url, variable, key_header, headers = (getattr(settings, name) for name in access)
    return Endpoint(url, read_key(variable), api, key_header, read_headers(headers), settings.proxy)


def _judge_endpoint(settings: Settings, judge: dict[str, Any]) -> Endpoint:
    """A suite file says where its judge is, but only the user's settings can send a key there."""
    url, host = settings.judge_endpoint, judge["host"]
    if url is None or host_of(url) != host:
        raise InputError(
            "BAD_ENDPOINT", f"the suite's judge is at {host}", "Give its URL as --judge-endpoint."
        )
    is_shared = settings.endpoint and Endpoint(settings.endpoint).url == Endpoint(url).url
    access = tuple(
        own if getattr(settings, own) or not is_shared else runs
        for own, runs in zip(JUDGE_ACCESS, MODEL_ACCESS, strict=True)
    )
    return _endpoint(settings, access, judge.get("api", "chat"))
