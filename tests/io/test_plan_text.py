"""Plans are extracted from the files and logs of common planners, and from lists that people type."""

from random import Random

import pytest

from groundplan.errors import TooLarge
from groundplan.io.plan_text import MAX_PLAN_LINES, normalize_plan, parse_plan_text, parse_timed_step

PLAN_TEXTS = {
    "fast_downward": "(roll a b)\n(roll b c)\n; cost = 2 (unit cost)\n",
    "fast_downward_log": "INFO Running search.\n[t=0.01s, 9 KB] Solution found!\n[t=0.01s, 9 KB] Actual "
    "search time: 0.00s\nroll a b (1)\nroll b c (1)\n[t=0.01s, 9 KB] Plan length: 2 step(s).",
    "val_unordered": "10: (roll b c)\n9: (roll a b)",
    "popf_log": "Number of literals: 3\nb (1.000 | 1.000)\n; Plan found with metric 9.0\n0.000: (roll a c) "
    "[9.000]\n;;;; Solution Found\n; Time 0.00\n0.000: (roll a b)  [1.000]\n1.001: (roll b c)  [1.000]",
    "lpg": "; LPG-td-1.4\n; MakeSpan 2.00\n\n0.0003:   (ROLL A B) [1.0000])\n1.0005:   (ROLL B C) [1]",
    "lpg_log": "Plan computed:\n   Time: (ACTION) [action Duration; action Cost]\n 0.0000: (ROLL A B) "
    "[D:1.00; C:0.10]\n 1.0000: (ROLL B C) [D:1.00; C:0.10]\n\nSolution found:\nTotal time:      0.01",
    "ff_log": "ff: found legal plan as follows\n\nstep    0: ROLL A B\n        1: ROLL B C\n\ntime: 0.00",
    "plansys2": "0:\t(roll a b)\t[5]\r5.001:\t(roll b c)\t[5]\r",
    "markdown": "Plan:\n```pddl\n1. (roll a b)  # first\n1. (roll b c)\n```",
    "step_labels": "\ufeffStep 1: roll a b\r\nStep 2: roll b c\r\n",
    "one_line": "(roll a b) (roll b c)",
    "json": '["(roll a b)", "; comment", "(roll b c)"]',
}


@pytest.mark.parametrize("name", PLAN_TEXTS)
def test_planner_output_gives_same_steps(name):
    steps = parse_plan_text(PLAN_TEXTS[name])["plan"]
    assert [parse_timed_step(step).action.strip("()").lower() for step in steps] == ["roll a b", "roll b c"]
    assert normalize_plan(steps) == steps


def test_start_time_and_duration_are_kept():
    (step,) = normalize_plan([" 1.500:  (roll a b)  [2.25] ; comment"])
    assert parse_timed_step(step) == ("(roll a b)", 1.5, 2.25)


@pytest.mark.parametrize(
    "line", ["WALK(cup); GRAB(cup)", "WALK(cup #2.7)", "then roll", "(roll a", "GRAB (7)", "[WALK] <cup> (7)"]
)
def test_other_text_is_not_dropped_or_changed(line):
    assert normalize_plan([line, "# comment"]) == [line]


def test_random_lines_never_lose_a_step():
    rng = Random(0)
    pieces = ("0:", "1.", "-", " ", "(", ")", "[1]", "[", "a", "step", ",", "<", "\t", "1e9", "\r")
    for _ in range(3000):
        noise = "".join(rng.choices(pieces, k=rng.randrange(8)))
        assert "roll" in "".join(normalize_plan([f"{noise} (roll a b)"]))


def test_too_many_lines_are_refused():
    with pytest.raises(TooLarge, match="the limit is"):
        normalize_plan(["\n" * MAX_PLAN_LINES])
