"""Requests at or near the limits that call a model, and a long reply of that model."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from random import Random

from groundplan import api
from groundplan.vision.frames import MAX_FRAMES
from groundplan.worlds.pddl.demo import DOMAIN
from groundplan.worlds.virtualhome.graph import MAX_OBJECTS
from groundplan_benchmarks.blocking.requests import MOST_GOALS, Request
from groundplan_benchmarks.harness.prompts import build_chat_request, load_public_prompts
from groundplan_benchmarks.harness.workloads import (
    build_house,
    build_kitchen,
    build_photo,
    build_trace,
    build_warehouse,
)

LONG_REPLY = "Let me see again. " * 15_000 + json.dumps(
    {"plan": ["WALK(table)", "WALK(desk)"] * (api.MAX_STEPS // 2)}
)
"""About 70,000 tokens of prose, and a plan of the maximum length."""


def iter_model_requests(rng: Random) -> Iterator[Request]:
    """Yield requests whose prompts are the largest of their kind."""
    house = {"world": "virtualhome", "scene": build_house(MAX_OBJECTS, rng, neighbor_count=3)}
    yield Request("actions", "/v1/actions", house | {"goals": MOST_GOALS[:1]})
    yield Request("goals", "/v1/goals", house | {"instruction": "Wash all the spoons"})
    small_house = {"world": "virtualhome", "scene": build_house(600, rng), "deadline_s": 10}
    yield Request("many_goals", "/v1/actions", small_house | {"goals": MOST_GOALS})
    yield Request("subgoals", "/v1/subgoals", small_house | {"goals": MOST_GOALS[:1]})
    kitchen = {"world": "behavior", "scene": build_kitchen(5000, rng), "deadline_s": 10}
    yield Request("kitchen", "/v1/actions", kitchen | {"goals": ["inside(box_0, cabinet_1)"]})
    warehouse = {"world": "pddl", "domain": DOMAIN, "scene": build_warehouse(10_000, rng), "deadline_s": 20}
    yield Request("pddl_goals", "/v1/goals", warehouse | {"instruction": "Bring box0 to bay1"})
    yield Request("pddl_actions", "/v1/actions", warehouse | {"goals": ["(at rover bay1)"]})
    traces = [build_trace(100, rng) for _ in range(100)]
    yield Request("traces", "/v1/transitions", {"world": "pddl", "traces": traces})
    objects = "".join(f"box, id: {n}, properties: ['GRABBABLE']\n" for n in range(5000, 5400))
    prompt = load_public_prompts("as")[0].replace("in the scene:\n", f"in the scene:\n{objects}")
    yield Request("prompt", "/v1/chat/completions", build_chat_request(prompt))
    if find_spec("PIL"):
        frames = [build_photo(4000, 3000, rng)] * MAX_FRAMES
        yield Request("ask", "/v1/ask", {"frames": frames, "question": "Is the door open?"})
