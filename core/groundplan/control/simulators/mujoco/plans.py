"""Reads a symbolic plan as steps for one gripper, and derives the facts that it achieves."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from groundplan.control.simulators.mujoco.objects import SceneObject, get_object
from groundplan.errors import attribute_errors_to_field, create_field_error, format_unknown_name, quote_text
from groundplan.logic.atoms import Action, parse_action, parse_fact

Verb = Literal["GRAB", "PUTIN", "PUTBACK", "RELEASE", "OPEN", "CLOSE"]
Predicate = Literal["INSIDE", "ON", "OPEN", "CLOSED", "HOLDS", "RELEASED"]
MAX_MANIPULATION_STEPS = 30

_NAVIGATION_VERBS = ("WALK", "RUN", "FIND", "TURNTO", "LOOKAT", "NAVIGATE_TO")
_HAND_VERBS: dict[str, Verb] = {
    "GRASP": "GRAB",
    "PLACE_INSIDE": "PUTIN",
    "PLACE_ONTOP": "PUTBACK",
    "RELEASE": "RELEASE",
}
_VERBS: dict[str, Verb] = {
    "GRAB": "GRAB",
    "PUTIN": "PUTIN",
    "PUTBACK": "PUTBACK",
    "OPEN": "OPEN",
    "CLOSE": "CLOSE",
    **dict.fromkeys(["RELEASE", "DROP", "PUTOBJBACK"], "RELEASE"),
    **{f"{side}_{name}": verb for side in ("LEFT", "RIGHT") for name, verb in _HAND_VERBS.items()},
}
_PREDICATES: dict[str, Predicate] = {
    "INSIDE": "INSIDE",
    "ON": "ON",
    "ONTOP": "ON",
    "OPEN": "OPEN",
    "CLOSED": "CLOSED",
    **dict.fromkeys(["HOLDS", "HOLDS_RH", "HOLDS_LH", "HOLDING"], "HOLDS"),
}
_EFFECTS: dict[Verb, Predicate] = {
    "GRAB": "HOLDS",
    "PUTIN": "INSIDE",
    "PUTBACK": "ON",
    "RELEASE": "RELEASED",
    "OPEN": "OPEN",
    "CLOSE": "CLOSED",
}


class Step(NamedTuple):
    """A manipulation of `item`. `PUTIN` and `PUTBACK` have a `destination`."""

    verb: Verb
    item: SceneObject
    destination: SceneObject | None = None

    @property
    def effect(self) -> "GoalFact":
        """The fact that the step achieves."""
        return GoalFact(_EFFECTS[self.verb], self.item, self.destination)

    def __str__(self) -> str:
        return _format_call(self.verb, self.item, self.destination)


class GoalFact(NamedTuple):
    """A predicate on `item`. `INSIDE` and `ON` have a `support`."""

    predicate: Predicate
    item: SceneObject
    support: SceneObject | None = None

    def __str__(self) -> str:
        return _format_call(self.predicate, self.item, self.support)


FactSequence = Sequence[Sequence[GoalFact]]
"""Stages in order. The facts of a stage hold in the same state."""


def _format_call(name: str, *objects: SceneObject | None) -> str:
    return str(Action(name, tuple(item.name for item in objects if item)))


class _Resolver:
    """Resolves the objects of steps and facts, and checks their number and kind."""

    def __init__(self, objects: Mapping[str, SceneObject]) -> None:
        self._objects, self._numbered_names = objects, dict[SceneObject, str]()

    def resolve_arguments(self, predicate: Predicate, names: Sequence[str]) -> list[SceneObject]:
        """Return the objects `names` of a step that achieves `predicate`, or raise ValueError."""
        expected_count = 2 if predicate in ("INSIDE", "ON") else 1
        if len(names) != expected_count:
            raise ValueError(f"it has {len(names)} arguments; expected {expected_count}")
        items = [get_object(self._objects, name) for name in names]
        for item, name in zip(items, map(str.lower, names), strict=True):
            if "." in name and (other := self._numbered_names.setdefault(item, name)) != name:
                raise ValueError(f"{other!r} and {name!r} both mean {item.name!r}; set scene.objects")
        if len(set(items)) < len(items):
            raise ValueError(f"both arguments are {items[0].name!r}")
        kind = "articulated" if predicate in ("OPEN", "CLOSED") else "free"
        if items[0].kind != kind:
            joint = "free joint" if kind == "free" else "single hinge or slide joint with a range"
            options = [item.name for item in self._objects.values() if item.kind == kind]
            raise ValueError(
                f"{items[0].name!r} has no {joint}; these do: {', '.join(options[:20]) or 'none'}"
            )
        return items

    def resolve_fact(self, text: str) -> GoalFact:
        """Return the fact `text`, or raise ValueError."""
        name, arguments, is_positive = parse_fact(text)
        if name not in _PREDICATES:
            names = ", ".join(dict.fromkeys(_PREDICATES.values()))
            raise ValueError(
                f"{quote_text(text)} cannot be tested; expected one of {names}. For a distance, send "
                "goal_constraints or path_constraints"
            )
        predicate = _PREDICATES[name]
        if not is_positive:
            if predicate not in ("OPEN", "CLOSED"):
                raise ValueError("only OPEN and CLOSED can be negated")
            predicate = "CLOSED" if predicate == "OPEN" else "OPEN"
        arguments = arguments[-1:] if predicate == "HOLDS" else arguments  # The first is the character.
        return GoalFact(predicate, *self.resolve_arguments(predicate, arguments))


def parse_plan(plan: Sequence[str], objects: Mapping[str, SceneObject]) -> list[Step]:
    """Return the manipulation steps of the VirtualHome or BEHAVIOR `plan`, ordered for one gripper.

    Navigation is dropped. Those worlds' robots have two hands, so each `GRAB` is postponed until its object
    is put down, and so is each `CLOSE` in between. Raises InvalidRequest for a step that cannot be executed.
    """
    resolver, steps = _Resolver(objects), list[Step]()
    held: list[SceneObject] = []
    postponed_closes: list[Step] = []
    name_by_hand: dict[str, str] = {}
    for index, text in enumerate(plan):
        with attribute_errors_to_field(f"plan[{index}]"):
            name, arguments = parse_action(text)
            if name in _NAVIGATION_VERBS:
                continue
            if name not in _VERBS:
                raise ValueError(format_unknown_name("verb for an arm:", name, [*_VERBS, *_NAVIGATION_VERBS]))
            verb, hand = _VERBS[name], name.partition("_")[0]
            if "_PLACE_" in name:
                if hand not in name_by_hand:
                    raise ValueError(f"the {hand.lower()} hand holds nothing")
                arguments = (name_by_hand.pop(hand), *arguments)
            step = Step(verb, *resolver.resolve_arguments(_EFFECTS[verb], arguments))
            if verb == "GRAB":
                name_by_hand[hand] = arguments[0]
                if step.item in held:
                    raise ValueError(f"{step.item.name!r} is already held")
                held.append(step.item)
            elif verb == "CLOSE" and held:
                postponed_closes.append(step)
            elif verb == "OPEN" and (close := Step("CLOSE", step.item)) in postponed_closes:
                postponed_closes.remove(close)
            elif verb in ("OPEN", "CLOSE"):
                steps.append(step)
            elif step.item not in held:
                raise ValueError(f"{step.item.name!r} is not held; GRAB it first")
            else:
                held.remove(step.item)
                steps += [Step("GRAB", step.item), step]
                while postponed_closes and not held:
                    steps.append(postponed_closes.pop(0))
    if len(held) > 1:
        raise create_field_error("plan", f"it ends with {len(held)} objects held; the arm has one gripper")
    steps += [*postponed_closes, *(Step("GRAB", item) for item in held)]
    if len(steps) > MAX_MANIPULATION_STEPS:
        raise create_field_error(
            "plan", f"{len(steps)} manipulation steps; the limit is {MAX_MANIPULATION_STEPS}"
        )
    return steps


def list_goal_facts(
    steps: Sequence[Step], goals: Sequence[str], objects: Mapping[str, SceneObject]
) -> list[GoalFact]:
    """Return the last effect of `steps` on each object, and the facts `goals`. Raise InvalidRequest if
    invalid.
    """
    facts = {step.item: step.effect for step in steps}.values()
    return list(dict.fromkeys([*facts, *parse_facts(goals, objects, "goals")]))


def parse_facts(texts: Sequence[str], objects: Mapping[str, SceneObject], field: str) -> list[GoalFact]:
    """Return the facts `texts` about `objects`. An InvalidRequest names the entry of `field`."""
    resolver, facts = _Resolver(objects), []
    for index, text in enumerate(texts):
        with attribute_errors_to_field(f"{field}[{index}]"):
            facts.append(resolver.resolve_fact(text))
    return facts


def parse_avoid_entries(
    entries: Sequence[str], objects: Mapping[str, SceneObject]
) -> tuple[list[SceneObject], list[GoalFact]]:
    """Return the `objects` and the facts that the `avoid` `entries` name, or raise InvalidRequest."""
    resolver, items, facts = _Resolver(objects), [], []
    for index, text in enumerate(entries):
        with attribute_errors_to_field(f"avoid[{index}]"):
            if "(" in text:
                facts.append(resolver.resolve_fact(text))
            else:
                items.append(get_object(objects, text))
    return items, facts
