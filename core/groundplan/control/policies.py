"""A learned Meta-World policy: its input features, its network and its file format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import numpy as np
from pydantic import Field, ValidationError

from groundplan.api import convert_validation_error
from groundplan.api.cost_programs import CostProgram, Name, StrictModel
from groundplan.api.trajectories import MetaWorldScene, TrajectoryRequest
from groundplan.control.expressions import Array, Values
from groundplan.errors import create_field_error

ACTION_SIZE = 4
_FEATURE_COUNTS = (13, 16)  # Without and with a second object.


class PolicyMetadata(StrictModel):
    """The content of a policy file besides its weights. `version` also fixes the input features."""

    version: Literal[1] = 1
    task: Name
    action_repeat: int = Field(ge=1, description="The number of simulator steps for each network output")
    speed: float = Field(gt=0, le=1, description="The factor on the three displacement outputs")
    cost_program: CostProgram = Field(description="One stage, whose costs defined the training reward")


def compute_features(values: Values, previous_values: Values) -> Array:
    """Return the network input for the state `values`, with its batch shape.

    `previous_values` is the state at the previous network call. The features are relative positions, scaled
    to about unit size. The `tanh` resolves the last centimetres before contact.
    """
    object_offset = values["object"] - values["hand"]
    features = [
        10 * object_offset,
        np.tanh(40 * object_offset),
        10 * (values["goal"] - values["object"]),
        20 * (values["hand"] - previous_values["hand"]),
        20 * np.asarray(values["gripper_opening"])[..., None] - 1,
    ]
    if "second_object" in values:
        features.append(10 * (values["second_object"] - values["object"]))
    return np.concatenate(features, axis=-1)


def scale_actions(outputs: Array, speed: float) -> Array:
    """Return the simulator actions for the network's `outputs`, with displacements of at most `speed`."""
    return np.asarray(outputs.clip(-1, 1) * [speed, speed, speed, 1], dtype=np.float64)


@dataclass(frozen=True)
class ControlPolicy:
    """A multilayer perceptron with tanh activations. Each of `layers` is (output size, input size + 1).

    The last column of a layer is its bias.
    """

    metadata: PolicyMetadata
    layers: Sequence[Array]

    def compute_action(self, values: Values, previous_values: Values) -> Array:
        """Return the deterministic simulator action. The arguments are as for `compute_features`."""
        inputs = compute_features(values, previous_values)
        for layer in self.layers:
            outputs = inputs @ layer[:, :-1].T + layer[:, -1]
            inputs = np.tanh(outputs)
        return scale_actions(outputs, self.metadata.speed)

    def save(self, path: Path) -> None:
        """Write the policy to `path`, as an .npz archive that contains no pickled object."""
        arrays = {f"layer_{index}": layer for index, layer in enumerate(self.layers)}
        with path.open("wb") as file:
            np.savez(file, allow_pickle=False, metadata=self.metadata.model_dump_json(), **arrays)


def load_policies(paths: Mapping[str, Path]) -> dict[str, ControlPolicy]:
    """Return the policy in each file of `paths`, by task. Raises InvalidRequest if one cannot be served."""
    policies = {}
    for task, path in paths.items():
        try:
            policies[task] = _read_policy(path, task)
        except (OSError, BadZipFile, KeyError, ValueError) as error:
            cause = (
                convert_validation_error(error, ()).detail if isinstance(error, ValidationError) else error
            )
            raise create_field_error(f"control.policies.{task}", f"cannot load {path}: {cause}") from None
    return policies


def select_policy(policies: Mapping[str, ControlPolicy], request: TrajectoryRequest) -> ControlPolicy:
    """Return the entry of `policies` for the task of `request`, or raise InvalidRequest."""
    if request.cost_program:
        raise create_field_error("cost_program", "the solver `policy` only performs the task that it learned")
    if not isinstance(request.scene, MetaWorldScene) or request.scene.task not in policies:
        raise create_field_error(
            "solver",
            f"control.policies has no policy for this scene (its tasks: {', '.join(policies) or 'none'}); "
            "`groundplan distill cpu-eureka-push` trains one for a Meta-World task",
        )
    return policies[request.scene.task]


def _read_policy(path: Path, task: str) -> ControlPolicy:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        metadata = PolicyMetadata.model_validate_json(str(archive["metadata"]))
        layers = [archive[f"layer_{index}"].astype(np.float64) for index in range(len(archive) - 1)]
    if metadata.task != task:
        raise ValueError(f"it was trained for the task {metadata.task!r}")
    _check_layers(layers)
    return ControlPolicy(metadata, layers)


def _check_layers(layers: Sequence[Array]) -> None:
    output_size = ACTION_SIZE
    for layer in reversed(layers):
        if layer.ndim != 2 or len(layer) != output_size or not np.isfinite(layer).all():
            raise ValueError(f"a layer of shape {layer.shape} must be a finite matrix of {output_size} rows")
        output_size = layer.shape[1] - 1
    if output_size not in _FEATURE_COUNTS:
        raise ValueError(f"the network has {output_size} inputs; expected one of {_FEATURE_COUNTS}")
