import json

from episodes.graphs.support import GOAL, parse_fact_texts
from episodes.policies.support import BACK, FORWARD, PolicyAgent
from groundplan.episodes.graphs.formatting import format_scene_lines, format_state_diff, intersect_state_diffs
from groundplan.episodes.graphs.lookahead import MAX_LOOKAHEAD_ACTIONS, select_candidate_actions
from groundplan.episodes.graphs.transitions import TransitionGraph
from groundplan.logic.observation import StateDiff


def build_transition_graph(*locations):
    graph = TransitionGraph()
    for location in locations:
        graph = graph.add_transition(parse_fact_texts(f"AT({location})"), f"go to {location}", failed=False)
    return graph


def test_loop_detection_ignores_short_waits():
    assert build_transition_graph(*"abc").loop is None
    assert build_transition_graph(*"abcb").loop == (["go to c", "go to b"], 1)
    assert build_transition_graph(*"abab" * 2).loop.return_count == 3
    assert build_transition_graph(*"abbbb").loop is None
    assert build_transition_graph(*"abbbbb").loop == (["go to b"], 4)


def test_prompt_contains_scene_lookahead_and_memory(mock_server):
    mock_server.set_script(f"Action: {FORWARD}")
    decision = PolicyAgent(mock_server, "graph_in_graph", memory=True, recalls=["walk on"]).run_step()
    assert (decision.action, decision.source) == (FORWARD, "model")
    (prompt,) = mock_server.get_prompts()
    assert "Goal: fetch the cup\n\nScene:\nrobot: at door0\n" in prompt
    assert f"{FORWARD}\n  +at(robot, door1)\n" in prompt
    assert "went on with:\nwalk on\n" in prompt
    PolicyAgent(mock_server, "graph_in_graph", lookahead=False).run_step()
    assert "door1" not in mock_server.get_prompts()[-1]


def test_prompt_reports_loops_and_failures(mock_server):
    mock_server.set_script(f"Action: {FORWARD}", f"Action: {BACK}", f"Action: {FORWARD}")
    agent = PolicyAgent(mock_server, "graph_in_graph")
    for failed in (False, False, False, True):
        agent.run_step(failed=failed)
    _, before, looping, after_failure = mock_server.get_prompts()
    assert "loop" not in before
    assert f"come back to this state once, last by way of:\n{FORWARD}\n{BACK}\n" in looping
    assert "+at(robot, door1) (tried here)" in looping
    assert f"{FORWARD} (it failed)" in after_failure


def test_prompt_and_policy_state_sizes_are_bounded(mock_server):
    mock_server.set_script(f"Action: {FORWARD}")
    agent = PolicyAgent(mock_server, "graph_in_graph")
    agent.belief = type(agent.belief)(position=100)
    sizes = [len(json.dumps(agent.run_step().policy_state)) for _ in range(140)]
    assert len({len(prompt) for prompt in mock_server.get_prompts()[3:]}) == 1
    assert sizes[-1] == sizes[-10]


def test_candidate_actions_include_goal_objects_and_every_verb():
    actions = [f"{verb} book {n}" for verb in ("read", "take") for n in range(2000)] + [
        "cut tomato 1",
        "wait",
    ]
    candidates = select_candidate_actions(actions, GOAL, tried={"read book 0"})
    assert len(candidates) == MAX_LOOKAHEAD_ACTIONS
    assert {"cut tomato 1", "wait", "read book 1", "take book 0"} <= set(candidates)
    assert "read book 0" not in candidates


def test_large_scene_and_diff_text_is_bounded():
    many_facts = parse_fact_texts(*(f"ON(book{n}, shelf{n})" for n in range(5000)), "CUT(tomato1)")
    scene = format_scene_lines(many_facts, GOAL)
    assert "tomato1: cut" in scene
    assert len("\n".join(scene)) < 4000
    changes = [StateDiff(many_facts, ()), StateDiff(many_facts[:1], many_facts[1:2])]
    assert format_state_diff(changes[1], intersect_state_diffs(changes)) == "-on(book1, shelf1)"
    assert len(format_state_diff(changes[0], intersect_state_diffs(changes))) < 100
