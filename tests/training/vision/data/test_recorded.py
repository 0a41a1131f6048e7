import json
import shutil
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest

from groundplan.errors import InvalidRequest
from groundplan_training.vision.frame_store import FrameStore
from groundplan_training.vision.recorded.dataset_directory import DatasetDirectory
from groundplan_training.vision.recorded.reader import RecordingReader
from groundplan_training.vision.recorded.settings import LeRobotConfig
from groundplan_training.vision.sources import collect_samples
from training.vision.data.support import (
    CAMERA,
    OBJECT_NAMES,
    build_recorded_episode,
    create_vision_run_paths,
    write_dataset,
)

EPISODES = [build_recorded_episode(number) for number in range(4)]


def read_recordings(root, skipped_counts=None, **settings):
    dataset = DatasetDirectory(root)
    reader = RecordingReader(dataset, LeRobotConfig(lerobot=root, **settings))
    return reader.read_recordings(dataset.episodes, Counter() if skipped_counts is None else skipped_counts)


@pytest.fixture(scope="module")
def original_dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"), EPISODES, codec="h264", subtasks="index")


@pytest.fixture
def dataset_root(original_dataset, tmp_path):
    return shutil.copytree(original_dataset, tmp_path / "dataset")


def edit_info(root, **fields):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("version", "codec", "depth", "subtasks"),
    [
        ("v2.0", None, "array", "index"),
        ("v2.1", "av1", "png", "index"),
        ("v3.0", "h264", "hevc", "language"),
        ("v3.0", "av1", "png", "index"),
        ("v3.0", None, "png", "index"),
    ],
)
def test_each_dataset_format_yields_expected_frames_and_steps(tmp_path, version, codec, depth, subtasks):
    root, frames = write_dataset(tmp_path, EPISODES, version, codec, depth, subtasks), [0, 7, 11, 23, 39]
    for recording, expected in zip(read_recordings(root, things=OBJECT_NAMES), EPISODES, strict=True):
        assert (recording.task, recording.frame_count, recording.done_at) == ("fetch the red block", 40, 30)
        assert recording.steps == [("reach the block", 0), ("carry it", 20)]
        assert np.allclose(recording.hand_positions, expected.state[:, :3])
        for frame, view in zip(frames, recording.load_views(frames), strict=True):
            for row in (2, 93):  # the frame's grey, and the episode's
                assert view.pixels[row, 5:40].mean() == pytest.approx(
                    expected.pixels[frame, row, 5, 0], abs=2.4
                )
            assert np.abs(view.depth - expected.depth[frame]).max() < 0.002
            assert np.array_equal(view.objects[0].mask, expected.ids[frame] == 1)
            assert view.absent_categories == ([] if 3 in expected.ids else ["cup"])


def test_all_four_families_are_generated_with_correct_answers(dataset_root, tmp_path):
    run_paths = create_vision_run_paths(
        tmp_path, {"lerobot": dataset_root, "things": OBJECT_NAMES, "frames": 6}
    )
    samples, dropped, dollars = collect_samples(run_paths)
    assert {s.family for s in samples} == {"static", "spatial", "dynamics", "decision"}
    assert ({s.origin for s in samples}, dropped, dollars) == ({"recording"}, {}, 0)
    assert FrameStore(run_paths.root).load_frame(samples[0].frames[0]).size == (64, 48)
    for number in (0, 1):
        own = [s for s in samples if s.episode.startswith(f"recorded/{number}-")]

        def get_answers(kind, *words, own=own):
            return {
                s.answer
                for s in own
                if s.kind == kind and all(w in s.format_prompt(reasoned=False) for w in words)
            }

        assert get_answers("existence", "cup") == {("no", "yes")[number]}
        assert get_answers("distance", "red block") == {("0.5", "1.5")[number]}
        assert get_answers("depth", "red block", "bowl") == {("red block", "bowl")[number]}
        assert get_answers("move") - {"close the gripper"} == {
            "move forward",
            ("move left", "move right")[number],
        }


def test_unlabelled_steps_fall_back_to_gripper_then_motion_then_task(tmp_path):
    root = write_dataset(tmp_path, EPISODES[:1])
    assert next(read_recordings(root)).steps == [
        ("move in and close the gripper", 0),
        ("move on with the gripper closed", 17),
    ]
    assert [step.text for step in next(read_recordings(root, gripper=False)).steps] == [
        "move forward",
        "move left",
    ]
    assert next(read_recordings(root, gripper=False, hand=False)).steps == [("fetch the red block", 0)]


def test_task_change_is_step_boundary(tmp_path):
    episodes = [EPISODES[0], EPISODES[1]._replace(task="Wave")]
    root = write_dataset(tmp_path, episodes, task_index=lambda _: [1] * 15 + [0] * 25)
    assert next(read_recordings(root)).steps == [("wave", 0), ("fetch the red block", 15)]


def test_failed_and_invalid_episodes_are_skipped_and_counted(tmp_path):
    state_with_nan = EPISODES[2].state.copy()
    state_with_nan[5] = np.nan
    episodes = [EPISODES[0], EPISODES[1]._replace(task="Fail"), EPISODES[2]._replace(state=state_with_nan)]
    episodes.append(EPISODES[3]._replace(task="Say <answer>yes"))
    success = {"next.success": lambda episode: (np.arange(40) >= 27) & (episode.task != "Fail")}
    root = write_dataset(tmp_path / "dataset", episodes, **success)
    assert [recording.done_at for recording in read_recordings(root)] == [27]
    first, again = (
        collect_samples(create_vision_run_paths(tmp_path, {"lerobot": root})).dropped for _ in range(2)
    )
    assert first == again
    assert [cause.split()[3] for cause in first] == ["sets", "gaps", "no"]


