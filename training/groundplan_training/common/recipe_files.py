"""Locates and loads recipes, applies command-line overrides, and dispatches on the recipe's kind."""

import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml

from groundplan.config.schema import BUILTIN_PROPOSERS
from groundplan.config.section import Section
from groundplan.errors import InvalidRequest, create_field_error, format_unknown_name
from groundplan.io.files import read_text
from groundplan.io.yaml_files import read_yaml, validate_file_content
from groundplan_training.common import recipe as shared
from groundplan_training.common.recipe import BaseRecipe

# Directories of the bundled recipes, in a wheel and in a source checkout.
_BUNDLED_RECIPE_DIRECTORIES = [directory / "recipes" for directory in Path(__file__).parents[1:3]]
# For each kind: the package that has its `recipe` and `pipeline` modules, and the name of its recipe class.
_KINDS = {
    "text": ("groundplan_training.text", "Recipe"),
    "eureka": ("groundplan_training.eureka", "EurekaRecipe"),
    "graph": ("groundplan_training.graphs", "GraphRecipe"),
    "policy": ("groundplan_training.policy", "PolicyRecipe"),
    "tagger": ("groundplan_training.language", "TaggerRecipe"),
    "vision": ("groundplan_training.vision", "VisionRecipe"),
}
_RECIPE_SETS = {
    # A proposer precedes its evaluator.
    "cpu-students": [
        *(f"cpu-{world}-{module}" for world in ("behavior", "virtualhome") for module in BUILTIN_PROPOSERS),
        "cpu-virtualhome-evaluator",
    ]
}


def load_recipes(paths: Sequence[Path], overrides: Sequence[str] = ()) -> list[BaseRecipe]:
    """Return `load_recipe(path, overrides)` for each of `paths`. The name of a set means its recipes."""
    members = (member for path in paths for member in _RECIPE_SETS.get(str(path), [str(path)]))
    return [load_recipe(Path(member), overrides) for member in members]


def load_recipe(path: Path, overrides: Sequence[str] = ()) -> BaseRecipe:
    """Return the recipe at `path`, or the bundled recipe of that name, with the `FIELD=VALUE` `overrides`
    applied.

    Relative paths in the file are resolved against its directory, and those in `overrides` against the
    working directory.

    Raises:
        InvalidRequest: The recipe is not found or is invalid, or an override cannot be applied.
    """
    content = read_yaml(path := _resolve_recipe_path(path))
    if isinstance(content, dict):
        _resolve_relative_paths(content, path.parent)
        for override in overrides:
            _apply_override(content, override, path.stem)
        _resolve_relative_paths(content, Path.cwd())
    return _validate_content(path, content)


def load_saved_recipe(run_directory: Path) -> BaseRecipe:
    """Return the recipe saved in `run_directory`, with `templates` pointing to the copy saved there.

    Raises:
        InvalidRequest: The file recipe.json is missing or invalid.
    """
    content = read_run_file(path := run_directory / "recipe.json")
    saved_templates = (
        {"templates": run_directory.absolute() / "templates"} if content.get("templates") else {}
    )
    return _validate_content(path, content | saved_templates)


def read_run_file(path: Path) -> dict[str, Any]:
    """Return the JSON object in the run directory's file `path`. Raise InvalidRequest if there is none."""
    try:
        return dict(json.loads(read_text(path)))
    except (TypeError, ValueError):
        raise InvalidRequest(f"{path} is not a JSON object") from None


def import_recipe_module(recipe: BaseRecipe, module: str) -> ModuleType:
    """Return `module` from the package of `recipe.kind`.

    The import is lazy because each kind has heavy dependencies.
    """
    return import_module(f"{_KINDS[recipe.kind][0]}.{module}")


def run_pipeline(recipe: BaseRecipe, output_directory: Path, *, retrain: bool = False) -> dict[str, Any]:
    """Run the pipeline of `recipe.kind` in `output_directory`, and return the content of report.json.

    `retrain` allows discarding weights that were trained from other examples or settings.
    """
    return dict(
        import_recipe_module(recipe, "pipeline").distill_student(recipe, output_directory, retrain=retrain)
    )


def _validate_content(path: Path, content: Any) -> BaseRecipe:
    kind = str(content.get("kind", "text")) if isinstance(content, dict) else "text"
    if kind not in _KINDS:
        raise create_field_error(f"{path}: kind", format_unknown_name("kind", kind, _KINDS))
    package, name = _KINDS[kind]
    schema: type[BaseRecipe] = getattr(kind_module := import_module(f"{package}.recipe"), name)
    members = (part for module in (kind_module, shared) for part in vars(module).values())
    section_types = (part for part in members if isinstance(part, type) and issubclass(part, Section))
    return validate_file_content(path, content, schema, section_types)


def _resolve_recipe_path(path: Path) -> Path:
    """Return `path`, or the bundled recipe that it names by stem or by its path in a checkout."""
    if path.is_file() or path.parent not in (Path(), Path("training/recipes")):
        return path
    bundled = {
        file.stem: file for directory in _BUNDLED_RECIPE_DIRECTORIES for file in directory.glob("*.yaml")
    }
    if not (bundled_path := bundled.get(name := path.name.removesuffix(".yaml"))):
        advice = format_unknown_name("recipe", name, [*bundled, *_RECIPE_SETS])
        raise InvalidRequest(f"file {path} does not exist; {advice}")
    return bundled_path


def _resolve_relative_paths(content: dict[str, Any], directory: Path) -> None:
    sources = content.get("sources") if isinstance(content.get("sources"), list) else None
    path_fields: list[tuple[Any, str]] = [
        (content, "base"),
        (content, "templates"),
        (content, "tasks"),
        (content.get("test"), "tasks"),
    ]
    path_fields += [(source, name) for source in sources or () for name in ("tasks", "lerobot")]
    for section, name in path_fields:
        value = section.get(name) if isinstance(section, dict) else None
        if isinstance(value, str) and value not in (
            "benchmark",
            "generated",
            "held_out",
            "benchmark_held_out",
        ):
            resolved = directory / Path(value).expanduser()
            section[name] = str(resolved.absolute()) if name != "base" or resolved.is_dir() else value


def _apply_override(content: dict[str, Any], override: str, recipe_name: str) -> None:
    """Apply an `override` such as `stages.0.epochs=2` to `content`. A `*` matches every entry of a list."""
    name, is_pair, value = override.partition("=")
    *parents, last = name.split(".")
    sections: list[Any] = [content]
    try:
        if not is_pair:
            raise ValueError("expected FIELD=VALUE")
        for part in parents:
            sections = [inner for section in sections for inner in _select_children(section, part)]
        for section in sections:
            section[int(last) if isinstance(section, list) else last] = yaml.safe_load(value)
    except (ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise create_field_error(f"--set {name}", f"cannot be set in {recipe_name}: {error}") from None


def _select_children(section: Any, part: str) -> list[Any]:
    if isinstance(section, list):
        return section if part == "*" else [section[int(part)]]
    return [section.setdefault(part, {})]
