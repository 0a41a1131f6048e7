"""The students of `groundplan distill cpu-students`, which replace the demonstration of the `cpu` profile."""

from collections.abc import Collection
from pathlib import Path

from groundplan.config.profiles.files import Profile, UnpublishedModel, read_config
from groundplan.config.profiles.routes import check_route, remove_unavailable_models
from groundplan.config.schema import Config
from groundplan.errors import InvalidRequest
from groundplan.hosting import HostedModel
from groundplan.io.data_directory import get_data_directory

_RESUME_ADVICE = "Repeat `groundplan distill cpu-students` to complete the training."


def get_students_directory() -> Path:
    """Return the directory in which the `cpu` profile looks for students."""
    return get_data_directory() / "students"


def add_students(
    profile: Profile, user_config: Config, route_names: Collection[str]
) -> tuple[Profile, Config]:
    """Return `profile` with the students' models and routes, and `user_config` with their other settings as
    defaults. There are no students until their serve.yaml exists. One whose weights are absent, as during
    its retraining, is reported as a missing model.

    Raises:
        InvalidRequest: The students' serve.yaml is invalid, or has a route that is not in `route_names`.
    """
    if not (path := get_students_directory() / "serve.yaml").is_file():
        advice = f" {path} does not exist yet. {_RESUME_ADVICE}" if path.parent.is_dir() else ""
        return profile.model_copy(update={"demonstration": f"{profile.demonstration}{advice}"}), user_config
    students = _read_students_config(path, route_names)
    hosted = [model for model in students.hosted if not _has_missing_directory(model)]
    available_names = {*students.models, *(name for model in hosted for name in model.served_names)}
    missing_names = students.hosted_by_name.keys() - available_names
    routes = {name: remove_unavailable_models(r, available_names) for name, r in students.routes.items()}
    route_count = sum(bool(route.model_steps) for route in routes.values())
    update = {
        "hosted": hosted + [model for model in profile.hosted if model.name not in students.hosted_by_name],
        "routes": {name: route for name, route in students.routes.items() if routes[name].steps},
        "awaited": profile.awaited | dict.fromkeys(missing_names, UnpublishedModel(recipe=_RESUME_ADVICE)),
        "demonstration": f"The students in {path.parent} are asked first on {route_count} routes.",
    }
    defaults = students.model_fields_set - user_config.model_fields_set - {"hosted", "routes"}
    return (
        profile.model_copy(update=update),
        user_config.model_copy(update={name: getattr(students, name) for name in defaults}),
    )


def _read_students_config(path: Path, route_names: Collection[str]) -> Config:
    config = read_config(path, Config)
    try:
        for name, route in config.routes.items():
            check_route(name, route, route_names, config.hosted_by_name.keys() | config.models.keys())
    except InvalidRequest as error:
        raise InvalidRequest(f"{path}: {error.detail}") from None
    return config


def _has_missing_directory(model: HostedModel) -> bool:
    # `read_config` makes the path of every existing directory absolute.
    return any(part.weights.startswith("./") for part in (model, *model.adapters.values()))
