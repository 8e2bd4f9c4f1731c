"""Whom a run calls: its model, its judge, both or neither."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from evalledger.domain.errors import InputError
from evalledger.inputs.source import SuiteSource
from evalledger.providers.endpoints import Endpoint, host_of, is_sensitive, read_key, secrets_in
from evalledger.workspace.config import Settings
from evalledger.workspace.opened import Workspace

if TYPE_CHECKING:
    from evalledger.providers.client import ChatClient

Party = Literal["model", "judge"]

_NOTED = ("endpoint", "api_key_env", "judge_endpoint", "judge_api_key_env")

logger = logging.getLogger("evalledger")


class Parties:
    """Making one checks the endpoints and keys, and writes nothing.

    `workspace` is the one to record with, since it redacts the secrets in those endpoints.
    """

    def __init__(self, workspace: Workspace, source: SuiteSource, *, asks_model: bool) -> None:
        if workspace.settings.judge_endpoint is None and source.judge_endpoint:
            workspace = workspace.with_flags({"judge_endpoint": source.judge_endpoint})
        self.workspace, settings = workspace, workspace.settings
        self.clients: dict[Party, ChatClient] = {}
        if asks_model:
            assert settings.endpoint and settings.model
            endpoint = Endpoint(settings.endpoint, read_key(settings.api_key_env))
            self._add("model", endpoint, settings.model)
        if judge := source.suite.documents.get("judge"):
            self._add("judge", _judge_endpoint(settings, judge.body["host"]), judge.body["model"])

    def _add(self, party: Party, endpoint: Endpoint, model: str) -> None:
        from evalledger.providers.client import ChatClient

        if endpoint.exposes_key:
            logger.warning("The key goes to %s unencrypted. Use https.", endpoint.host)
        settings = self.workspace.settings
        self.clients[party] = ChatClient(
            endpoint,
            model,
            concurrency=settings.concurrency,
            timeout=settings.timeout,
            ca_file=settings.ca_file,
        )
        # Some services name the model in the path.
        held = [part for part in secrets_in(endpoint.base) if part not in model]
        self.workspace = replace(self.workspace, secrets=(*self.workspace.secrets, *held))

    def noted(self) -> dict[str, str]:
        """The settings that `resume` will need, less any that could hold a secret."""
        values = {name: getattr(self.workspace.settings, name) for name in _NOTED}
        return {
            name: value
            for name, value in values.items()
            if value and not (name.endswith("endpoint") and is_sensitive(value))
        }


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
