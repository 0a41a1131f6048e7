"""Executes an exported tree in BehaviorTree.CPP."""

from xml.etree import ElementTree

import pytest


def tick_tree(
    xml, check_condition=lambda text: True, get_tick_count=lambda text: 1, on_end=lambda text: None
):
    """Tick the tree `xml` until it ends, and return its status and its `(event, step)` pairs in order.

    A step runs for `get_tick_count(step)` ticks.
    """
    bt = pytest.importorskip("behaviortreepy")
    factory, events, remaining_ticks = bt.BehaviorTreeFactory(), [], {}

    def start_action(node):
        events.append(("start", node.name()))
        remaining_ticks[node.uid()] = get_tick_count(node.name())
        return bt.NodeStatus.RUNNING

    def continue_action(node):
        remaining_ticks[node.uid()] -= 1
        if remaining_ticks[node.uid()]:
            return bt.NodeStatus.RUNNING
        events.append(("end", node.name()))
        on_end(node.name())
        return bt.NodeStatus.SUCCESS

    def tick_condition(node):
        return bt.NodeStatus.SUCCESS if check_condition(node.name()) else bt.NodeStatus.FAILURE

    for model in ElementTree.fromstring(xml).find("TreeNodesModel"):
        if model.tag == "Action":
            factory.register_simple_stateful_action(model.get("ID"), start_action, continue_action)
        else:
            factory.register_simple_condition(model.get("ID"), tick_condition)
    return factory.create_tree_from_text(xml).tick_while_running(0).name, events
