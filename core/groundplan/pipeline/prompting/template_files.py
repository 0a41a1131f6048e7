"""Prompt templates: text files with `$field` placeholders. A user's directory overrides built-in templates by
file name.

A template in a subdirectory applies to the world of that name, and takes precedence over the generic one.
A world's own `templates` directory supplies the built-in ones of that subdirectory.
"""

from collections.abc import Mapping
from pathlib import Path
from string import Template

from groundplan.errors import create_field_error, format_unknown_name
from groundplan.io.files import read_text
from groundplan.worlds.registry import WORLDS

_BUILTIN_DIRECTORY = Path(__file__).with_name("templates")
_STYLES_WITHOUT_TEMPLATE = ("auto", "official")
_SCENE_FIELDS = ("robot", "objects", "state", "verbs", "predicates", "rules", "title", "separator")
# The task in the wording of the benchmark's prompt. Empty in a world without such a prompt.
_OFFICIAL_FIELDS = dict.fromkeys(("official_objects", "official_state", "official_goals"), "")
_PROBLEM_FIELDS = (*_SCENE_FIELDS, *_OFFICIAL_FIELDS, "goals", "must_do", "limits")
_POLICY_FIELDS = ("goal", "observation", "scene", "valid_actions", "memory")
# Keyed by the template name up to the first dot. A world's metadata may override an entry.
_FIELDS_BY_TEMPLATE_TYPE = {
    "goals": (*_SCENE_FIELDS, *_OFFICIAL_FIELDS, "instruction"),
    "subgoals": _PROBLEM_FIELDS,
    "actions": _PROBLEM_FIELDS,
    "transitions": ("actions", "schemas", "predicates", "separator"),
    "graph_in_graph": ("goal", "observation", "scene", "valid_actions", "memory", "history", "warning"),
    "graph_in_graph_loop": ("returns", "actions"),
    "describe": (),
    "restate": (),
    "order": (),
    "examples": ("examples",),
    "feedback": ("feedback",),
    "evaluator": ("task", "answer"),
    "judge": ("task", "answer"),
    "memory": ("actions",),
    "react": (*_POLICY_FIELDS, "history"),
    "zero_shot": (*_POLICY_FIELDS, "history", "number"),
    "saycan": (*_POLICY_FIELDS, "history", "number"),
    "inner_monologue": (*_POLICY_FIELDS, "history"),
    "code_as_policies": (*_POLICY_FIELDS, "feedback"),
    "code_feedback": ("program", "outcome"),
    "code_function": ("name", "call"),
    "trajectories": ("task", "variables", "max_steps", "step_duration_s", "format"),
    "program_format": ("functions",),
    "motion_descriptor": (),
    "reward_coder": ("format",),
}


class Templates:
    """The built-in templates, overridden by those in `directory`. All are validated on construction."""

    def __init__(self, directory: Path | None = None) -> None:
        if directory and not directory.is_dir():
            raise create_field_error("templates", f"{directory} is not a directory")
        self.texts = _read_templates(_BUILTIN_DIRECTORY)
        for world, entry in WORLDS.items():
            for path in sorted(entry.template_directory.glob("*.txt")):
                self.texts[f"{world}/{path.stem}"] = _read_template(path, world)
        if directory:
            self.texts |= _read_templates(directory)

    def resolve_name(self, world: str, name: str) -> str:
        """Return `world/name` if that template exists, and otherwise `name`."""
        return world_template if (world_template := f"{world}/{name}") in self.texts else name

    def check_style(self, world: str, module: str, style: str) -> None:
        """Raise InvalidRequest unless the prompt `style` exists for `module` in `world`."""
        prefixes = (f"{module}.", f"{world}/{module}.")
        styles = [
            *_STYLES_WITHOUT_TEMPLATE,
            *(name.partition(".")[2] for name in self.texts if name.startswith(prefixes)),
        ]
        if style not in styles:
            raise create_field_error("prompt", format_unknown_name(f"{module} prompt", style, styles))

    def has_field(self, name: str, field: str) -> bool:
        """Return whether the template `name` exists and uses `field`."""
        return field in Template(self.texts.get(name, "")).get_identifiers()

    def render_template(self, name: str, fields: Mapping[str, str] = {}) -> str:
        """Return the template `name` with `fields` substituted.

        Substitution is single-pass, so a `$` in a value is not expanded.
        """
        return Template(self.texts[name]).substitute({**_OFFICIAL_FIELDS, **fields})


def _read_templates(root: Path) -> dict[str, str]:
    return {
        path.relative_to(root).with_suffix("").as_posix(): _read_template(
            path, str(path.parent.relative_to(root))
        )
        for path in sorted([*root.glob("*.txt"), *root.glob("*/*.txt")])
    }


def _read_template(path: Path, world: str) -> str:
    template = Template(read_text(path).rstrip("\n"))
    template_type = path.stem.partition(".")[0]
    if template_type not in _FIELDS_BY_TEMPLATE_TYPE:
        raise create_field_error(
            str(path),
            format_unknown_name("template type", template_type, _FIELDS_BY_TEMPLATE_TYPE),
        )
    if path.stem.partition(".")[2] in _STYLES_WITHOUT_TEMPLATE:
        raise create_field_error(
            str(path), "the styles `auto` and `official` have no template; rename the file"
        )
    if not template.is_valid():
        raise create_field_error(str(path), "a `$` starts a field; write `$$` for a literal dollar sign")
    world_fields = WORLDS[world].metadata.template_fields if world in WORLDS else {}
    fields = world_fields.get(template_type, _FIELDS_BY_TEMPLATE_TYPE[template_type])
    for name in template.get_identifiers():
        if name not in fields:
            raise create_field_error(str(path), format_unknown_name("field", name, fields))
    return template.template
