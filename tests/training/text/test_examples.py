import json
from collections import Counter

import pytest

from groundplan import api
from groundplan.errors import InvalidRequest
from groundplan.pipeline.strategies.critics import is_approval
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.text.dataset import read_dataset, write_dataset
from groundplan_training.text.training_context import compute_verdict
from support.mock_model import call_service, write_mock_config
from training.text.support import (
    ROUTE,
    PreparedRun,
    build_custom_task,
    build_generated_source,
    write_custom_source,
    write_recipe_file,
)

SUBGOALS = "virtualhome/subgoals"
ADAPTATION_STAGES = [
    {"objective": objective, "learning_rate": 1e-3} for objective in ("adaptation", "finetuning")
]


@pytest.mark.parametrize("style", ["terse", "compact", "official", "rewritten"])
def test_served_conversations_match_training_examples(style, mock_server, resources, tmp_path):
    source = write_custom_source(
        tmp_path, [build_custom_task()], labels="planner", teaches=["answers", "verdicts", "corrections"]
    )
    answer, correct, incorrect, correction = PreparedRun(
        write_recipe_file(tmp_path, source, prompt=style, held_out=1e-9)
    ).examples
    mock_server.set_script(
        correction.prompt[1]["content"], incorrect.completion, correction.completion, "CORRECT"
    )
    step = {"model": "mock", "prompt": style, "refine": {"evaluator": "mock"}}
    settings = write_mock_config(tmp_path, mock_server, {ROUTE: {"rules": False, "steps": [step]}})
    request = api.ActionsRequest.from_fields(build_custom_task(world="virtualhome"))

    response = call_service(settings, lambda service: service.find_actions(request), resources)
    assert (response.source, response.verdict.status) == ("model", "verified")
    sent = [request["messages"] for request in mock_server.requests["mock"]]
    assert sent[:3] == [answer.prompt, incorrect.prompt, correction.prompt]
    assert is_approval(correct.completion)


@pytest.mark.parametrize("route", [ROUTE, SUBGOALS, "behavior/actions"])
def test_verdict_examples_are_balanced_and_labels_are_valid(route, tmp_path):
    style = "terse" if route.startswith("virtualhome") else "rewritten"
    run = PreparedRun(
        write_recipe_file(
            tmp_path, build_generated_source(30, route, teaches=["answers", "verdicts"]), prompt=style
        )
    )
    tasks = {entry.item.name: entry for entry in run.get_labelled_tasks()}
    assert all(
        compute_verdict(entry.item.task, entry.answer).status != "rejected" for entry in tasks.values()
    )
    verdicts = Counter(
        is_approval(example.completion) for example in run.examples if example.lesson == "verdicts"
    )
    assert verdicts[True] == verdicts[False] > 20


def test_held_out_task_is_excluded_from_examples_of_every_module(tmp_path):
    sources = (
        build_generated_source(40),
        build_generated_source(40, SUBGOALS, teaches=["answers", "verdicts"]),
    )
    run = PreparedRun(write_recipe_file(tmp_path, *sources, held_out=0.3, stages=ADAPTATION_STAGES))
    held_out = {entry.item.name for entry in run.get_labelled_tasks() if run.sources.is_held_out(entry.item)}
    assert len(held_out) > 3
    assert {example.lesson for example in run.examples} == {"adaptation", "answers", "verdicts"}
    assert held_out.isdisjoint(example.task for example in run.examples)


def test_overlong_example_is_reported_and_not_truncated(small_qwen_directory, tmp_path, caplog):
    run = PreparedRun(
        write_recipe_file(tmp_path, build_generated_source(30), base=small_qwen_directory, context=110)
    )
    run_paths = run.paths
    dataset, kept = write_dataset(run_paths, run.examples), read_dataset(run_paths, "finetuning")
    assert kept
    assert dataset.too_long
    assert f"{len(dataset.too_long)} examples are longer" in caplog.text
    too_long = {entry["task"] for entry in dataset.too_long}
    assert kept == [example for example in run.examples if example.task not in too_long]
    with pytest.raises(InvalidRequest, match=r"nothing to train on.*longer than the context"):
        write_dataset(RunPaths(run_paths.root, run_paths.recipe.model_copy(update={"context": 16})), kept)


