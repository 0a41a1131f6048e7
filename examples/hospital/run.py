"""From an instruction to a behavior tree, with replanning at a blocked corridor: python run.py [URL]"""

import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from behaviortreepy import BehaviorTreeFactory, NodeStatus

from groundplan import Client, UploadedScene

HERE = Path(__file__).parent
INSTRUCTION = "Bring the blue tray to room 3"
AVOID = ["isolation_ward"]
MAX_TREE_COUNT = 5


class SimulatedRobot:
    """Stands in for a robot. The service predicts each step's effects, in place of sensors."""

    def __init__(self, client: Client, scene: UploadedScene) -> None:
        self.client, self.scene = client, scene

    def execute_step(self, node: Any) -> NodeStatus:
        """Execute the step that `node` names, and update the scene."""
        response = self.client.verify(self.scene, [], [node.name()], changes=True)
        if response.verdict.status == "rejected":
            print(f"FAILED  {node.name()}: {response.verdict.reason}")
            return NodeStatus.FAILURE
        print(f"ok      {node.name()}")
        (change,) = response.changes
        self.scene = self.scene.changed(added=change.added, removed=change.removed)
        if "(in tray_1 pharmacy)" in change.removed:
            print("A bed now blocks the corridor to east_hall.")
            self.scene = self.scene.changed(added="(blocked lobby east_hall)")
        return NodeStatus.SUCCESS

    def check_condition(self, node: Any) -> NodeStatus:
        """Return whether the condition that `node` names holds in the scene."""
        if self.client.verify(self.scene, [node.name()], []).verdict.status == "verified":
            return NodeStatus.SUCCESS
        print(f"FALSE   {node.name()}")
        return NodeStatus.FAILURE

    def run_tree(self, xml: str) -> bool:
        """Tick the tree `xml` in BehaviorTree.CPP until it ends, and return whether it succeeded."""
        factory = BehaviorTreeFactory()
        factory.register_simple_condition("CheckCondition", self.check_condition)
        for model in ElementTree.fromstring(xml).iterfind("TreeNodesModel/Action"):
            factory.register_simple_action(model.get("ID"), self.execute_step)
        return bool(factory.create_tree_from_text(xml).tick_while_running() == NodeStatus.SUCCESS)


with Client(sys.argv[1] if len(sys.argv) > 1 else None) as client:
    robot = SimulatedRobot(client, client.upload(HERE / "scene.json", domain=HERE / "domain.pddl"))
    answer = client.plan(robot.scene, INSTRUCTION, avoid=AVOID, export="behaviortree")
    print(f"{INSTRUCTION!r} means {' '.join(answer.goals)}. The plan takes {answer.makespan} s.")
    print(tree := answer.export)
    for _ in range(MAX_TREE_COUNT):
        if robot.run_tree(str(tree)):
            print("Delivered.")
            break
        print("Replanning.")
        tree = client.actions(robot.scene, answer.goals, avoid=answer.avoid, export="behaviortree").export
    else:
        sys.exit(f"{MAX_TREE_COUNT} trees failed.")
