import json

import pytest

from groundplan.errors import Unavailable
from groundplan_training.vision.review import write_review
from groundplan_training.vision.sources import collect_samples
from support.mock_model import HttpReply, build_choice
from training.vision.data.support import (
    OBJECT_NAMES,
    build_recorded_episode,
    create_vision_run_paths,
    write_dataset,
)

BOWL = {"kind": "Bowl", "box": [390, 625, 625, 833], "colour": "blue", "states": {"empty": True}}
CUP = {"kind": "cup", "box": [780, 80, 940, 250]}


@pytest.fixture(scope="module")
def dataset_root(tmp_path_factory):
    return write_dataset(
        tmp_path_factory.mktemp("dataset"),
        [build_recorded_episode(0), build_recorded_episode(1)],
        subtasks="index",
    )


@pytest.fixture
def run_paths_factory(dataset_root, mock_server, tmp_path):
    def create_run_paths(things=OBJECT_NAMES, teacher=None, episodes=1, **limits):
        prices = {"input_price": 1, "output_price": 1, "budget": 1, "concurrency": 1, "retries": 0}
        return create_vision_run_paths(
            tmp_path,
            {"lerobot": dataset_root, "things": things, "episodes": episodes},
            teacher={"url": mock_server.url, "model": "mock"} | prices | (teacher or {}),
            teaching={"scenes": 0, "questions": 0, "reasons": 0} | limits,
        )

    return create_run_paths


def get_prompt_text(request):
    return request["messages"][0]["content"][-1]["text"]


def format_scene_reply(*things):
    return f"```json\n{json.dumps({'things': things})}\n```"


def make_question_entry(text, answer, answer_type="yes_no", **overrides):
    return {
        "family": "static",
        "type": answer_type,
        "question": text,
        "reason": "I look.",
        "answer": answer,
    } | overrides


def test_scene_summary_keeps_only_objects_confirmed_by_second_request(run_paths_factory, mock_server):
    mock_server.set_script(
        format_scene_reply(BOWL, CUP),
        format_scene_reply(BOWL | {"colour": "grey"}, CUP | {"box": [0, 0, 200, 200]}),
    )
    samples, dropped, dollars = collect_samples(run_paths_factory({}, scenes=1))
    seen = {(s.kind, s.answer) for s in samples if s.origin == "model"}
    assert {("count", "1"), ("state", "yes"), ("location", "middle"), ("point", "[500, 725]")} <= seen
    assert not any("cup" in s.question.text or s.kind == "attribute" for s in samples)
    assert {s.origin for s in samples if s.family == "dynamics"} == {"recording"}
    assert dropped == {"a kind of thing in a scene summary is placed otherwise at a second look": 1}
    assert dollars == pytest.approx(2 * 107e-6)
    assert "390" not in get_prompt_text(mock_server.requests["mock"][1])
    assert mock_server.requests["mock"][0]["messages"][0]["content"][0]["image_url"]["url"].startswith(
        "data:image/"
    )


def test_categories_from_earlier_episodes_can_be_labelled_absent(run_paths_factory, mock_server):
    mock_server.set_script(
        format_scene_reply(BOWL, CUP), format_scene_reply(BOWL, CUP), format_scene_reply(BOWL)
    )
    samples = collect_samples(run_paths_factory({}, episodes=2, scenes=2)).samples
    assert [s.answer for s in samples if s.kind == "existence" and "cup" in s.question.text] == ["yes", "no"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("A bowl.", "is unreadable"),
        (format_scene_reply(BOWL | {"box": [0, 0, 5000, 5]}), "is unreadable"),
        (format_scene_reply(BOWL | {"box": [600, 600, 100, 100]}), "has an empty box"),
        (format_scene_reply(BOWL | {"kind": "</answer>bowl"}), "carries tags"),
        (build_choice(format_scene_reply(BOWL), "length"), "is cut off at teacher.max_tokens"),
        (HttpReply(403), "is refused by the teacher"),
    ],
)
def test_invalid_scene_summary_is_dropped(run_paths_factory, mock_server, reply, cause):
    mock_server.set_script(reply)
    samples, dropped, _ = collect_samples(run_paths_factory({}, scenes=1))
    assert ({s.origin for s in samples}, dropped) == ({"recording"}, {f"a scene summary {cause}": 1})


