"""The components with which the typed endpoints serve one world."""

from typing import Any, NamedTuple

from groundplan.errors import Unavailable
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter, InstructionParser, PromptAdapter
from groundplan.pipeline.prompting.prompter import Prompter
from groundplan.pipeline.proposers import Proposer, RepairCapableProposer
from groundplan.pipeline.proposers.interpreter import InterpreterProposer
from groundplan.pipeline.proposers.planner import PlannerProposer
from groundplan.pipeline.proposers.retrieval import OperatorLookupProposer
from groundplan.pipeline.task_builder import SceneTaskBuilder, TaskBuilder
from groundplan.worlds.protocol import SceneParser, World


class WorldPipeline(NamedTuple):
    """Capability: replaces the components that `derive_pipeline` derives, for requests without a `scene`."""

    adapter: PromptAdapter
    task_builder: TaskBuilder
    planner: RepairCapableProposer
    transition_proposer: Proposer
    interpreter: Proposer | None = None
    """None if only a model can interpret instructions."""
    prompter_class: type[Prompter] = Prompter
    unsupported_options: tuple[str, ...] = ()
    """The `ModelStep` options that the world rejects."""
    has_per_goal_voting: bool = True


def get_pipeline(world: World[Any, Any]) -> WorldPipeline:
    """Return the `WorldPipeline` capability of `world` if it has one, and otherwise the derived pipeline."""
    return world.get_capability(WorldPipeline) or derive_pipeline(world)


def derive_pipeline(world: World[Any, Any]) -> WorldPipeline:
    """Return the pipeline that the capabilities of `world` imply.

    Raises Unavailable if it lacks `SceneParser` or `PromptAdapter`.
    """
    scene_parser, adapter = world.get_capability(SceneParser), world.get_capability(PromptAdapter)
    if not (scene_parser and adapter):
        raise Unavailable(
            f"the {world.name} world needs the capabilities SceneParser and PromptAdapter, "
            "or METADATA with has_typed_endpoints=False"
        )
    instruction_parser, has_benchmark = (
        world.get_capability(InstructionParser),
        isinstance(adapter, BenchmarkAdapter),
    )
    return WorldPipeline(
        adapter,
        SceneTaskBuilder(world.name, scene_parser, has_operators=has_benchmark or bool(adapter.operators)),
        PlannerProposer(),
        OperatorLookupProposer(adapter.operators),
        InterpreterProposer(instruction_parser) if instruction_parser else None,
        unsupported_options=() if has_benchmark else ("examples",),
    )
