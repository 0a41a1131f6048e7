"""The solver `policy`, and its file format."""

import numpy as np
import pytest

pytest.importorskip("metaworld")

from groundplan.api.cost_programs import CostProgram
from groundplan.api.trajectories import TrajectoryRequest
from groundplan.config.settings import Settings
from groundplan.control.policies import ControlPolicy, PolicyMetadata, load_policies, select_policy
from groundplan.control.solving import find_trajectory
from groundplan.errors import InvalidRequest, NoTrajectory
from groundplan.language.example_index import ExampleIndex
from groundplan.runtime.deadline import Deadline
from groundplan.runtime.resources import Resources
from groundplan.service import Service

TASK = "reach-v3"
PROGRAM = CostProgram(stages=[{"name": "policy", "max_steps": 100}])
METADATA = PolicyMetadata(task=TASK, action_repeat=5, speed=0.6, cost_program=PROGRAM)


def build_reaching_policy(gain=1):
    """Return a linear policy that moves by `gain` times (object - hand) + (goal - object)."""
    layer = np.zeros((4, 14))
    layer[:3, :3] = layer[:3, 6:9] = gain * np.eye(3)
    return ControlPolicy(METADATA, [layer])


def build_request(task=TASK, **fields):
    return TrajectoryRequest.from_fields(
        {"scene": {"simulator": "metaworld", "task": task}, "solver": "policy", **fields}
    )


def test_saved_policy_yields_verified_trajectory(tmp_path):
    build_reaching_policy().save(path := tmp_path / "policy.npz")
    policy = select_policy(load_policies({TASK: path}), request := build_request())
    response = find_trajectory(request, Deadline.from_timeout(600), policy)
    assert (response.verdict.status, response.source, response.solver) == ("verified", "policy", "policy")
    assert len(response.trajectory.actions) < 100
    assert np.abs(response.trajectory.actions).max() <= METADATA.speed


def test_retrained_policy_changes_cache_fingerprint(tmp_path):
    (config_path := tmp_path / "serve.yaml").write_text(
        f"version: 1\ncontrol: {{policies: {{{TASK}: policy.npz}}}}"
    )
    fingerprints = set()
    for gain in (1, 2):
        build_reaching_policy(gain).save(tmp_path / "policy.npz")
        resources = Resources(None, None, ExampleIndex())
        fingerprints.add(Service(Settings(config=config_path), resources, is_lazy=True).fingerprint)
    assert len(fingerprints) == 2


@pytest.mark.parametrize(
    ("gain", "fields", "constraint"),
    [
        (0, {}, "the task's success flag"),
        (1, {"path_constraints": [{"name": "near", "expression": "hand.y <= 0.65"}]}, "near"),
    ],
)
def test_unverified_policy_trajectory_is_not_served(gain, fields, constraint):
    with pytest.raises(NoTrajectory) as error:
        find_trajectory(build_request(**fields), Deadline.from_timeout(600), build_reaching_policy(gain))
    assert error.value.extra["constraint"] == constraint


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"task": "push-v3"}, "its tasks: reach-v3"), ({"cost_program": PROGRAM.model_dump()}, "cost_program")],
)
def test_request_that_policy_cannot_serve_is_rejected(fields, cause):
    with pytest.raises(InvalidRequest, match=cause):
        select_policy({TASK: build_reaching_policy()}, build_request(**fields))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"metadata": METADATA.model_dump_json().replace('{"version":1', '{"version":2', 1)}, "version"),
        ({"metadata": METADATA.model_dump_json().replace(TASK, "push-v3")}, "trained for the task 'push-v3'"),
        ({"layer_0": np.array([{}], dtype=object)}, "allow_pickle"),
        ({"layer_0": np.zeros((3, 14))}, "4 rows"),
        ({"layer_0": np.zeros((4, 9))}, "8 inputs"),
        ({"layer_0": np.full((4, 14), np.nan)}, "finite"),
        ({"layer_2": np.zeros((4, 5))}, "layer_1"),
    ],
)
def test_invalid_policy_file_is_rejected_with_cause(arrays, cause, tmp_path):
    valid_arrays = {"metadata": METADATA.model_dump_json(), "layer_0": np.zeros((4, 14))}
    np.savez(path := tmp_path / "policy.npz", **valid_arrays | arrays)
    with pytest.raises(InvalidRequest, match=f"control.policies.reach-v3.*{cause}"):
        load_policies({TASK: path})


def test_missing_or_truncated_policy_file_is_rejected(tmp_path):
    with pytest.raises(InvalidRequest, match="No such file"):
        load_policies({TASK: (path := tmp_path / "policy.npz")})
    build_reaching_policy().save(path)
    content = path.read_bytes()
    for length in range(0, len(content), 97):
        path.write_bytes(content[:length])
        with pytest.raises(InvalidRequest, match="cannot load"):
            load_policies({TASK: path})
