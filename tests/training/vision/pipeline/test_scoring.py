import pytest

from groundplan.vision.questions import Question, format_tagged_reply
from support.vision_distillation import load_small_recipe


def make_sample(answer, kind, *, topic="", family="static", region=None):
    from groundplan_training.vision.samples import Sample

    question, reason = Question("?", kind), "The drawer is open."
    return Sample("e", family, kind, question, answer, reason, (), "simulator", topic, answer, None, region)


@pytest.mark.parametrize(
    ("answer", "kind", "right", "wrong"),
    [
        ("yes", "yes_no", "Yes, it is.", "No."),
        ("2", "count", "There are two blocks.", "12"),
        ("green", "text", "The puck is Green.", "evergreen"),
        ("0.5", "progress", "about 60%", "0.7"),
        ("0.8", "metres", "78 cm", "0.9"),
        ("[500, 500]", "point", "(410, 590)", "[390, 500]"),
        ("[0, 0, 500, 500]", "box", "[0, 0, 500, 900]", "[250, 0, 750, 500]"),
    ],
)
def test_reply_is_scored_with_or_without_tags(answer, kind, right, wrong):
    from groundplan_training.vision.scoring import is_correct_answer, parse_reply_value

    case = make_sample(answer, kind, region=[0.4, 0.4, 0.6, 0.6])
    replies = (right, format_tagged_reply("Because.", right), wrong, format_tagged_reply(right, wrong), "")
    assert [is_correct_answer(parse_reply_value(reply, case), case) for reply in replies] == [
        True,
        True,
        False,
        False,
        False,
    ]


def test_blind_baseline_uses_best_constant_answer_including_midpoints():
    from groundplan_training.vision.scoring import compute_blind_scores, summarize_scores

    cases = [make_sample(answer, "yes_no", topic="a") for answer in ("yes", "yes", "yes", "no")]
    cases += [make_sample(answer, "progress", topic="b", family="dynamics") for answer in ("0.1", "0.3")]
    blind = summarize_scores(cases, compute_blind_scores(cases))
    assert (blind["families"], blind["score"]) == ({"static": 75, "dynamics": 100}, 87.5)


def test_blind_baseline_handles_topic_with_many_samples():
    from groundplan_training.vision.scoring import compute_blind_scores

    cases = [make_sample(f"{tenths / 10}", "progress") for tenths in range(10)] * 200
    assert set(compute_blind_scores(cases)) == {0.3}


@pytest.mark.parametrize("held_out", [0.001, 0.999])
def test_each_split_has_at_least_one_episode(held_out):
    from msgspec.structs import replace

    from groundplan_training.vision.dataset import split_samples

    cases = [
        replace(make_sample(answer, "yes_no"), episode=name) for name in "abc" for answer in ("yes", "no")
    ]
    splits = split_samples(load_small_recipe("cpu-vision", "any/model", f"held_out={held_out}"), cases)
    training_episodes, test_episodes = ({case.episode for case in split_cases} for split_cases in splits)
    assert (training_episodes ^ test_episodes, len(test_episodes)) == (set("abc"), 1 if held_out < 0.5 else 2)


def test_teacher_questions_are_only_in_training_split():
    from msgspec.structs import replace

    from groundplan_training.vision.dataset import split_samples

    cases = [
        replace(make_sample(answer, "yes_no", topic=kind), episode=name, kind=kind)
        for name in "ab"
        for kind in ("state", "further yes or no")
        for answer in ("yes", "no")
    ]
    splits = split_samples(load_small_recipe("cpu-vision", "any/model"), cases)
    assert [{case.kind for case in split_cases} for split_cases in splits] == [
        {"state", "further yes or no"},
        {"state"},
    ]


def test_reward_weights_answer_reason_and_format():
    from groundplan_training.vision.recipe import Reward
    from groundplan_training.vision.rewards import WeightedReward

    same, similar, unrelated = (
        "The drawer is open.",
        "The drawer was pulled out.",
        "Bananas cost three dollars.",
    )
    replies = [
        format_tagged_reply(same, "yes"),
        format_tagged_reply(similar, "yes"),
        format_tagged_reply(unrelated, "yes"),
        "yes",
        format_tagged_reply(same, "no"),
        "?",
    ]
    reward = WeightedReward(Reward(), [make_sample("yes", "yes_no")])
    best, close, far, *rest = reward([[{"content": reply}] for reply in replies], [0] * len(replies))
    assert best > close > far > 1.2
    assert [best, *rest] == pytest.approx([1.7, 1, 0.7, 0], abs=1e-4)
