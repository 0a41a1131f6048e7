"""Low-level control. Each part is a module whose `measure_part(options)` returns its results."""

from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer

from groundplan.control.extra import require_control_extra
from groundplan.errors import create_field_error, format_unknown_name
from groundplan_benchmarks.harness.options import Seed

_PARTS = ("metaworld", "value_map", "keypoint", "bridge", "eureka")
_DEFAULT_PARTS = "metaworld,value_map,keypoint,bridge"


class ControlOptions(NamedTuple):
    """The first `seed`, the number of seeds, and task names. Empty values select a part's default."""

    seed: int
    seed_count: int | None
    tasks: list[str]


def run_benchmark(
    parts: Annotated[str, typer.Option(help=f"Any of {', '.join(_PARTS)}.")] = _DEFAULT_PARTS,
    tasks: Annotated[str, typer.Option(help="Only these Meta-World tasks, as in reach-v3,push-v3.")] = "",
    seeds: Annotated[int | None, typer.Option(min=1, help="How many seeds, from --seed on.")] = None,
    seed: Seed = 0,
) -> dict[str, Any]:
    """Solve manipulation tasks from true simulator state, and replay each trajectory independently."""
    require_control_extra()
    part_names = parts.replace(",", " ").split()
    for part in set(part_names).difference(_PARTS):
        raise create_field_error("parts", format_unknown_name("part", part, _PARTS))
    options = ControlOptions(seed, seeds, tasks.replace(",", " ").split())
    return {part: import_module(f"{__name__}.{part}").measure_part(options) for part in part_names}
