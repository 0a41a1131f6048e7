"""Lists the objects and the applicable actions of a task's scene."""

from collections.abc import Sequence

from groundplan.api.inspection import ApplicableActionsResponse, ObjectEntry, ObjectsResponse
from groundplan.errors import create_field_error
from groundplan.logic.atoms import Action
from groundplan.logic.inspection import InspectableScene
from groundplan.logic.world import PreconditionError
from groundplan.pipeline.tasks import ActionsTask
from groundplan.planning.validation import validate_plan
from groundplan.runtime.deadline import Deadline


def list_objects(task: ActionsTask, query: str, limit: int, deadline: Deadline) -> ObjectsResponse:
    """Return up to `limit` objects and initial facts of the scene of `task` that contain `query`."""
    scene, query = _require_inspectable_scene(task, task.problem.scene), query.lower()
    objects = [entry for entry in scene.describe_objects() if query in f"{entry.name}\n{entry.type}".lower()]
    deadline.raise_if_expired()
    facts = sorted(text for text in map(str, scene.get_initial_facts()) if query in text.lower())
    return ObjectsResponse(
        objects=[ObjectEntry(**entry._asdict()) for entry in objects[:limit]],
        facts=facts[:limit],
        is_truncated=max(len(objects), len(facts)) > limit,
    )


def list_applicable_actions(
    task: ActionsTask, plan: Sequence[Action], query: str, limit: int, deadline: Deadline
) -> ApplicableActionsResponse:
    """Return up to `limit` actions that contain `query` and are applicable in `task` after `plan`.

    Raises InvalidRequest if a step of `plan` fails.
    """
    problem, query = task.get_bounded_problem(deadline), query.lower()
    verdict, node = validate_plan(problem, plan, deadline)
    if verdict.step is not None:
        raise create_field_error(f"plan[{verdict.step}]", str(verdict.reason))
    actions: list[str] = []
    for action in _require_inspectable_scene(task, problem.scene).get_candidate_actions(node.state):
        deadline.raise_if_expired()
        if query not in str(action).lower():
            continue
        try:
            problem.apply_action(node, action)
        except PreconditionError:
            continue
        if len(actions) == limit:
            return ApplicableActionsResponse(actions=actions, is_truncated=True)
        actions.append(str(action))
    return ApplicableActionsResponse(actions=actions, is_truncated=False)


def _require_inspectable_scene(task: ActionsTask, scene: object) -> InspectableScene:
    if not isinstance(scene, InspectableScene):
        raise create_field_error("world", f"the {task.world} world cannot list objects or actions")
    return scene
