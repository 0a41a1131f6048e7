"""Parses the benchmark's action-sequencing prompts and formats answers for its scorer."""

import re
from collections import defaultdict
from collections.abc import Sequence
from json.encoder import encode_basestring_ascii

from msgspec.structs import replace

from groundplan.eai.prompt_text import split_sections
from groundplan.errors import attribute_errors_to_field
from groundplan.logic.atoms import Action
from groundplan.logic.goal import Goal
from groundplan.planning.problem import Problem
from groundplan.worlds.virtualhome.eai import prompt_parts as parts
from groundplan.worlds.virtualhome.eai.goal_grounding import ClassGoal, ground_goals
from groundplan.worlds.virtualhome.graph import SceneObject, normalize_class_name
from groundplan.worlds.virtualhome.partial_scene import PartialGraph
from groundplan.worlds.virtualhome.state import State
from groundplan.worlds.virtualhome.vocabulary import ROOM_CLASSES, parse_relation_name, parse_state_name

_HEADINGS = (
    *("Objects in the scene:", "The current environment state is", "Nodes:", "Edges:"),
    *("Node goals are:", "Edge goals are:", "Action goals are:", "Please output"),
)
_SEPARATOR = "-" * 17
_REQUIRED_ACTION_HEADING = "The following action(s) should be included:"
_NAME = r"([^(),|<>]{1,100})"
_OBJECT = re.compile(rf"{_NAME},\s*id:\s*(\d{{1,18}}),\s*properties:\s*(\[.*\])")
_NODE = re.compile(rf"{_NAME},\s*states:\s*(\[[^\]]*\]).*")
_EDGE = re.compile(rf"<{_NAME}>\s*\((\d{{1,18}})\) is (\w+) to <{_NAME}>\s*\((\d{{1,18}})\)")
_STEP = re.compile(r"""["'](\w++)["']\s*+:\s*+\[([^\[\]]*+)\]""")
_NODE_GOAL = re.compile(rf"{_NAME} is (\w+)")
_EDGE_GOAL = re.compile(rf"{_NAME} is (\w+) to {_NAME}")


def is_action_prompt(prompt: str) -> bool:
    """Return whether `prompt` has an action-sequencing goal heading."""
    return "Node goals are:" in prompt or "Edge goals are:" in prompt


def parse_action_prompt(prompt: str) -> Problem[State]:
    """Return the planning problem of the last task in `prompt`.

    Raises `InvalidRequest` if it is malformed.
    """
    task = prompt.rpartition("Input:")[2]  # The instructions before it quote the same headings.
    objects, _, nodes, edges, node_goals, edge_goals, action_goals = split_sections(task, _HEADINGS)
    with attribute_errors_to_field("prompt"):
        partial_graph = _parse_partial_graph(objects, nodes, edges)
        class_goals = [
            ClassGoal(parse_state_name(goal[2]), normalize_class_name(goal[1]))
            for goal in parts.match_lines(_NODE_GOAL, node_goals, "node goal")
        ] + [
            ClassGoal(
                parse_relation_name(goal[2]), normalize_class_name(goal[1]), normalize_class_name(goal[3])
            )
            for goal in parts.match_lines(_EDGE_GOAL, edge_goals, "edge goal")
        ]
    parts.check_prompt_size(partial_graph, len(class_goals))
    must_do = [
        parts.parse_alternatives(line)
        for line in parts.split_content_lines(action_goals.replace(_REQUIRED_ACTION_HEADING, ""))
    ]
    # The public layout prints each action goal twice. The final-phase one starts its goals with a blank line.
    is_final_phase = not "".join(node_goals.splitlines()[:2]).strip()
    if not is_final_phase and must_do[::2] == must_do[1::2]:
        must_do = must_do[::2]
    return parts.build_partial_problem(partial_graph, ground_goals(partial_graph, class_goals), must_do)


def format_action_task(partial_graph: PartialGraph, goal: Goal) -> str:
    """Return the task section of a prompt for `partial_graph` and `goal`, in the public layout."""
    objects = partial_graph.objects

    def format_edge(source: int, relation: str, target: int) -> str:
        a, b = objects[source], objects[target]
        relation_name = "NEAR" if relation == "CLOSE" else relation
        return f"<{a.class_name}> ({a.id}) is {relation_name} to <{b.class_name}> ({b.id})"

    object_lines = [
        f"{t.class_name}, id: {t.id}, properties: {sorted(t.properties)}" for t in objects.values()
    ]
    fully_observed = (objects[object_id] for object_id in sorted(partial_graph.fully_observed_ids))
    nodes = [
        f"{t.class_name}, states: {sorted(t.states)}, properties:{sorted(t.properties)}"
        for t in fully_observed
    ]
    goal_conditions = [
        (f.predicate, [name.rpartition(".")[0] for name in f.args]) for f in goal.facts if f.positive
    ]
    verbs = [[option.verb for option in required_action.options] for required_action in goal.must_do]
    action_lines = [delimiter.join(options) for options in verbs for delimiter in (" or ", "|")]
    blocks = [
        ["Input:", "The relevant objects in the scene are:", _HEADINGS[0], *object_lines, _SEPARATOR],
        [
            *_HEADINGS[1:3],
            *nodes,
            "",
            _HEADINGS[3],
            *(format_edge(*edge_triple) for edge_triple in partial_graph.edges),
            _SEPARATOR,
        ],
        [_HEADINGS[4], *(f"{k[0]} is {name}" for name, k in goal_conditions if len(k) == 1), _SEPARATOR],
        [
            _HEADINGS[5],
            *(f"{k[0]} is {name} to {k[1]}" for name, k in goal_conditions if len(k) == 2),
            _SEPARATOR,
        ],
        [
            _HEADINGS[6],
            *(
                [_REQUIRED_ACTION_HEADING, *action_lines, _SEPARATOR]
                if action_lines
                else ["There is no action requirement."]
            ),
        ],
    ]
    return "\n\n\n".join("\n".join(block) for block in blocks)


def parse_action_answer(text: str) -> list[str]:
    """Return the steps of the answer `text` in request syntax.

    Keys repeat, so a JSON parser would lose steps.
    """
    steps = []
    for verb, listing in _STEP.findall(text):
        words = [word for part in listing.split(",") if (word := part.strip(" \t\r\n\"'"))]
        steps.append(f"{verb}({', '.join('.'.join(words[i : i + 2]) for i in range(0, len(words), 2))})")
    return steps


def format_action_answer(problem: Problem[State], plan: Sequence[Action]) -> str:
    """Return `plan` as a JSON object with repeated keys.

    The prompt forbids an empty answer, so an empty `plan` becomes a FIND of the first object in `problem`.
    """
    objects = problem.scene.initial_state.graph.objects.values()
    object_names = (str(obj) for obj in objects if obj.id >= 0 and obj.class_name != "character")
    entries = []
    for verb, args in plan or [Action("FIND", (name,)) for name in object_names][:1]:
        words = [word for name in args for word in name.rsplit(".", 1)]
        names_and_ids = ", ".join(map(encode_basestring_ascii, words))
        entries.append(f'"{verb}": [{names_and_ids or " "}]')  # The scorer drops `[]`.
    return f"{{{', '.join(entries)}}}"


def _parse_partial_graph(objects: str, nodes: str, edges: str) -> PartialGraph:
    partial_graph = PartialGraph()
    for row in parts.match_lines(_OBJECT, objects, "object"):
        class_name = normalize_class_name(row[1])
        obj = SceneObject(
            int(row[2]), class_name, parts.parse_symbols(row[3]), frozenset(), class_name in ROOM_CLASSES
        )
        partial_graph.objects[obj.id] = obj
    for edge in parts.match_lines(_EDGE, edges, "edge"):
        source = partial_graph.get_or_add_object(normalize_class_name(edge[1]), int(edge[2]))
        partial_graph.add_edge(
            source,
            parse_relation_name(edge[3]),
            partial_graph.get_or_add_object(normalize_class_name(edge[4]), int(edge[5])),
        )
    parts.check_prompt_size(partial_graph)

    rows = defaultdict(list)
    for node in parts.match_lines(_NODE, nodes, "node"):
        rows[normalize_class_name(node[1])].append(
            frozenset(map(parse_state_name, parts.parse_symbols(node[2])))
        )
    for class_name in rows.keys() & {obj.class_name for obj in partial_graph.objects.values()}:
        # A row has no id, so each object of that class may have any of the listed states.
        instances, states = partial_graph.get_objects_by_class(class_name), rows[class_name]
        possible = frozenset().union(*states)
        for obj in instances:
            if possible != obj.states:
                partial_graph.objects[obj.id] = replace(obj, states=possible)
            if len(states) >= len(instances):
                partial_graph.fully_observed_ids.add(obj.id)
    return partial_graph
