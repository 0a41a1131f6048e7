import pytest

from groundplan.errors import InvalidRequest
from groundplan_training.vision.recorded.dataset_directory import Feature
from groundplan_training.vision.recorded.features import FeatureSelection
from groundplan_training.vision.recorded.settings import LeRobotConfig

VIDEO = Feature("video", [480, 640, 3])
JOINTS = ["shoulder_pan.pos", "shoulder_lift.pos", "elbow_flex.pos", "wrist_roll.pos", "gripper.pos"]


def select_features(features, **settings):
    return FeatureSelection({"observation.image": VIDEO} | features, LeRobotConfig(lerobot=".", **settings))


def make_vector_feature(names, count=None):
    return Feature("float32", [count or len(names)], names)


@pytest.mark.parametrize(
    ("key", "feature", "expected_indices"),
    [
        (
            "observation.state",
            make_vector_feature({"motors": ["x", "y", "z", "rx", "ry", "rz"]}, 6),
            [0, 1, 2],
        ),
        (
            "observation.state",
            make_vector_feature(["ee_rot_x", "ee_rot_y", "ee_rot_z", "ee_z", "ee_y", "ee_x"]),
            [5, 4, 3],
        ),
        ("observation.state", make_vector_feature({"y": 1, "z": 2, "x": 0}), [0, 1, 2]),
        ("observation.state.cartesian_position", make_vector_feature(None, 6), [0, 1, 2]),
        ("observation.state", make_vector_feature(JOINTS), []),
        ("observation.state", make_vector_feature(["joint_x", "joint_y", "joint_z"]), []),
        ("observation.state", make_vector_feature(["state"], 8), []),
        ("observation.joint_position", make_vector_feature(None, 3), []),
        ("observation.environment_state", make_vector_feature(["x", "y", "z"]), []),
        ("action", make_vector_feature(["x", "y", "z"]), []),
    ],
)
def test_hand_is_inferred_only_from_unambiguous_position_columns(key, feature, expected_indices, caplog):
    assert [column.column_index for column in select_features({key: feature}).hand] == expected_indices
    assert ("joint angles are not a position" in caplog.text) == (not expected_indices)


def test_two_arms_require_explicit_hand_setting():
    arms = {
        "observation.state": make_vector_feature(
            [f"{arm}_{axis}" for arm in ("left", "right") for axis in "xyz"]
        )
    }
    with pytest.raises(InvalidRequest, match=r"hand: several .*left_x.*right_z"):
        select_features(arms)
    hand = select_features(arms, hand=["right_x", "observation.state[right_y]", "observation.state[5]"]).hand
    assert [column.column_index for column in hand] == [3, 4, 5]


def test_ambiguous_gripper_direction_requires_gripper_range(caplog):
    state = {"observation.state": make_vector_feature(JOINTS), "action": make_vector_feature(JOINTS)}
    assert select_features(state).gripper is None
    assert "gripper_range" in caplog.text
    assert str(select_features(state, gripper_range=[0, 40]).gripper) == "observation.state[gripper.pos]"
    with pytest.raises(InvalidRequest, match="increases on opening"):
        select_features(state, gripper="gripper.pos")


def test_single_fixed_camera_is_inferred_and_depth_matches_camera():
    image_features = {f"observation.images.{name}": VIDEO for name in ("wrist", "wrist_depth")}
    assert (select_features(image_features).camera, select_features(image_features).depth) == (
        "observation.image",
        None,
    )
    assert select_features(image_features, camera="wrist").depth == "observation.images.wrist_depth"
    with pytest.raises(InvalidRequest, match=r"camera: .*one of observation.image, observation.images.side"):
        select_features({"observation.images.side": VIDEO})
    with pytest.raises(InvalidRequest, match="did you mean"):
        select_features(image_features, camera="observation.images.rist")
