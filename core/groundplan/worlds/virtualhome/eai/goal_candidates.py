"""The goals that a prompt's few objects afford, each with features for the ranker."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from groundplan.language.interpreter import InstructionInterpreter
from groundplan.language.tokenizer import tokenize_instruction
from groundplan.language.verbs import iter_verb_forms
from groundplan.logic.atoms import Fact
from groundplan.worlds.virtualhome.effects import CLEANING_VERBS
from groundplan.worlds.virtualhome.graph import SceneGraph, SceneObject
from groundplan.worlds.virtualhome.language.intents import Intent, Topic
from groundplan.worlds.virtualhome.language.mapper import HouseMapper
from groundplan.worlds.virtualhome.language.vocabulary import SCRIPT_VERB_BY_ACTION, VERBS, get_constraint
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE, POSTURES

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

_MAX_OBJECT_COUNT = 30
# A feature is repeated for each form of goal at this weight: what holds for all forms transfers to new tasks.
_SPECIFIC_WEIGHT = 0.3
# Verbs that leave no fact in the scene, so that only `must_do` can request them.
_ACTION_FORMS = (
    *("WATCH|LOOKAT", "|".join(CLEANING_VERBS), "TOUCH", "READ", "DRINK", "EAT", "CUT", "POUR", "TYPE"),
    *("GRAB", "GREET", "SQUEEZE", "SLEEP"),
)
_FORM_BY_ACTION = SCRIPT_VERB_BY_ACTION | {"sit": "SITTING", "lie": "LYING", "sleep": "SLEEP", "pour": "POUR"}
_TEMPLATES = {
    **{"ON": "turn on the {}", "OFF": "turn off the {}", "OPEN": "open the {}", "CLOSED": "close the {}"},
    **{"PLUGGED_IN": "turn on the {}", "CLEAN": "clean the {}", "SITTING": "sit down", "LYING": "lie down"},
    **{"HOLDS_RH": "pick up the {}", "HOLDS_LH": "pick up the {}", "robot ON": "sit on the {}"},
    **{"robot INSIDE": "go to the {}", "robot CLOSE": "go to the {}", "robot FACING": "look at the {}"},
    **{"put ON": "put the {} on the {}", "put INSIDE": "put the {} in the {}"},
}

Objects = tuple[SceneObject, ...]


@dataclass(frozen=True)
class GoalCandidate:
    """`label` is written as in an example, with class names. `form` is the goal without its `objects`."""

    form: str
    objects: Objects
    label: str
    is_action: bool
    features: dict[str, float]

    @property
    def target(self) -> tuple[str, str] | None:
        """For a relation, its name and the class that it points to."""
        is_relation = self.objects and self.form not in OPPOSITE
        return (self.form.split()[-1], self.objects[-1].class_name) if is_relation else None


class _TextEvidence:
    """What one text, the title or the description, names and requests."""

    def __init__(self, mapper: HouseMapper, text: str, encoder: "SentenceEncoder") -> None:
        house, words = mapper.scene, tokenize_instruction(text)
        steps = InstructionInterpreter(mapper).ground_leniently(text).steps
        self.vector = encoder.encode([text.lower()])[0]
        self.named_classes = {name for _, types in house.names.iter_names(words) for name in types}
        actions = (VERBS.get(form, "") for step in steps for form in iter_verb_forms(step.command.verb))
        self.verbs = {_FORM_BY_ACTION.get(action) for action in actions}
        intents = [intent for step in steps for intent in step.effects if not intent.is_forbidden]
        self.last_index = len(intents) - 1
        self.indices: dict[tuple[str, Objects], int] = {}
        self.last_indices: dict[SceneObject, int] = {}
        for index, intent in enumerate(intents):
            objects = tuple(map(house.get_object, intent.entities))
            self.indices |= dict.fromkeys(_get_supported_forms(intent, objects), index)
            self.last_indices |= dict.fromkeys(objects, index)

    def extract_features(self, form: str, objects: Objects) -> dict[str, float]:
        index = self.indices.get((form, objects))
        is_requested = index is not None
        features = {
            "says": is_requested,
            "says the relation": (f"exact {form}", objects) in self.indices,
            "says last": index == self.last_index,
            "says last of it": bool(objects) and is_requested and index == self.last_indices.get(objects[0]),
            "says the opposite": index is not None
            and self.indices.get((OPPOSITE.get(form, ""), objects), -1) > index,
            "says something else": not is_requested and bool(self.indices),
            "says something else of it": not is_requested
            and bool(objects)
            and objects[-1] in self.last_indices,
            "has the verb": not objects and not self.verbs.isdisjoint(form.split("|")),
            "names it": bool(objects) and objects[-1].class_name in self.named_classes,
            "names both": len(objects) == 2 and objects[0].class_name in self.named_classes,
            "switches it on": bool(objects) and ("ON", objects[-1:]) in self.indices,
        }
        return {name: 1.0 for name, value in features.items() if value}


def _get_supported_forms(intent: Intent, objects: Objects) -> list[tuple[str, Objects]]:
    match intent.topic:
        case Topic.STATE | Topic.KEEP | Topic.LEAVE | Topic.PROCESS:
            return [(intent.name, objects[-1:])]
        case Topic.PLACE:  # labels say ON for much that goes into a machine
            return [("put ON", objects), ("put INSIDE", objects), (f"exact put {intent.name}", objects)]
        case Topic.CARRY if intent.name in ("hold", *HANDS):
            return [(hand, objects) for hand in HANDS]
        case Topic.POSTURE:
            return [(intent.name, ()), ("robot ON", objects)]
        case Topic.VISIT | Topic.FACE | Topic.FIND:
            return [(f"robot {intent.name}", objects)]
        case Topic.ACT:
            implied = {"WATCH": ["robot FACING"], "READ": HANDS, "DRINK": HANDS, "TOUCH": ["robot CLOSE"]}
            actions = [(form, ()) for form in _ACTION_FORMS if intent.name in form.split("|")]
            return [*actions, *((form, objects) for form in implied.get(intent.name, ()))]
    return []


def _is_afforded(name: str, obj: SceneObject) -> bool:
    constraint = get_constraint(name)
    return constraint.is_satisfied_by(obj) if constraint else not obj.is_room


def _iter_afforded_forms(objects: list[SceneObject]) -> Iterator[tuple[str, Objects]]:
    items = [obj for obj in objects if not obj.is_room]
    yield from (("robot INSIDE", (obj,)) for obj in objects if obj.is_room)
    for obj in items:
        for form in ("ON", "OFF", "OPEN", "CLOSED", "PLUGGED_IN", "CLEAN", *HANDS):
            if _is_afforded(form, obj):
                yield form, (obj,)
        yield from ((form, (obj,)) for form in ("robot CLOSE", "robot FACING"))
        if _is_afforded("SITTING", obj):
            yield "robot ON", (obj,)
        if not obj.properties.isdisjoint(("SURFACES", "CONTAINERS")):
            for content in items:
                if content is not obj and _is_afforded("GRAB", content):
                    yield from ((form, (content, obj)) for form in ("put ON", "put INSIDE"))
    for form in (*POSTURES, *_ACTION_FORMS):
        if any(_is_afforded(form.partition("|")[0], obj) for obj in items):
            yield form, ()


def _format_label(form: str, objects: Objects) -> str:
    if form in _ACTION_FORMS:
        return form
    is_about_robot = form in (*POSTURES, *HANDS) or form.startswith("robot")
    return str(
        Fact(form.split()[-1], ("character",) * is_about_robot + tuple(obj.class_name for obj in objects))
    )


def _get_form_family(form: str) -> str:
    if form in _ACTION_FORMS:
        return "act"
    return (
        "state" if form in OPPOSITE else "posture" if form in POSTURES else form.replace("_", " ").split()[0]
    )


def generate_candidates(
    graph: SceneGraph, instruction: str, title: str, encoder: "SentenceEncoder"
) -> list[GoalCandidate]:
    """Return the goals that the objects of `graph` afford, with the evidence of `instruction` and `title`."""
    mapper = HouseMapper(graph)
    sources = {
        "title": _TextEvidence(mapper, title or instruction, encoder),
        "text": _TextEvidence(mapper, instruction or title, encoder),
    }
    objects = [obj for obj in graph.objects.values() if obj is not graph.robot]
    objects.sort(
        key=lambda obj: all(obj.class_name not in source.named_classes for source in sources.values())
    )
    objects = objects[:_MAX_OBJECT_COUNT]
    names = {obj: mapper.scene.names.get_spoken_name(obj.class_name) for obj in objects}
    vectors = dict(zip(objects, encoder.encode(list(names.values())), strict=True))
    similarities = {
        name: {obj: float(vectors[obj] @ source.vector) for obj in objects}
        for name, source in sources.items()
    }
    candidates = []
    for form, arguments in _iter_afforded_forms(objects):
        evidence = {"": 1.0}
        predicate = form.partition("|")[0].split()[-1]
        subjects = arguments[-1:] or tuple(obj for obj in objects if _is_afforded(predicate, obj))
        for name, source in sources.items():
            evidence |= {
                f"{name} {key}": value for key, value in source.extract_features(form, arguments).items()
            }
            best = max((value for obj, value in similarities[name].items() if not obj.is_room), default=0.0)
            similarity = max(similarities[name][obj] for obj in subjects)
            evidence[f"{name} near"] = 2 * similarity
            evidence[f"{name} nearest"] = max(0.0, 1 - 6 * max(0.0, best - similarity))
            if len(arguments) < 2:
                text = _TEMPLATES.get(form, predicate.lower()).format(*(names[obj] for obj in arguments))
                evidence[f"{name} alike"] = 2 * float(encoder.encode([text])[0] @ source.vector)
        evidence |= _extract_object_features(form, arguments, objects)
        label = _format_label(form, arguments)
        features = evidence | {label: _SPECIFIC_WEIGHT}
        for scope in (_get_form_family(form), form):
            features |= {f"{scope}: {key}": _SPECIFIC_WEIGHT * value for key, value in evidence.items()}
        candidates.append(GoalCandidate(form, arguments, label, form in _ACTION_FORMS, features))
    return candidates


def _extract_object_features(form: str, arguments: Objects, objects: list[SceneObject]) -> dict[str, float]:
    """A prompt lists what its task changes, so a listed machine that is off is likely to be switched on."""
    if not arguments:
        return {}
    obj = arguments[-1]
    rival_count = sum(other.properties >= obj.properties & {"HAS_SWITCH", "GRABBABLE"} for other in objects)
    features = {
        "holds already": form in obj.states,
        "is off": "OFF" in obj.states,
        "is a machine": {"HAS_SWITCH", "CONTAINERS"} <= obj.properties,
        "has a switch": "HAS_SWITCH" in obj.properties,
        "is portable": "GRABBABLE" in obj.properties,
        "has a screen": "LOOKABLE" in obj.properties,
        "has no rival": rival_count == 1,
    }
    return {name: 1.0 for name, value in features.items() if value}
