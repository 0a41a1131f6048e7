"""Graph-in-Graph's cost per step: prompt tokens compared with ReAct, and graph embedding time compared with
text embedding.
"""

import random
from pathlib import Path
from typing import Annotated, Any

import typer

from groundplan.config.options import create_option
from groundplan_benchmarks.harness.options import Seed

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run_benchmark(
    folder: Annotated[
        Path | None, typer.Argument(help="Robotouille task files. By default, generated kitchens.")
    ] = None,
    tasks: Annotated[int, create_option("tasks", "How many tasks to sample (20).", min=1)] = 20,
    graph_encoder: Annotated[
        Path | None, create_option("graph_encoder", "The weights to time. By default, untrained ones.")
    ] = None,
    tokenizer: Annotated[str, create_option("tokenizer", f"A hub id or a directory ({_MODEL}).")] = _MODEL,
    seed: Seed = 0,
) -> dict[str, Any]:
    """Report tokens per step and milliseconds per state, on the planner's episodes."""
    from groundplan.episodes.memory.demonstrations import record_demonstration
    from groundplan.errors import create_field_error
    from groundplan.worlds.robotouille.generating import generated_kitchens
    from groundplan.worlds.robotouille.simulator import load_kitchens
    from groundplan_benchmarks.graphs.timing import measure_embedding_times
    from groundplan_benchmarks.graphs.tokens import measure_prompt_tokens

    kitchens = load_kitchens(folder) if folder else generated_kitchens(tasks, seed)
    kitchens = random.Random(seed).sample(kitchens, min(tasks, len(kitchens)))
    solved_tasks = [(task, steps) for task in kitchens if (steps := record_demonstration(task))]
    if not solved_tasks:
        raise create_field_error("folder", "the planner solves none of these tasks")
    episodes = [steps for _, steps in solved_tasks]
    return {
        "episodes": len(solved_tasks),
        "steps": sum(map(len, episodes)),
        **measure_embedding_times(episodes, graph_encoder),
        "tokens": measure_prompt_tokens(solved_tasks, tokenizer, seed),
    }
