"""Instructions in PDDL domains, without a model."""

import json
import math
import random
from contextlib import suppress

import pytest

from groundplan import Client
from groundplan.errors import Unavailable, Unsure
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.json_scene import JsonSceneParser
from groundplan.worlds.pddl.language.proposer import interpret_instruction
from groundplan.worlds.pddl.problem import add_constraints
from groundplan.worlds.pddl.scene_problem import parse_scene_problem
from groundplan.worlds.pddl.tasks import SceneInstruction
from groundplan_benchmarks.instructions.pddl import iter_domain_cases, run_pddl_cases

pytest.importorskip("fast_downward")

DEADLINE = Deadline(math.inf)
HOSPITAL = next(each for each in iter_domain_cases("development") if "domain hospital" in each.domain)


@pytest.fixture(scope="module")
def client():
    with Client() as client:
        yield client


def test_development_cases_get_the_expected_goals():
    assert [each.instruction for each in run_pddl_cases("development") if each.result != "right"] == []


def test_plan_satisfies_instruction_with_order_and_negation(client):
    response = client.plan(
        HOSPITAL.scene,
        "Clean ward 1, then take the blue tray to the lab. Stay out of the ICU.",
        domain=HOSPITAL.domain,
    )
    assert response.verdict.status == "unchecked"
    assert response.ordered_goals == [["(clean ward_1)"], ["(in tray_1 lab)"]]
    assert response.avoid == ["(robot_at tug room_3)"]
    assert response.plan.index("(disinfect tug ward_1)") < response.plan.index("(drop tug tray_1 lab)")


def test_named_instrument_becomes_a_required_action(client):
    warehouse = next(each for each in iter_domain_cases("development") if "domain warehouse" in each.domain)
    response = client.plan(warehouse.scene, "Have agv2 scan package 4", domain=warehouse.domain)
    assert any(step.startswith("(scan agv2 pkg4") for step in response.plan)


def test_ambiguous_phrase_lists_readings(client):
    with pytest.raises(Unsure, match="'the red tray' fits 2 objects") as caught:
        client.goals(HOSPITAL.scene, "Take the red tray to the lab", domain=HOSPITAL.domain)
    assert [each["goals"] for each in caught.value.extra["readings"]] == [
        ["(in tray_2 lab)"],
        ["(in tray_3 lab)"],
    ]


def test_refusal_names_the_failed_word_and_suggests_working_commands(client):
    with pytest.raises(Unsure, match="'paint'") as caught:
        client.goals(HOSPITAL.scene, "Paint the lab", domain=HOSPITAL.domain)
    assert caught.value.extra["suggestions"]
    assert all(
        client.goals(HOSPITAL.scene, each, domain=HOSPITAL.domain).goals
        for each in caught.value.extra["suggestions"]
    )


def test_instruction_without_scene_needs_a_model(client):
    with pytest.raises(Unavailable) as caught:
        client.goals(None, "Clean the lab", domain=HOSPITAL.domain)
    assert caught.value.reason == "missing_model"


def test_configured_synonyms_and_examples_apply_to_requests_and_episodes(tmp_path):
    (tmp_path / "hospital.pddl").write_text(HOSPITAL.domain)
    example = {"instruction": "turn over {room}", "goals": ["(clean {room})", "(in towel_1 {room})"]}
    vocabulary = {"synonyms": {"laundry": ["linen store"], "disinfect": ["fog"]}, "examples": [example]}
    config = {"version": 1, "domains": {"hospital": {"file": "hospital.pddl", "vocabulary": vocabulary}}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    with Client(settings={"config": tmp_path / "config.yaml", "offline": True}) as client:
        assert client.goals(HOSPITAL.scene, "Fog the linen store", domain="hospital").goals == [
            "(clean laundry)"
        ]
        response = client.goals(HOSPITAL.scene, "Please turn over ward 1.", domain="hospital")
        assert (response.goals, response.source) == (["(clean ward_1)", "(in towel_1 ward_1)"], "library")
        goal = {"domain": "hospital", "scene": HOSPITAL.scene, "instruction": "fog the corridor"}
        assert client.episode("pddl", goal).step([]) == "(disinfect tug corridor)"


def test_mutated_instructions_are_interpreted_or_refused():
    rng = random.Random(0)
    for domain, content, cases in iter_domain_cases("development"):
        scene = JsonSceneParser().parse_scene(content)
        words = " ".join(instruction for instruction, _ in cases).split()
        for instruction, _ in cases:
            mutated = instruction.split()
            index = rng.randrange(len(mutated))
            mutated[index : index + rng.randrange(2)] = rng.sample(words, rng.randint(1, 2))
            with suppress(Unsure):
                result = interpret_instruction(domain, SceneInstruction(" ".join(mutated), scene), DEADLINE)
                problem = parse_scene_problem(domain, scene, result.goals, DEADLINE)
                assert add_constraints(problem, result.must_do, result.avoid, None, result.ordered_goals)


@pytest.mark.parametrize(
    "instruction",
    ["Charge to 90 percent, then inspect v1", "Recharge, then inspect v1 and keep the battery above 20"],
)
def test_instruction_is_planned_in_a_durative_numeric_domain(client, instruction):
    plant = next(each for each in iter_domain_cases("development") if "domain plant" in each.domain)
    response = client.plan(plant.scene, instruction, domain=plant.domain)
    assert response.plan[:3] == [
        "(recharge spot base)",
        "(move spot base boiler_room)",
        "(inspect spot v1 boiler_room)",
    ]
