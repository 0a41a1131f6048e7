"""Merges the labels of similar examples, and grounds them in a house."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from groundplan.language.example_index import Example, Match
from groundplan.logic.atoms import parse_action, parse_fact
from groundplan.logic.interpretation import Interpretation

_INVERSE_TEMPERATURE = 40.0

NameResolver = Callable[[str], object | None]
"""Returns the object for a name in a label, or None to drop that label."""


def vote_labels(matches: Sequence[Match], listed_classes: Collection[str] = ()) -> Example:
    """Return the best of `matches`, with the labels that have a weighted majority.

    An example that lacks one of a prompt's `listed_classes` abstains on the labels about that class.
    """
    best = matches[0]
    weights = [math.exp(_INVERSE_TEMPERATURE * (match.similarity - best.similarity)) for match in matches]
    example_classes = [{obj.kind for obj in match.example.objects} for match in matches]

    def select_labels(field: str) -> tuple[str, ...]:
        votes: dict[str, float] = defaultdict(float)
        for weight, (example, _) in zip(weights, matches, strict=True):
            for label in dict.fromkeys(getattr(example, field)):
                votes[label] += weight
        labels = []
        for label, support in votes.items():
            classes = set(parse_fact(label).args if field == "goals" else ()).intersection(listed_classes)
            turnout = sum(
                weight
                for weight, present in zip(weights, example_classes, strict=True)
                if not present or classes <= present
            )
            if support >= 0.5 * max(turnout, 0.2 * sum(weights)):
                labels.append(label)
        return tuple(labels)

    voted = replace(best.example, **{field: select_labels(field) for field in ("goals", "must_do", "avoid")})
    return voted if voted.goals or voted.must_do else best.example


def ground_labels(example: Example, resolve_name: NameResolver, confidence: float) -> Interpretation:
    """Return the labels of `example`, with each name replaced by `resolve_name`'s object."""

    def ground_names(names: tuple[str, ...]) -> tuple[str, ...] | None:
        objects = [resolve_name(name) for name in names]
        return None if None in objects else tuple(map(str, objects))

    def ground_fact(label: str) -> str | None:
        if "(" not in label:  # an object to avoid
            return "".join(ground_names((label,)) or ())
        fact = parse_fact(label)
        return str(fact._replace(args=args)) if (args := ground_names(fact.args)) else None

    def ground_action(label: str) -> str | None:
        action = parse_action(label)
        if not action.args:
            return action.verb
        return str(action._replace(args=args)) if (args := ground_names(action.args)) else None

    must_do = ("|".join(filter(None, map(ground_action, label.split("|")))) for label in example.must_do)
    goals, avoid, *stages = (
        tuple(dict.fromkeys(filter(None, map(ground_fact, labels))))
        for labels in (example.goals, example.avoid, *example.ordered_goals)
    )
    return Interpretation(
        goals,
        tuple(filter(None, must_do)),
        avoid,
        min(confidence, 1.0),
        "library",
        ordered_goals=tuple(filter(None, stages)),
    )
