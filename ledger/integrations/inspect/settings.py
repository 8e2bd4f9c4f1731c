"""All of an Inspect log's configuration that shapes its answers or their grades."""

from collections.abc import Iterable
from typing import Any

from evalledger.importing.base import as_object
from evalledger.importing.privacy import Screen, number
from evalledger.integrations.inspect.shapes import Header

_LIMITS = [
    "message_limit",
    "max_messages",
    "token_limit",
    "turn_limit",
    "time_limit",
    "working_limit",
    "cost_limit",
]


def settings_of(header: Header, graders: Iterable[str], screen: Screen) -> dict[str, Any]:
    """`graders` are the models that the scorers called, which a scorer's own code may choose."""
    spec, plan, config = header.eval, header.plan, dict(header.eval.config)
    places = (spec.model_base_url, spec.model_args.get("model_path"))
    setup = {
        "task": spec.task_args,
        "steps": [[step.solver, step.params] for step in plan.steps],
        "system": (spec.model_generate_config | plan.config).get("system_message"),
        "scorers": [[each.get("name"), each.get("options")] for each in spec.scorers or []],
        "model": [screen.model(place) for place in places if isinstance(place, str)],
    }
    setup |= {key: config[key] for key in ("token_limit_type", "approval") if config.get(key)}
    roles = as_object(spec.model_roles)
    optional = {
        "limits": {key: config[key] for key in _LIMITS if number(config.get(key)) is not None},
        "roles": {screen.name(name): _role(model, screen) for name, model in roles.items()},
        "graders": sorted(set(map(screen.model, graders))),
    }
    return {
        **screen.settings(spec.model_args, spec.model_generate_config, plan.config),
        **{name: value for name, value in optional.items() if value},
        "task_version": screen.name(str(spec.task_version)),
        "epochs": spec.config.epochs or 1,
        "setup": screen.digest(setup),
    }


def _role(model: Any, screen: Screen) -> Any:
    if isinstance(model, list):
        return [_role(each, screen) for each in model]
    given = model if isinstance(model, dict) else {"model": model}
    configs = [given[key] for key in ("args", "config") if isinstance(given.get(key), dict)]
    names = {key: screen.model(str(given[key])) for key in ("model", "base_url") if given.get(key)}
    systems = [each["system_message"] for each in configs if each.get("system_message")]
    return (
        names | screen.settings(*configs) | ({"setup": screen.digest(systems)} if systems else {})
    )
