"""Generated goals tasks, and the split by title."""

import pytest

from groundplan.pipeline.prompting.answers import parse_answer_fields
from training.text.support import PreparedRun, build_generated_source, write_recipe_file

GOALS = "virtualhome/goals"


def test_generated_labels_survive_the_terse_notation(tmp_path):
    run = PreparedRun(write_recipe_file(tmp_path, build_generated_source(40, GOALS, labels="gold")))
    prompter, entries = run.context.prompters["virtualhome"], run.get_labelled_tasks()
    examples = {example.task: example for example in run.examples}
    assert len(examples) >= 30
    assert {bool(entry.item.task.title) for entry in entries} == {True, False}
    for entry in (entry for entry in entries if entry.item.name in examples):
        task = entry.item.task
        fields = prompter.build_prompt(task).notation.parse_goal(examples[entry.item.name].completion)
        assert parse_answer_fields(task, fields) == entry.answer


@pytest.mark.slow
def test_no_title_is_both_trained_on_and_tested(tmp_path):
    source = {"route": GOALS, "tasks": "benchmark", "count": 40, "labels": "gold"}
    test = {"route": GOALS, "tasks": "benchmark_held_out"}
    run = PreparedRun(write_recipe_file(tmp_path, source, held_out=0.3, split_by="title", test=test))
    items = list(run.sources.load_benchmark_items(run.context.recipe.test))
    trained_names = {example.task for example in run.examples}
    trained_titles = {item.task.title for item in items if item.name in trained_names}
    held_out_titles = {item.task.title for item in items if run.sources.is_held_out(item)}
    assert trained_titles
    assert trained_titles.isdisjoint(held_out_titles)
    evaluation = run.create_evaluation()
    assert not evaluation.is_seen
    assert f"{len(held_out_titles)} titles" in evaluation.method
