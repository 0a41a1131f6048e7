"""A tomato-cutting scenario with configurable object names, and trajectory memory helpers."""

import asyncio
from contextlib import aclosing

import msgspec

from groundplan.config.schema import Config
from groundplan.config.settings import Settings
from groundplan.episodes.memory import open_trajectory_memory
from groundplan.episodes.policy import PolicyInput
from groundplan.logic.atoms import parse_fact
from groundplan.logic.observation import Observation
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.trace import Trace
from groundplan.runtime.worker_pool import WorkerPool

GOAL = "Serve a cut tomato"


class StaticBelief(msgspec.Struct, frozen=True):
    known_facts: tuple = ()
    goal: str = GOAL

    def predict_effects(self, action):
        return None

    @property
    def facts(self):
        return self.known_facts

    @property
    def goal_text(self):
        return self.goal


def parse_fact_texts(*texts):
    return tuple(map(parse_fact, texts))


def build_salad_trajectory(
    tomato="tomato1", start="table1", tomato_station="table2", other="table3", board="board1"
):
    """Return the steps that fetch the tomato, and the valid actions at the first step."""
    rest = (f"ON(bread1, {other})", f"CUTTABLE({tomato})", f"EMPTY({board})", f"EMPTY({start})")
    lying, held = f"ON({tomato}, {tomato_station})", f"HAS(robot1, {tomato})"
    steps = [
        (parse_fact_texts(f"AT(robot1, {start})", lying, *rest), f"Move from {start} to {tomato_station}"),
        (
            parse_fact_texts(f"AT(robot1, {tomato_station})", lying, *rest),
            f"Pick up {tomato} from {tomato_station}",
        ),
        (
            parse_fact_texts(f"AT(robot1, {tomato_station})", held, *rest),
            f"Move from {tomato_station} to {board}",
        ),
    ]
    return steps, [
        f"Move from {start} to {station}" for station in sorted((tomato_station, other, board))
    ] + ["Wait"]


def create_test_context(seconds=60):
    return Context(Deadline.from_timeout(seconds), WorkerPool(), Trace())


def build_policy_input(known_facts, valid_actions, tenant="ann", world="kitchen"):
    return PolicyInput(world, tenant, 0, Observation("", valid_actions), StaticBelief(known_facts))


def run_with_memory(directory, use, *, encoder=None, url=None, **memory):
    """Return `await use(memory)` for a newly opened trajectory memory in `directory`."""
    policy = {"kind": "graph_in_graph", "model": "m", "memory": True}
    hosted = [{"name": memory["encoder_name"], "weights": "w", "engine": "graph"}] if url else []
    memory["encoder"] = memory.pop("encoder_name", None)
    episodes = {"policies": {"it": policy}, "memory": {"folder": directory, **memory}}
    models = {"m": {"url": "http://127.0.0.1:1/v1", "model": "m"}}  # The memory never calls it.
    config = Config.model_validate({"version": 1, "hosted": hosted, "models": models, "episodes": episodes})

    async def run_scenario():
        async with aclosing(
            open_trajectory_memory(config, Settings(hosted_url=url), encoder)
        ) as trajectory_memory:
            return await use(trajectory_memory)

    return asyncio.run(run_scenario())


def store_salad_trajectory(trajectory_memory, tenant="ann", **names):
    return trajectory_memory.store_trajectory(
        tenant, "kitchen", GOAL, build_salad_trajectory(**names)[0], create_test_context()
    )


def recall_salad_trajectory(trajectory_memory, tenant="ann", world="kitchen", **names):
    steps, valid_actions = build_salad_trajectory(**names)
    return trajectory_memory.retrieve_actions(
        build_policy_input(steps[0][0], valid_actions, tenant, world), create_test_context()
    )