def test_loss_covers_full_sequence_in_adaptation_and_completion_in_finetuning(small_qwen_directory, tmp_path):
    from groundplan_training.common.tokens import ExampleEncoder

    encoder = ExampleEncoder(small_qwen_directory)
    examples = PreparedRun(
        write_recipe_file(tmp_path, build_generated_source(1), stages=ADAPTATION_STAGES, held_out=1e-9)
    ).examples
    rows = [encoder.build_training_row(example) for example in examples]
    full_sequence, completion = (
        encoder.tokenizer.decode([t for t in row["labels"] if t >= 0]) for row in rows
    )
    assert examples[0].prompt[0]["content"] in full_sequence
    assert "action_sequencing" in full_sequence
    assert completion == f"{examples[1].completion}<|im_end|>\n"


def test_reward_of_a_plan_is_that_of_the_rewards_endpoint(tmp_path):
    from groundplan_training.text.rewards import RecipeReward

    (tmp_path / "other.jsonl").write_text(json.dumps(build_custom_task("OPEN(freezer)", identifier="t")))
    source = write_custom_source(tmp_path, [build_custom_task(identifier="t")], labels="planner")
    run = PreparedRun(write_recipe_file(tmp_path, source, source | {"tasks": "other.jsonl"}))
    completions = [[{"content": text}] for text in ("walk a grab a", "grab a", "Certainly!")]
    rewards = RecipeReward(run.paths)(
        prompts=[run.examples[0].prompt] * 3, completions=completions, route=[ROUTE] * 3, task=["t"] * 3
    )
    assert rewards == [1, 0, 0]


def test_qwen3_serving_tokens_match_training_tokens(small_qwen_directory, tmp_path):
    from groundplan_services.protocol import ChatRequest
    from groundplan_services.tokenizer import ChatTokenizer
    from groundplan_training.common.tokens import ExampleEncoder

    source = write_custom_source(
        tmp_path, [build_custom_task()], labels="planner", teaches=["answers", "corrections"]
    )
    answer, correction = PreparedRun(write_recipe_file(tmp_path, source, held_out=1e-9)).examples
    for example in (answer, correction):
        served_prompt = ChatTokenizer(small_qwen_directory).encode_prompt(
            ChatRequest(model="student", messages=example.prompt)
        )
        assert served_prompt.text.endswith("<think>\n\n</think>\n\n")
        assert ExampleEncoder(small_qwen_directory).encode(example).prompt == served_prompt.tokens


def test_benchmark_task_from_user_file_counts_as_seen(tmp_path):
    fields = {"held_out": 0, "test": {"route": ROUTE, "tasks": "benchmark"}}
    run = PreparedRun(write_recipe_file(tmp_path, build_generated_source(2), **fields))
    assert not run.create_evaluation().is_seen
    lines = [{"llm_prompt": next(run.sources.load_benchmark_items(run.context.recipe.test)).task.prompt}]
    source = write_custom_source(tmp_path, lines, labels="planner")
    assert PreparedRun(write_recipe_file(tmp_path, source, **fields)).create_evaluation().is_seen


def test_empty_test_set_is_rejected(tmp_path):
    with pytest.raises(InvalidRequest, match="no labelled task is left"):
        PreparedRun(write_recipe_file(tmp_path, build_generated_source(2), held_out=1e-9)).create_evaluation()


def test_distinct_source_omits_a_goal_from_wrong_answers(tmp_path):
    tasks = [build_custom_task("ON(toaster)", "OPEN(freezer)", identifier=name) for name in ("first", "copy")]
    options = {"teaches": ["answers", "verdicts"], "distinct": True, "omissions": 1, "repeat": 2}
    source = write_custom_source(tmp_path, tasks, labels="planner", **options)
    examples = PreparedRun(write_recipe_file(tmp_path, source, held_out=1e-9)).examples
    assert Counter(example.lesson for example in examples) == {"answers": 2, "verdicts": 4}
    (wrong_prompt,) = {
        e.prompt[0]["content"] for e in examples if not is_approval(e.completion) and e.lesson == "verdicts"
    }
    assert wrong_prompt.partition("plan: ")[2] in ("walk a switchon a\ncheck:", "walk b open b\ncheck:")
