import pytest

from groundplan.errors import InvalidRequest, Unavailable
from groundplan_training.common.journal import Journal
from groundplan_training.common.recipe_files import load_recipe
from groundplan_training.common.run_directory import save_recipe
from groundplan_training.text.labels import Label
from support.mock_model import TOKENS_PER_CHOICE, HttpReply
from training.text.support import (
    INVALID_ANSWER,
    VALID_ANSWER,
    PreparedRun,
    build_custom_task,
    write_custom_source,
    write_recipe_file,
)

GOALS = [f"HOLDS_RH(character, {name})" for name in ("food_apple", "cup.10", "cup.43", "novel")]


def write_teacher_recipe(directory, mock, task_count=1, teaches=("answers",), **teacher):
    lines = [build_custom_task(goal) for goal in GOALS[:task_count]]
    settings = {
        "url": mock.url,
        "model": "mock",
        "input_price": 0,
        "output_price": 0,
        "budget": 0,
        "retries": 0,
    }
    source = write_custom_source(directory, lines, labels="teacher", teaches=list(teaches))
    return write_recipe_file(directory, source, teacher=settings | teacher, held_out=1e-9)


def test_teacher_receives_validation_feedback_until_answer_is_valid(mock_server, tmp_path):
    mock_server.set_script(INVALID_ANSWER, "no idea", VALID_ANSWER)
    run = PreparedRun(write_teacher_recipe(tmp_path, mock_server, teaches=["answers", "verdicts"]))

    assert "step 1 fails" in mock_server.get_prompts()[1]
    assert len(mock_server.get_prompts()) == 3
    answer, correct, incorrect = run.examples
    assert answer.completion == "walk a grab a"
    assert (correct.completion.split()[-1], incorrect.completion.split()[-1]) == ("CORRECT", "WRONG")
    assert incorrect.prompt[0]["content"].endswith("plan: grab a\ncheck:")  # the teacher's own first round


def test_answer_invalid_after_all_rounds_is_stored_but_not_trained_on(mock_server, tmp_path):
    mock_server.set_script(INVALID_ANSWER)
    run = PreparedRun(write_teacher_recipe(tmp_path, mock_server))
    assert len(mock_server.get_prompts()) == 8
    assert (
        run.examples,
        len(run.get_labelled_tasks()[0].rounds),
        sum(run.labels.count_errors().values()),
    ) == ([], 8, 1)


def test_outage_preserves_completed_calls_and_stores_no_label(mock_server, tmp_path):
    mock_server.set_script(INVALID_ANSWER, HttpReply(503))
    recipe = write_teacher_recipe(tmp_path, mock_server)
    with pytest.raises(Unavailable, match="Run again"):
        PreparedRun(recipe)
    mock_server.set_script(VALID_ANSWER)
    assert PreparedRun(recipe).examples[0].completion == "walk a grab a"
    assert len(mock_server.requests["mock"][0]["messages"]) == 3  # Resumes at the second round.
    PreparedRun(recipe)
    assert len(mock_server.get_prompts()) == 1


def test_budget_is_enforced_across_concurrent_calls_and_runs(mock_server, tmp_path):
    mock_server.set_script(INVALID_ANSWER)
    pricing = {"output_price": 1e6, "max_tokens": 10, "rounds": 4}
    recipe = write_teacher_recipe(tmp_path, mock_server, task_count=4, budget=40, **pricing)
    for _ in range(2):
        with pytest.raises(Unavailable, match="budget of \\$40"):
            PreparedRun(recipe)
        assert 40 - 10 < len(mock_server.get_prompts()) * TOKENS_PER_CHOICE <= 40
    run = PreparedRun(recipe, "teacher.budget=1000")
    assert (len(mock_server.get_prompts()), run.labels.cost_dollars) == (16, 16 * TOKENS_PER_CHOICE)


def test_single_refusal_skips_task_and_many_refusals_abort_run(mock_server, tmp_path):
    recipe = write_teacher_recipe(tmp_path, mock_server, concurrency=1, grammar="none")
    write_custom_source(
        tmp_path,
        [build_custom_task(identifier=0), *(build_custom_task(GOALS[1], identifier=n) for n in range(1, 10))],
    )
    mock_server.set_script(HttpReply(403))
    with pytest.raises(Unavailable, match="10 tasks have no label yet"):
        PreparedRun(recipe)
    mock_server.set_script(HttpReply(403), '{"plan": ["WALK(cup.10)", "GRAB(cup.10)"]}')
    run = PreparedRun(recipe)
    assert (len(run.examples), run.labels.count_errors()) == (9, {"the teacher refuses the task": 1})
    mock_server.set_script(VALID_ANSWER)
    assert len(PreparedRun(recipe).examples) == 10


