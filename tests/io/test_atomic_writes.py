import pytest

from groundplan.io.atomic_writes import write_atomically


@pytest.mark.parametrize("is_concurrent", [False, True])
def test_failed_write_keeps_target_and_leaves_no_temporary_file(tmp_path, is_concurrent):
    (target := tmp_path / "report.json").write_text("old")

    def write_and_fail():
        with write_atomically(target, is_concurrent=is_concurrent) as temporary_path:
            temporary_path.write_text("new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")


def test_directory_left_by_killed_process_is_deleted(tmp_path):
    (tmp_path / "weights.draft/stale").mkdir(parents=True)
    with write_atomically(tmp_path / "weights") as temporary_path:
        (temporary_path / "new").mkdir(parents=True)
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "weights", tmp_path / "weights/new"]


def test_concurrent_writers_use_separate_files(tmp_path):
    target = tmp_path / "cache/features"
    with write_atomically(target, is_concurrent=True) as first_path:
        first_path.write_text("first")
        with write_atomically(target, is_concurrent=True) as second_path:
            second_path.write_text("second")
        assert target.read_text() == "second"
    assert target.read_text() == "first"