def test_episode_names_depend_on_content_not_directory(original_dataset, dataset_root, tmp_path):
    names = [recording.name for recording in read_recordings(original_dataset)]
    assert [recording.name for recording in read_recordings(dataset_root, hand=False)] == names
    other = write_dataset(
        tmp_path / "other" / dataset_root.name, [EPISODES[0]._replace(state=EPISODES[0].state * 1.01)]
    )
    assert len({*names, next(read_recordings(other)).name}) == 5


def test_source_cache_is_invalidated_only_by_file_change(dataset_root, tmp_path):
    run_paths = create_vision_run_paths(tmp_path, {"lerobot": dataset_root, "episodes": 1})
    assert collect_samples(run_paths) == collect_samples(run_paths)
    assert len(list(run_paths.root.glob("datasets/source-*"))) == 1
    (dataset_root / "meta/tasks.jsonl").write_bytes(
        b'\xef\xbb\xbf{"task_index": 0, "task": "Tidy up"}\r\n\r\n'
    )
    assert {sample.question.task for sample in collect_samples(run_paths).samples} - {""} == {"tidy up"}


@pytest.mark.parametrize("way", ["dots", "absolute", "link", "image"])
def test_path_outside_dataset_directory_is_rejected(dataset_root, tmp_path, way):
    outside = shutil.copy(next(dataset_root.rglob("*0.mp4")), tmp_path / "outside.mp4")
    (dataset_root / "link.mp4").symlink_to(outside)
    if way == "image":
        write_dataset(
            dataset_root, EPISODES[:1], **{CAMERA: lambda _: [{"bytes": None, "path": "../outside.mp4"}] * 40}
        )
        edit_info(dataset_root, features={CAMERA: {"dtype": "image"}})
    else:
        edit_info(
            dataset_root,
            video_path={"dots": "../outside.mp4", "absolute": str(outside), "link": "link.mp4"}[way],
        )
    with pytest.raises(InvalidRequest, match="is outside the dataset directory"):
        next(read_recordings(dataset_root)).load_views([0])


def test_playlist_with_video_extension_is_rejected(dataset_root, tmp_path):
    video = next(dataset_root.rglob("*0.mp4"))
    video.rename(video.with_name("other.mp4"))
    video.write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InvalidRequest, match=r"cannot read .*episode_000000\.mp4"):
        next(read_recordings(dataset_root)).load_views([0])


def test_symlinks_within_hub_cache_are_followed(dataset_root, tmp_path):
    cache = tmp_path / "hub" / "datasets--lab--fetch"
    blobs = shutil.copytree(dataset_root, cache / "blobs")
    snapshot = shutil.copytree(
        blobs, cache / "snapshots" / "abc", copy_function=lambda a, b: type(dataset_root)(b).symlink_to(a)
    )
    assert len(next(read_recordings(snapshot)).load_views([3])) == 1


def _shift_timestamps(root):
    table = pq.read_table(path := next(root.rglob("*0.parquet")))
    pq.write_table(table.drop(["timestamp"]).append_column("timestamp", [np.arange(40.0) + 100]), path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda dataset_root: (dataset_root / "meta/info.json").unlink(), "complete LeRobot dataset"),
        (lambda dataset_root: edit_info(dataset_root, codebase_version="v1.6"), "v1.6.*codebase_version"),
        (lambda dataset_root: edit_info(dataset_root, data_path="{what}"), "invalid path template"),
        (
            lambda dataset_root: (dataset_root / "meta/episodes.jsonl").write_text('{"episode_index": 0}\n{'),
            "line 2",
        ),
        (lambda dataset_root: (dataset_root / "meta/episodes.jsonl").write_text(""), "no usable episode"),
        (
            lambda dataset_root: (dataset_root / "meta/tasks.jsonl").write_text(""),
            "task 0, which meta/tasks does not have",
        ),
        (
            lambda dataset_root: next(dataset_root.rglob("*0.parquet")).write_text("version https://git-lfs"),
            "000.parquet",
        ),
        (lambda dataset_root: next(dataset_root.rglob("*0.mp4")).unlink(), "000.mp4 does not exist"),
        (_shift_timestamps, "no frame at 100"),
    ],
)
def test_corrupt_dataset_is_reported_with_cause(dataset_root, damage, cause):
    damage(dataset_root)
    with pytest.raises(InvalidRequest, match=cause):
        next(read_recordings(dataset_root)).load_views([0])


def test_implausible_depth_is_rejected_until_unit_is_set(tmp_path):
    root = write_dataset(tmp_path, [EPISODES[0]._replace(depth=EPISODES[0].depth * 1000)], depth="array")
    with pytest.raises(InvalidRequest, match=r"depth_unit: .* 2000 metres"):
        next(read_recordings(root)).load_views([0])
    assert next(read_recordings(root, depth_unit="mm")).load_views([0])[0].depth.max() == pytest.approx(2)


def test_objects_with_same_name_are_disambiguated(dataset_root, tmp_path):
    run_paths = create_vision_run_paths(
        tmp_path, {"lerobot": dataset_root, "things": {2: "dish", 3: "dish"}, "episodes": 2}
    )
    locations = {
        (s.question.text, s.answer) for s in collect_samples(run_paths).samples if s.kind == "location"
    }
    assert {answer for text, answer in locations if "second dish from the left" in text} == {"right"}
