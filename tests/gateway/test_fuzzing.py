"""No input may cause a 5xx other than a timeout. The slow tier runs ten times as many examples."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from groundplan.api import VerifyRequest
from groundplan.config.settings import Settings
from groundplan.errors import GroundplanError
from groundplan.language.example_index import ExampleIndex
from groundplan.pipeline.prompting.answers import parse_model_answer
from groundplan.playground.presenter import AnswerRequest, PromptPlanRequest
from groundplan.runtime.resources import Resources
from groundplan.service import Service
from groundplan.worlds.behavior import demo as kitchen
from groundplan.worlds.pddl import demo as warehouse
from groundplan.worlds.virtualhome import demo as house
from groundplan_benchmarks.harness.prompts import build_chat_request
from support import prompts

TIERS = pytest.mark.parametrize("effort", [1, pytest.param(10, marks=pytest.mark.slow)])
PROBLEM = """(define (problem p) (:domain igibson)
  (:objects jar.n.01_1 jar.n.01_2 - jar.n.01 table.n.02_1 - table.n.02 floor.n.01_1 - floor.n.01)
  (:init (ontop jar.n.01_1 table.n.02_1) (inroom table.n.02_1 kitchen) (not (open jar.n.01_1)))
  (:goal (and (forn (1) (?j - jar.n.01) (open ?j)) (exists (?t - table.n.02) (ontop jar.n.01_2 ?t)))))"""
LIMITS = {"must_do": ["TOUCH(cat)|GRAB"], "avoid": ["bathroom", "OPEN(dresser)"], "skills": None}
VIRTUALHOME_CHANGE = {
    "added": ["OPEN(freezer)", "INSIDE(mug.900, kitchen)"],
    "removed": ["ON(cat, couch)"],
    "appeared": [{"id": 900, "class_name": "mug", "properties": ["GRABBABLE"], "states": ["DIRTY"]}],
    "vanished": ["towel"],
}
BEHAVIOR_CHANGE = {
    "added": ["sliced(apple_1)", "nextto(jar_3, jar_2)", "holds_rh(knife_1)", "inroom(jar_3, hall)"],
    "removed": ["ontop(knife_1, countertop_1)"],
    "appeared": [{"name": "jar_3", "category": "jar.n.01", "properties": ["openable"]}],
    "vanished": ["rag_1"],
}
PLAYGROUND = {
    "/playground/scene": (VerifyRequest, house.demo_requests()["verify"]),
    "/playground/prompt": (PromptPlanRequest, {"prompt": prompts.ACTION_PROMPT, "plan": ["STANDUP()"]}),
    "/playground/answer": (AnswerRequest, {"prompt": prompts.ACTION_PROMPT, "output": '{"STANDUP": []}'}),
}
SPECIAL_TOKENS = st.sampled_from(
    [
        *"()[]{}<>,.:;|?-_\"'\\ \n\t\0é٣²\u2028",
        "not ",
        " or ",
        "-1",
        "9" * 30,
        "9" * 5000,
        "character",
        "(and ",
    ]
)
EDGE_VALUES = st.sampled_from([None, True, 0, -1, 2**63, 2**70, 1.5, "", [], {}, [[]], [None], {"": 0}])


@st.composite
def mutate_text(draw, text):
    """Delete or repeat tokens, or replace them with other tokens of `text` or with special tokens."""
    words = re.findall(r"\w+|\W", text) or [""]
    for _ in range(draw(st.integers(1, 3))):
        index, length = draw(st.integers(0, len(words))), draw(st.sampled_from([0, 1, 1, 3, 12]))
        piece = draw(
            st.just("")
            | SPECIAL_TOKENS
            | st.sampled_from(words or [""])
            | st.just("".join(words[index:][:9]))
        )
        words[index : index + length] = [piece * draw(st.sampled_from([1, 1, 1, 2, 300]))][:1]
    return "".join(words)


@st.composite
def mutate_json(draw, value):
    """Return `value` with one nested element mutated."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 9)):
        keys = [name for name in value if name != "world"] if isinstance(value, dict) else range(len(value))
        key, copy = draw(st.sampled_from(keys)), value.copy()
        copy[key] = draw(mutate_json(value[key]))
        return copy
    return draw(mutate_text(value) if isinstance(value, str) and draw(st.integers(0, 5)) else EDGE_VALUES)


@st.composite
def mutate_call(draw, call):
    body = draw(mutate_json(call[1]))
    return call[0], body | {"deadline_s": 2} if isinstance(body, dict) else body


def get_pddl_requests():
    """The pddl requests that need no model."""
    return {name: body for name, body in warehouse.demo_requests().items() if "instruction" not in body}


def run_fuzzer(examples, strategy, check):
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    settings(derandomize=True, max_examples=examples, **options)(given(strategy)(lambda case: check(case)))()


def assert_no_server_error(client, path, body):
    reply = client.post(path, content=json.dumps(body))
    assert reply.status_code < 500 or reply.json().get("code") == "timed_out", reply.text


@pytest.fixture(scope="module")
def seed_requests(gateway):
    bodies = [*house.demo_requests().items(), *kitchen.demo_requests().items()]
    bodies += [("actions", {"world": "behavior", "scene": PROBLEM})]
    return [*bodies, ("actions", house.demo_requests()["actions"] | LIMITS)]


@TIERS
def test_mutated_requests_cause_no_server_error(client, seed_requests, effort):
    cases = st.sampled_from([(f"/v1/{name}", body) for name, body in seed_requests])
    run_fuzzer(300 * effort, cases.flatmap(mutate_call), lambda call: assert_no_server_error(client, *call))