def test_api_key_is_required_only_for_new_calls_and_never_stored(mock_server, tmp_path, monkeypatch):
    mock_server.set_script(VALID_ANSWER)
    recipe = write_teacher_recipe(tmp_path, mock_server, api_key_env="TEACHER_KEY")
    with pytest.raises(InvalidRequest, match="TEACHER_KEY is not set"):
        PreparedRun(recipe)
    monkeypatch.setenv("TEACHER_KEY", "sk-hidden")
    save_recipe(PreparedRun(recipe).paths)
    monkeypatch.delenv("TEACHER_KEY")
    assert PreparedRun(recipe).examples
    assert [request["key"] for request in mock_server.requests["mock"]] == ["Bearer sk-hidden"]
    assert not any(b"sk-hidden" in path.read_bytes() for path in tmp_path.rglob("*.*"))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"url": "http://me:sk-hidden@127.0.0.1/v1"}, "contains a secret"),
        ({"url": "http://127.0.0.1/v1?api-key=sk-hidden"}, "contains a secret"),
        ({"api_key_env": "sk-hidden"}, "name of a variable"),
        ({"options": {"max_completion_tokens": 10**5}}, "could exceed the budget"),
    ],
)
def test_teacher_config_with_inline_secret_or_unbounded_cost_is_rejected(
    setting, cause, mock_server, tmp_path
):
    with pytest.raises(InvalidRequest, match=cause) as error:
        load_recipe(write_teacher_recipe(tmp_path, mock_server, **setting))
    assert "sk-hidden" not in str(error.value)


@pytest.mark.parametrize("stale", [INVALID_ANSWER, '{"plan": ["WALK(unicorn)"]}'])
def test_stale_stored_label_is_regenerated(stale, tmp_path):
    recipe = write_recipe_file(
        tmp_path, write_custom_source(tmp_path, [build_custom_task()], labels="planner"), held_out=1e-9
    )
    first, journal = PreparedRun(recipe), Journal(tmp_path / "out" / "labels" / "labels.jsonl", Label)
    journal.add(next(iter(journal.entries)), Label(stale))
    assert PreparedRun(recipe).examples == first.examples


def test_equivalent_requests_have_same_task_name(tmp_path):
    retyped = {
        "world": "VirtualHome",
        "identifier": "",
        "llm_prompt": None,
        **dict(reversed(build_custom_task().items())),
    }
    names = {
        PreparedRun(write_recipe_file(tmp_path, write_custom_source(tmp_path, [line], labels="planner")))
        .get_labelled_tasks()[0]
        .item.name
        for line in (build_custom_task(), retyped)
    }
    assert len(names) == 1


def test_journal_discards_truncated_last_line(tmp_path):
    Journal(path := tmp_path / "journal", int).add("first", 1)
    path.write_bytes(path.read_bytes() + b'["second",')
    Journal(path, int).add("third", 3)
    assert Journal(path, int).entries == {"first": 1, "third": 3}


def test_task_file_accepts_bom_and_crlf_and_is_relabelled_after_change(tmp_path):
    longer = {"plan": ["WALK(kitchen)", "WALK(food_apple)", "GRAB(food_apple)"]}
    recipe = write_recipe_file(
        tmp_path,
        write_custom_source(tmp_path, [build_custom_task(identifier=7, answer=VALID_ANSWER)], labels="gold"),
    )
    clean = PreparedRun(recipe).get_labelled_tasks()[0].answer
    tasks = tmp_path / "tasks.jsonl"
    tasks.write_text(f"{tasks.read_text()}\n", "utf-8-sig", newline="\r\n")
    assert PreparedRun(recipe).get_labelled_tasks()[0].answer == clean
    write_custom_source(tmp_path, [build_custom_task(identifier=7, answer=longer)])
    assert len(PreparedRun(recipe).get_labelled_tasks()[0].answer) == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (build_custom_task(), "entry 1: answer: required"),
        (build_custom_task(answer=VALID_ANSWER, goal=[]), "entry 1: goal"),
        (build_custom_task("ON(unicorn)", answer=VALID_ANSWER), "entry 1: goals\\[0\\]"),
        (build_custom_task(answer="walk about"), "unreadable"),
        ({"llm_prompt": "hello", "llm_output": ""}, "not a task for virtualhome/actions"),
    ],
)
def test_invalid_task_entry_is_reported_with_cause(line, cause, tmp_path):
    with pytest.raises(InvalidRequest, match=cause):
        PreparedRun(write_recipe_file(tmp_path, write_custom_source(tmp_path, [line], labels="gold")))
