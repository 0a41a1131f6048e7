"""The benchmark's 100 tasks, their human-annotated plans, and random variants of the tasks."""

import json
import re
from random import Random

from groundplan.eai.bddl import Bddl
from groundplan.eai.behavior.simulator import Simulator
from groundplan.eai.wheel import Wheel
from groundplan.io.sexpr import format_expression
from groundplan.worlds.behavior.activity import Activity
from groundplan.worlds.behavior.eai.action_prompts import split_action_prompt
from groundplan.worlds.behavior.eai.official_prompts import OfficialPrompts
from groundplan.worlds.behavior.objects import is_robot, strip_instance_number
from groundplan.worlds.behavior.parser import parse_object_declarations
from groundplan.worlds.behavior.syntax import Tree, parse_bddl

_LOCATION_PREDICATES = ("inside", "ontop", "onfloor")


def load_public_activities(wheel: Wheel, bddl: Bddl) -> dict[str, Activity]:
    """Return the public activities of `wheel` and `bddl` by identifier.

    Terms are matched to objects by position, since a prompt lists objects in the problem's declaration order.
    """
    demos, activities = json.loads(wheel.read_text("behavior_eval/data/demo_stats.json")), {}
    for identifier, prompt in sorted(OfficialPrompts(wheel).load_stored_prompts("as").items()):
        text = bddl.problems[title := demos[identifier]["task"]]
        instances = (
            declaration.name
            for declaration in parse_object_declarations(_get_section(parse_bddl(text), ":objects")[1:])
        )
        names = re.findall(r"'name': '(.+?)'", split_action_prompt(prompt).objects)
        activities[identifier] = Activity(
            title, text, dict(zip((i for i in instances if not is_robot(i)), names, strict=True))
        )
    return activities


def load_public_prompts(wheel: Wheel, bddl: Bddl, module: str) -> dict[str, str]:
    """Return the prompts of `module` (`gi`, `sd`, `as` or `tm`) by identifier.

    Those for `sd` and `as` are regenerated from `bddl`, so that their goals match the scorer's; the others
    come from `wheel`.
    """
    official = OfficialPrompts(wheel)
    if module not in ("sd", "as"):
        return official.load_stored_prompts(module)
    complete_prompt = official.prepend_subgoal_rules if module == "sd" else str
    return {
        task: complete_prompt(texts[module])
        for task, texts in Simulator(load_public_activities(wheel, bddl)).generate_prompts().items()
    }


def perturb_activity(activity: Activity, rng: Random) -> Activity:
    """Return a variant of `activity` sampled with `rng`: new instance numbers, up to two duplicated objects,
    and random locations for some movable objects.
    """
    tree, names = parse_bddl(activity.bddl), dict(activity.names)
    objects, init = _get_section(tree, ":objects"), _get_section(tree, ":init")
    location_facts = [fact for fact in init[1:] if fact[0] in _LOCATION_PREDICATES and not is_robot(fact[1])]
    supports = {fact[2] for fact in location_facts}
    movable_facts = [fact for fact in location_facts if fact[1] not in supports]
    locations = sorted({(fact[0], fact[2]) for fact in location_facts})
    for _, instance, _ in rng.sample(movable_facts, min(len(movable_facts), rng.randint(0, 2))):
        category = strip_instance_number(instance)
        same_category = [name for name in names if strip_instance_number(name) == category]
        names[duplicate := f"{category}_{len(same_category) + 1}"] = names[instance]
        objects.insert(objects.index(same_category[-1]) + 1, duplicate)
        copies = [
            [duplicate if word == instance else word for word in fact]
            for fact in init[1:]
            if fact[1] == instance
        ]
        init += copies
        movable_facts += [fact for fact in copies if fact[0] in _LOCATION_PREDICATES]
    for fact in movable_facts:
        if rng.random() < 0.5:
            fact[0], fact[2] = rng.choice(locations)
    numbers = rng.sample(range(100, 1000), len(names))
    renamed = {
        i: f"{strip_instance_number(name)}_{n}" for (i, name), n in zip(names.items(), numbers, strict=True)
    }
    return Activity(activity.title, format_expression(tree), renamed)


def _get_section(problem: Tree, heading: str) -> Tree:
    return next(part for part in problem if isinstance(part, list) and part[0] == heading)
