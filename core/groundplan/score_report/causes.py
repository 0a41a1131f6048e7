"""Classifies the scorers' failure reasons into a few causes."""

import re

# The error type and the description of the first matching pattern are used.
_CAUSES = {
    r"^missing$": ("no_answer", "No answer"),
    r"^crashes": ("parse_error", "The answer crashes the official scorer"),
    r"(?i)^(absent or )?(unpars|notpars|pars)|omitted": (
        "parse_error",
        "The scorer cannot read the answer, or part of it",
    ),
    r"(?i)^(unknown action|h[au]llucination)": (
        "hallucination",
        "An action or object that the scorer does not know",
    ),
    r"(?i)^(wrong number|arguments)": ("parse_error", "A wrong number of arguments"),
    r"^identical to the gold": (
        "identical_to_gold",
        "The plan equals the gold program, which the scorer does not count",
    ),
    r"^0 (of \d+ )?goals missed": ("wrong_goals", "Surplus goals"),
    r"goals missed, 0 ": ("wrong_goals", "Missed goals"),
    r"goals missed": ("wrong_goals", "Missed and surplus goals"),
    r"^(runs, but|GoalUnreachable|goal not met)": ("unmet_goal", "Every step runs, but a goal is not met"),
    r"^no plan": ("wrong_operators", "No plan can be made of the operators"),
    r"differs": ("wrong_operators", "An operator differs from the benchmark's"),
    r"(?i)missing_step": ("missing_step", "A step is missing"),
    r"(?i)wrong_(temporal_)?order": ("wrong_order", "Steps are in the wrong order"),
    r"(?i)affordance": ("affordance", "An object does not afford its action"),
    r"(?i)additional_step": ("additional_step", "A step is not needed"),
}


def classify_failure(reason: str) -> str:
    """Return the cause category of the scorer's failure `reason`."""
    return _find_cause(reason)[1]


def get_error_type(reason: str) -> str:
    """Return the error type of the scorer's failure `reason`, spelled as in `/v1/rewards` if it has one."""
    return _find_cause(reason)[0]


def _find_cause(reason: str) -> tuple[str, str]:
    causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, reason))
    return next(causes, ("failed_step", "A step fails"))
