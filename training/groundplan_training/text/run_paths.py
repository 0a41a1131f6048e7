"""The run directory of a text recipe."""

from pathlib import Path

from groundplan.errors import InvalidRequest
from groundplan_training.common.recipe_files import load_saved_recipe
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.text.recipe import Recipe

TextRunPaths = RunPaths[Recipe]


def open_text_run(root: Path) -> TextRunPaths:
    """Return the paths of the existing run in `root`.

    Raises:
        InvalidRequest: Its recipe is not a text recipe.
    """
    if not isinstance(recipe := load_saved_recipe(root), Recipe):
        raise InvalidRequest(f"{root} contains a {recipe.kind} model; expected a text model")
    return RunPaths(root.absolute(), recipe)
