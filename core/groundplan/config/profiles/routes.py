"""Validates the user's routes, and restricts a profile's routes to the available models."""

from collections.abc import Collection, Iterator

from groundplan.config.profiles.files import Profile
from groundplan.config.schema import ModelStep, Route, get_builtin_proposer
from groundplan.errors import create_field_error, format_unknown_name

_MODULES_BY_OPTION = {
    "two_step": ("goals",),
    "known_prompts": ("goals",),
    "per_action": ("transitions",),
    "repair": ("actions",),
    "cleanup": ("actions", "subgoals"),
    "state_tool": ("actions", "subgoals"),
    "examples": ("goals", "subgoals", "actions"),
}


def check_route(name: str, route: Route, defaults: Collection[str], known_models: Collection[str]) -> None:
    """Raise InvalidRequest unless `name` is in `defaults`, and `route` uses only `known_models` and options
    valid for its module.
    """
    field, module = f"routes.{name}", name.partition("/")[2]
    if name not in defaults:
        raise create_field_error("routes", format_unknown_name("route", name, defaults))
    for step in route.steps:
        if isinstance(step, str) and step != get_builtin_proposer(name):
            raise create_field_error(
                field, f"{step!r} cannot answer {module}; {get_builtin_proposer(name)!r} can"
            )
    for step in route.model_steps:
        for model in step.model_names:
            if model not in known_models:
                raise create_field_error(field, format_unknown_name("model", model, known_models))
        for option, modules in _MODULES_BY_OPTION.items():
            if getattr(step, option) and module not in modules:
                raise create_field_error(field, f"{option} is for {' and '.join(modules)} only")
        for option in ("repair", "cleanup"):
            if getattr(step, option) and not route.rules:
                raise create_field_error(field, f"`{option}: true` requires `rules: true`")


def remove_unavailable_models(route: Route, known_models: Collection[str]) -> Route:
    """Return `route` without the models that are not in `known_models`, and without steps that have no model
    left.
    """

    def restrict_step(step: ModelStep) -> ModelStep:
        refine = step.refine
        if refine:
            evaluator = refine.evaluator if refine.evaluator in known_models else None
            second = refine.second_opinion if evaluator and refine.second_opinion in known_models else None
            refine = refine.model_copy(update={"evaluator": evaluator, "second_opinion": second})
        return step.model_copy(
            update={"model": [name for name in step.model if name in known_models], "refine": refine}
        )

    steps = (step if isinstance(step, str) else restrict_step(step) for step in route.steps)
    return route.model_copy(update={"steps": [step for step in steps if isinstance(step, str) or step.model]})


def iter_route_notices(
    profile: Profile,
    profile_routes: dict[str, Route],
    routes: dict[str, Route],
    known_models: Collection[str],
) -> Iterator[str]:
    """Yield a notice for each model of `profile_routes` that is not in `known_models`, naming its substitute
    in `routes` and its recipe in `profile`.
    """
    for name, route in profile_routes.items():
        first = routes[name].steps[0]
        substitute = f"the {first}" if isinstance(first, str) else f"{first.model[0]!r}, without it,"
        for model in dict.fromkeys(model for step in route.model_steps for model in step.model_names):
            if model not in known_models:
                yield f"{name}: {model!r} is missing, so {substitute} serves. {profile.awaited[model].recipe}"
