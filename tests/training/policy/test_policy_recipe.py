"""The policy recipe: its labels, its DAgger rollouts and the whole run."""

import asyncio
from pathlib import Path

import pytest

from groundplan.config.schema import Config
from groundplan.errors import InvalidRequest
from groundplan.models.wire import Choice, Completion, Reply
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.worlds.robotouille.generating import generate_synchronous_kitchen
from groundplan_training.common.recipe_files import load_recipe, run_pipeline
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.common.serving import load_config_file
from groundplan_training.policy.rollouts import EpisodeRecorder, Student
from groundplan_training.policy.serving import POLICY_TYPES, build_serve_document
from worlds.robotouille.support import build_robotouille_kitchen


class ConstantModel:
    def __init__(self, text):
        self.text = text

    async def create_completion(self, query, deadline):
        return Completion([Choice(Reply(self.text))])


def record_rollout(policy_type, *overrides, student_reply=None, kitchen=None):
    recipe = load_recipe(Path("cpu-policy"), ["noise=0", "routine_share=1", *overrides])
    config = Config.model_validate(build_serve_document(RunPaths(Path("run"), recipe), fallback=False))
    assert config.episodes.policy == "planner"
    kitchen = kitchen or build_robotouille_kitchen(
        "Prepare a cheese sandwich on a table", table1="bread1", sink1="cheese1", stove1="bread2"
    )
    student = None if student_reply is None else Student(ConstantModel(student_reply), None)
    recorder = EpisodeRecorder(policy_type, config, Templates(), None, student)
    return asyncio.run(recorder.record_episode(kitchen, recipe))


def record_replies(policy_type, *overrides, **options):
    return [reply for _, reply in record_rollout(policy_type, *overrides, **options).examples]


def test_every_policy_is_trained_on_the_same_actions():
    expected = [
        "spot/cheese",
        "take",
        "table/bread",
        "put",
        "spot/bread",
        "take",
        "table/bread +cheese",
        "put",
    ]
    assert record_replies("zero_shot") == record_replies("inner_monologue") == expected
    for policy_type in ("graph_in_graph", "react"):
        replies = record_replies(policy_type)
        assert [reply.partition(" Action: ")[2] for reply in replies] == expected
        assert replies[0] == "hold/cheese. Action: spot/cheese"
    program = record_replies("code_as_policies")[0]
    assert program == 'act(" spot/cheese "); act(" take "); act(" table/bread ");'


def test_fillings_are_stacked_in_the_order_of_the_terse_goal():
    kitchen = build_robotouille_kitchen(
        "Prepare a sandwich with tomato and cheese on a table",
        board1="tomato1",
        table1="bread1",
        table2="bread2",
        sink1="cheese1",
    )
    examples = record_rollout("zero_shot", kitchen=kitchen).examples
    assert examples[0][0] == "plan dish: bread cheese tomato_cut bread"
    assert examples[-2][1] == "table/bread +cheese +tomato_cut"


def test_generated_kitchens_have_two_dishes_raw_meat_and_no_empty_station():
    kitchens = [generate_synchronous_kitchen(str(seed)) for seed in range(40)]
    assert {kitchen.description.count(" table") for kitchen in kitchens} == {1, 2}
    assert {all(kitchen.state.stacks.values()) for kitchen in kitchens} == {True, False}
    assert any(atom[0] == "iscookable" for kitchen in kitchens for atom in kitchen.state.nonspatial_atoms)


def test_saycan_and_zero_shot_share_their_terse_template():
    texts = Templates().texts
    assert texts["policies/saycan.terse"] == texts["policies/zero_shot.terse"]


def test_planner_labels_the_states_that_the_student_reaches():
    rollout = record_rollout("zero_shot", "max_deviations=2", student_reply="wait")
    assert (rollout.step_count, rollout.deviation_count) == (10, 2)
    assert ("plan dish: bread cheese bread did:wait did:wait", "spot/cheese") in rollout.examples


def test_planner_selects_the_action_if_the_students_reply_is_empty():
    assert record_rollout("react", student_reply="") == record_rollout("react")


def test_routine_steps_can_be_omitted():
    replies = record_replies("zero_shot", "routine_share=0")
    assert replies == ["spot/cheese", "table/bread", "spot/bread", "table/bread +cheese"]


@pytest.mark.parametrize(
    ("override", "message"),
    [("episodes=[5]", "episodes has 1 entries"), ("stages.0.objective=reasoning", "objective=finetuning")],
)
def test_invalid_recipe_is_refused(override, message):
    with pytest.raises(InvalidRequest, match=message):
        load_recipe(Path("cpu-policy"), [override])


@pytest.mark.slow
def test_run_trains_with_dagger_and_resumes(encoder, tmp_path):
    pytest.importorskip("trl")
    overrides = ["episodes=[2,2,1]", "stages.*.steps=2", "shrink.layers=1", "test.episodes=1"]
    recipe = load_recipe(Path("cpu-policy"), overrides)
    report = run_pipeline(recipe, tmp_path)

    assert [stage["episodes"] for stage in report["stages"]] == [2, 2, 1]
    assert list(report["test"]["policies"]) == list(POLICY_TYPES)
    assert list(load_config_file(tmp_path / "serve.yaml").episodes.policies) == list(POLICY_TYPES)
    assert run_pipeline(recipe, tmp_path) == report