@TIERS
@pytest.mark.parametrize(("demo", "change"), [(house, VIRTUALHOME_CHANGE), (kitchen, BEHAVIOR_CHANGE)])
def test_mutated_scene_changes_cause_no_server_error(client, demo, change, effort):
    body = demo.demo_requests()["actions"]
    scene = {"world": body["world"], "scene": body.pop("scene")}
    body |= {"deadline_s": 2} | client.post("/v1/scenes", json=scene).json()
    assert client.post("/v1/actions", json=body | {"scene_changes": change}).json().get("field") is None
    run_fuzzer(
        100 * effort,
        mutate_json(change),
        lambda c: assert_no_server_error(client, "/v1/actions", body | {"scene_changes": c}),
    )


@TIERS
def test_mutated_pddl_causes_no_server_error(client, effort):
    pytest.importorskip("up_fast_downward")
    cases = st.sampled_from([(f"/v1/{name}", body) for name, body in get_pddl_requests().items()])
    run_fuzzer(60 * effort, cases.flatmap(mutate_call), lambda call: assert_no_server_error(client, *call))


@TIERS
def test_mutated_playground_requests_cause_no_server_error(client, effort):
    cases = st.sampled_from([(path, body) for path, (_, body) in PLAYGROUND.items()])
    run_fuzzer(100 * effort, cases.flatmap(mutate_call), lambda call: assert_no_server_error(client, *call))


@TIERS
def test_mutated_prompts_cause_no_server_error(client, effort):
    texts = [text for name, text in vars(prompts).items() if name.endswith("_PROMPT")]
    cases = st.sampled_from(texts).flatmap(mutate_text)
    run_fuzzer(
        200 * effort,
        cases,
        lambda prompt: assert_no_server_error(client, "/v1/chat/completions", build_chat_request(prompt)),
    )


@pytest.mark.slow
@pytest.mark.parametrize("world", ["virtualhome", "behavior"])
@pytest.mark.parametrize("module", ["gi", "sd", "as", "tm"])
def test_mutated_public_prompts_cause_no_server_error(client, simulator_factory, tmp_path, world, module):
    from groundplan.eai.scoring import write_prompts

    write_prompts(module, tmp_path / "prompts.json", world)
    texts = [row["llm_prompt"] for row in json.loads((tmp_path / "prompts.json").read_text())[::20]]
    # The task is at the end of the prompt; no parser reads the instructions before it.
    cases = st.sampled_from(texts).flatmap(lambda t: mutate_text(t[-2500:]).map(lambda end: t[:-2500] + end))
    run_fuzzer(
        300,
        cases,
        lambda prompt: assert_no_server_error(client, "/v1/chat/completions", build_chat_request(prompt)),
    )


@TIERS
def test_mutated_model_output_raises_only_expected_errors(client, effort):
    service = Service(Settings(), Resources(None, None, ExampleIndex()))
    texts = [text for name, text in vars(prompts).items() if name.endswith("_PROMPT")]
    replies = [client.post("/v1/chat/completions", json=build_chat_request(text)).json() for text in texts]
    answers = [(text, r["choices"][0]["message"]["content"]) for text, r in zip(texts, replies, strict=True)]

    def parse_output(case):
        task = service.parse_prompt(case[0])
        with suppress(ValueError, GroundplanError):
            parse_model_answer(service.get_adapter(task.world), task, case[1])

    cases = st.sampled_from(answers).flatmap(lambda pair: st.tuples(st.just(pair[0]), mutate_text(pair[1])))
    run_fuzzer(200 * effort, cases, parse_output)


def add_undocumented_routes(description):
    """Adds the playground's routes, and each pddl request as one more example."""
    paths = description["paths"]
    for name, body in get_pddl_requests().items() if find_spec("up_fast_downward") else ():
        content = paths[f"/v1/{name}"]["post"]["requestBody"]["content"]["application/json"]
        content["examples"] = {"house": {"value": content.pop("example")}, "pddl": {"value": body}}
    # This server has no vision model, so a valid image correctly gets a 503.
    del paths["/v1/ask"]["post"]["requestBody"]["content"]["application/json"]["example"]
    responses = paths["/v1/verify"]["post"]["responses"] | {"200": {"description": "Any"}}
    for path, (request_type, body) in PLAYGROUND.items():
        content = {"application/json": {"schema": request_type.model_json_schema(), "example": body}}
        paths[path] = {"post": {"requestBody": {"content": content}, "responses": responses}}
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    for path in ("examples", "example-prompts", "static/{name}", "swagger/{name}"):
        paths[f"/playground/{path}"] = {"get": {"parameters": [name] * ("{" in path), "responses": responses}}
    return description


@pytest.mark.parametrize("examples", [5, pytest.param(50, marks=pytest.mark.slow)])
def test_schemathesis_finds_no_server_error_or_schema_violation(gateway, client, tmp_path, examples):
    (tmp_path / "api.json").write_text(
        json.dumps(add_undocumented_routes(client.get("/openapi.json").json()))
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    phases = "examples,fuzzing" if examples < 10 else "examples,coverage,fuzzing"
    options = f"--checks {checks} --phases {phases} --max-examples {examples} --seed 1 --request-timeout 70"
    command = [Path(sys.executable).with_name("schemathesis"), "run", "api.json", "--url", gateway]
    variables = os.environ | {"NO_PROXY": "*", "NO_COLOR": "1"}
    run = subprocess.run(
        [*command, *options.split()], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr
