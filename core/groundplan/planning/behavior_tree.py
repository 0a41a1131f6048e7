"""Formats a partially ordered plan as BehaviorTree.CPP v4 XML.

An action node's `ID` is its verb, and every condition node has the `ID` `CheckCondition`. A node's `name`
is the whole step or condition. Nodes have no ports, so they can be registered as simple nodes.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from groundplan.runtime.deadline import Deadline

BEHAVIOR_TREE = "behaviortree"
"""The value of the request field `export`."""
_CONDITION_ID = "CheckCondition"
_TREE_ID = "Plan"
_MAX_PARALLEL_DEPTH = 20  # The XML parser of BehaviorTree.CPP limits the nesting depth.


class TreeStep(NamedTuple):
    """A step's `verb` and `text`, with the conditions to check before and after it."""

    verb: str
    text: str
    preconditions: Sequence[str] = ()
    postconditions: Sequence[str] = ()
    predecessors: int = -1
    """A bitset of the indexes of earlier steps that must end before this one starts. By default, all."""
    delay_ms: int = 0


def format_behavior_tree(steps: Sequence[TreeStep], goals: Iterable[str], deadline: Deadline) -> str:
    """Return a tree that executes `steps`, in parallel where their order allows, and then checks `goals`."""
    levels: list[
        int
    ] = []  # Each is a bitset of the steps whose longest chain of predecessors is equally long.
    order = []
    for index, step in enumerate(steps):
        deadline.raise_if_expired()
        level = next((i + 1 for i in reversed(range(len(levels))) if levels[i] & step.predecessors), 0)
        levels += [0] * (level == len(levels))
        levels[level] |= 1 << index
        order.append((level, index))
    nodes = [*_iter_nodes(steps, [index for _, index in sorted(order)], 0, deadline)]
    nodes += _create_conditions(goals)
    root = Element("root", BTCPP_format="4", main_tree_to_execute=_TREE_ID)
    root.append(
        _create_parent("BehaviorTree", [_create_parent("Sequence", nodes or [Element("AlwaysSuccess")])])
    )
    root[0].set("ID", _TREE_ID)
    models = [Element("Action", ID=verb) for verb in sorted({step.verb for step in steps})]
    root.append(_create_parent("TreeNodesModel", [*models, Element("Condition", ID=_CONDITION_ID)]))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _iter_nodes(
    steps: Sequence[TreeStep], indexes: list[int], depth: int, deadline: Deadline
) -> Iterator[Element]:
    """Yield the children of a `Sequence` for the topologically sorted `indexes` of `steps`.

    A tree cannot express every partial order, so a `Parallel` node may make a step wait longer than it must.
    """
    while indexes:
        deadline.raise_if_expired()
        branches = _find_parallel_prefix(steps, indexes) if depth < _MAX_PARALLEL_DEPTH else []
        if branches:
            sequences = (_iter_nodes(steps, branch, depth + 1, deadline) for branch in branches)
            node = _create_parent("Parallel", [_create_parent("Sequence", nodes) for nodes in sequences])
            node.attrib |= {"success_count": str(len(branches)), "failure_count": "1"}
            yield node
        else:
            step = steps[indexes[0]]
            if step.delay_ms:
                yield Element("Sleep", msec=str(step.delay_ms))
            yield from _create_conditions(step.preconditions)
            yield Element("Action", ID=step.verb, name=step.text)
            yield from _create_conditions(step.postconditions)
        indexes = indexes[sum(map(len, branches)) or 1 :]


def _find_parallel_prefix(steps: Sequence[TreeStep], indexes: list[int]) -> list[list[int]]:
    """Return the mutually independent groups of the longest prefix of `indexes` that has at least two."""
    components: list[int] = []
    result: list[int] = []
    for position, index in enumerate(indexes):
        predecessors = steps[index].predecessors
        merged = sum(component for component in components if component & predecessors) | 1 << index
        components = [*(component for component in components if not component & merged), merged]
        if len(components) > 1:
            result = components
        elif position == 1:
            break
    return sorted([index for index in indexes if component >> index & 1] for component in result)


def _create_conditions(texts: Iterable[str]) -> list[Element]:
    return [Element("Condition", ID=_CONDITION_ID, name=text) for text in texts]


def _create_parent(tag: str, children: Iterable[Element]) -> Element:
    parent = Element(tag)
    parent.extend(list(children))
    return parent