def test_teacher_calls_are_cached_per_teacher_identity(run_paths_factory, mock_server):
    mock_server.set_script(format_scene_reply(BOWL))
    assert collect_samples(run_paths_factory({}, scenes=1)) == collect_samples(
        run_paths_factory({}, scenes=1)
    )
    assert len(mock_server.requests["mock"]) == 2
    mock_server.set_script(format_scene_reply(CUP))
    samples = collect_samples(run_paths_factory({}, {"revision": "2"}, scenes=1)).samples
    assert {s.reason for s in samples if s.kind == "count"} == {"I see the cup."}


def test_teacher_questions_are_validated(run_paths_factory, mock_server):
    lists = [
        [
            make_question_entry("Is the wall grey?", True),
            make_question_entry("Is the wall grey now?", "yes"),
            make_question_entry("Do you see any cups?", "yes"),
            make_question_entry("Is the bowl full?", "no"),
        ],
        [
            make_question_entry("How many walls?", "several", "count"),
            make_question_entry("Is it <reason>day?", "yes"),
            make_question_entry("Is it day?", "yes", "riddle"),
            make_question_entry("Is there a bowl in this image?", "yes"),
        ],
    ]

    def generate_reply(request):
        is_listing = "Write 4 questions" in get_prompt_text(request)
        return json.dumps({"questions": lists.pop(0)}) if is_listing else "<answer>yes</answer>"

    mock_server.set_script(generate_reply)
    samples, dropped, _ = collect_samples(run_paths_factory(questions=8))
    assert [(s.question.text, s.answer) for s in samples if s.origin == "model"] == [
        ("Is the wall grey?", "yes")
    ]
    assert {cause.removeprefix("a question "): count for cause, count in dropped.items()} == {
        "is a duplicate": 2,
        "contradicts a true label": 1,
        "is answered otherwise the second time": 1,
        "gets an answer that is not of its type": 1,
        "carries tags": 1,
        "is unreadable": 1,
    }


def test_reasoning_trace_is_kept_only_if_answer_matches_label(run_paths_factory, mock_server):
    plain = collect_samples(run_paths_factory(episodes=2)).samples
    assert not mock_server.requests["mock"]
    mock_server.set_script("<reason>So it looks.</reason><answer>yes</answer>")
    samples, dropped, _ = collect_samples(run_paths_factory(episodes=2, reasons=60))
    changed = [(new, old) for new, old in zip(samples, plain, strict=True) if new != old]
    assert {(new.origin, new.reason, new.answer, old.answer) for new, old in changed} == {
        ("model", "So it looks.", "yes", "yes")
    }
    assert dropped["a reasoning trace ends at a wrong answer"]
    assert len(mock_server.requests["mock"]) <= len(changed) + dropped.total() <= 60


def test_budget_reserves_fixed_token_count_per_image(run_paths_factory, mock_server):
    mock_server.set_script(format_scene_reply(BOWL))
    with pytest.raises(Unavailable, match="budget"):
        collect_samples(run_paths_factory({}, {"budget": 0.009}, scenes=1))
    assert not mock_server.requests["mock"]
    assert collect_samples(run_paths_factory({}, {"budget": 0.012}, scenes=1)).dollars < 0.012


@pytest.mark.parametrize(("status", "cause"), [(503, "run again"), (415, "accepts images")])
def test_teacher_failure_aborts_run(run_paths_factory, mock_server, status, cause):
    mock_server.set_script(HttpReply(status))
    with pytest.raises(Unavailable, match=cause):
        collect_samples(run_paths_factory(episodes=2, reasons=20))


def test_review_page_marks_model_labels_draws_points_and_escapes_text(run_paths_factory, mock_server):
    mock_server.set_script(format_scene_reply(BOWL | {"kind": "<b>bowl"}))
    samples = collect_samples(run_paths := run_paths_factory({}, scenes=8)).samples
    page = write_review(run_paths, samples, {"a question is unreadable": 3}).read_text()
    assert page == write_review(run_paths, samples, {"a question is unreadable": 3}).read_text()
    for part in ('<article class="model"', '<circle cx="50.0%" cy="72.5%"', "depth: yellow", "is unreadable"):
        assert part in page
    assert "&lt;b&gt;bowl" in page
    assert "<b>bowl" not in page
    assert page.count("src=") == page.count('src="data:image/jpeg')
