"""Published scores. Unless noted, the source is the paper of AxisTilted2, the NeurIPS 2025
challenge winner.
"""

from typing import NamedTuple

MODULES = {
    "gi": ("Goal interpretation", "F1"),
    "sd": ("Subgoal decomposition", "task success"),
    "as": ("Action sequencing", "task success"),
    "tm": ("Transition modeling", "mean of F1 and planner success"),
}
WORLDS = {"virtualhome": "VirtualHome", "behavior": "BEHAVIOR"}


class PublishedScore(NamedTuple):
    """One system's published score on a task set."""

    name: str
    tasks: str
    seen_status: str
    """`seen` if the system had the tasks' labels or was tuned on their wording, otherwise `unseen`."""
    score: float


_WINNER, _PROMPTED = "Challenge winner", "Winner's best prompted model"
_PUBLISHED = {
    "virtualhome": [
        (_PROMPTED, "public", "unseen", {"gi": 55.3, "sd": 91.4, "as": 72.6}),
        ("Best on the leaderboard", "public", "unseen", {"as": 73.4}),
        (_WINNER, "hidden set", "unseen", {"gi": 65.4, "sd": 78.7, "as": 82.6}),
        (_WINNER, "hidden set", "seen", {"tm": 99.9}),  # Both sets contain the same operators.
        ("GPT-5-mini", "hidden set", "unseen", {"gi": 34.6, "sd": 71.1, "as": 71.0, "tm": 58.2}),
    ],
    "behavior": [
        (_WINNER, "public", "seen", {"gi": 99.6, "sd": 97.0, "as": 98.0, "tm": 99.5}),
        ("GPT-5-mini", "public", "unseen", {"gi": 78.6, "sd": 50.0, "as": 68.0, "tm": 80.0}),
    ],
}


def get_published_scores(world: str, module: str) -> list[PublishedScore]:
    """Return the published scores for `module` in `world`."""
    rows = _PUBLISHED[world]
    return [
        PublishedScore(system_name, tasks, seen_status, scores[module])
        for system_name, tasks, seen_status, scores in rows
        if module in scores
    ]
