"""The simulator of the 50 Meta-World tasks."""

from groundplan.api.trajectories import MetaWorldScene, TrajectoryRequest
from groundplan.control.simulators.metaworld.environment import TASK_NAMES
from groundplan.control.simulators.metaworld.simulation import MetaWorldSimulation
from groundplan.errors import create_field_error, format_unknown_name


def create_simulation(request: TrajectoryRequest) -> MetaWorldSimulation:
    """Return a simulation of `request.scene`, or raise InvalidRequest for an unknown task."""
    scene = request.scene
    assert isinstance(scene, MetaWorldScene)
    if scene.task not in TASK_NAMES:
        raise create_field_error("scene.task", format_unknown_name("task", scene.task, TASK_NAMES))
    return MetaWorldSimulation(scene.task, scene.seed)
