"""All of promptfoo's configuration that shapes a column's answers or their grades."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalledger.importing.base import as_object, objects_in
from evalledger.importing.privacy import Screen, number
from evalledger.integrations.promptfoo.shapes import Config, Provider, Test

_LIMITS = ("timeoutMs", "maxEvalTimeMs")
_OF_PROVIDER = (
    "tools",
    "functions",
    "tool_choice",
    "response_format",
    "instructions",
    "stop",
    "thinking",
)
_OF_GRADING = ("rubricPrompt", "transform", "postprocess", "prefix", "suffix", "factuality")


def provider_configs(providers: Any, wanted: Provider | None = None) -> list[dict[str, Any]]:
    """The `config` of each provider, listed as an object or as a map from its ID."""
    found = []
    for each in providers if isinstance(providers, list) else [providers]:
        members = as_object(each)
        listed = {members["id"]: members} if isinstance(members.get("id"), str) else members
        for name, options in listed.items():
            if isinstance(options, dict) and isinstance(options.get("config"), dict):
                known_as = options.get("label") or options.get("id") or name
                if wanted is None or known_as == (wanted.label or wanted.id):
                    found.append(options["config"])
    return found


def flattened(assertions: Any) -> Iterator[dict[str, Any]]:
    """Each assertion, and those inside each set."""
    for each in objects_in(assertions):
        yield each
        yield from flattened(each.get("assert"))


def _graders(provider: Any, screen: Screen) -> Iterator[str]:
    """A grader is an ID, an object with one, or a map from IDs or kinds of grading to those."""
    if isinstance(provider, str):
        yield screen.model(provider)
    elif isinstance(provider, dict):
        name = provider.get("id") or provider.get("modelName")
        if isinstance(name, str):
            config = provider.get("config")
            settings = screen.settings(config) if isinstance(config, dict) else {}
            yield " ".join([screen.model(name), *(f"{k}={v}" for k, v in settings.items())])
            return
        for key, member in provider.items():
            if key in ("text", "embedding", "classification", "moderation"):
                yield from _graders(member, screen)
            elif isinstance(member, dict) and "config" in member:
                yield from _graders({"id": key, "config": member["config"]}, screen)


def settings_of(
    config: Config, provider: Provider, tests: Iterable[Test], screen: Screen
) -> dict[str, Any]:
    own = provider_configs(config.providers, provider)
    graders: set[str] = set()
    setup = {screen.digest([key, each[key]]) for each in own for key in _OF_PROVIDER if key in each}

    def note(*places: dict[str, Any]) -> None:
        for at in places:
            setup.update(screen.digest([key, at[key]]) for key in _OF_GRADING if key in at)
            graders.update(_graders(at.get("provider"), screen))

    for test in tests:
        note(test.options or {}, *flattened(test.assertions))
        marks = [each.get("threshold") for each in flattened(test.assertions) if "assert" in each]
        if rules := [r for r in (test.threshold, test.assert_scoring_function, *marks) if r]:
            setup.add(screen.digest([test.vars, rules]))
    match config.default_test:
        case {"options": dict() as options}:
            note(options)
    optional = {
        "label": provider.label != provider.id and provider.label and screen.model(provider.label),
        "graders": sorted(graders),
        "limits": {key: config.option(key) for key in _LIMITS if number(config.option(key))},
        "setup": setup and screen.digest(sorted(setup)),
    }
    return screen.settings(*own) | {name: value for name, value in optional.items() if value}
