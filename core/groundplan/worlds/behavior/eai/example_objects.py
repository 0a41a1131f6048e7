"""Converts between a scene and the objects that an example stores."""

from collections import defaultdict

from groundplan.language.example_index import ExampleObject
from groundplan.logic.atoms import Fact, parse_fact
from groundplan.worlds.behavior.language.object_index import ObjectIndex
from groundplan.worlds.behavior.objects import SceneObject, strip_instance_number


def parse_label_fact(text: str) -> Fact:
    """Return the fact `text`.

    Unlike a scene, it keeps `touching`, which the benchmark tells from `nextto`.
    """
    fact = parse_fact(text)
    return fact._replace(predicate=fact.predicate.lower())


def to_example_objects(scene: ObjectIndex) -> tuple[ExampleObject, ...]:
    """Return the objects and facts of `scene`.

    Equal scenes give equal results, in whatever order they came.
    """
    facts = defaultdict(list)
    for fact in sorted(scene.facts):
        facts[fact.args[0]].append(str(fact))
    return tuple(
        ExampleObject(name, tuple(sorted(obj.properties)), tuple(facts[name]))
        for name, obj in sorted(scene.objects.items())
    )


def from_example_objects(objects: tuple[ExampleObject, ...]) -> ObjectIndex:
    """Return the scene that `objects` store."""
    return ObjectIndex(
        (
            SceneObject(obj.kind, strip_instance_number(obj.kind), frozenset(obj.properties))
            for obj in objects
        ),
        (parse_label_fact(fact) for obj in objects for fact in obj.states),
    )
