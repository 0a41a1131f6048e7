"""Locking of a run directory, and the rules for resuming or replacing its content."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from groundplan.errors import InvalidRequest, create_field_error
from groundplan.io.atomic_writes import write_atomically
from groundplan.io.disk_cache import compute_digest
from groundplan_training.common.recipe import BaseRecipe
from groundplan_training.common.run_paths import RunPaths

_MARKER_FILE = ".groundplan-run-v1"  # Identifies a run directory and the version of its format.
_SAMPLE_BYTES = 2**20
# Omitted from the digest while unset, so that runs that predate these fields still resume.
_LATER_FIELDS = ("weight_decay", "hidden", "heads", "entropy_target")
_log = logging.getLogger(__name__)


@contextmanager
def lock_run_directory(run_paths: RunPaths[BaseRecipe]) -> Iterator[None]:
    """Create the run directory of `run_paths` if necessary, and hold its lock for the duration of the block.

    Raises:
        InvalidRequest: The directory contains unrelated files or the base model, or another run holds the
            lock.
    """
    root = run_paths.root
    if root.exists() and any(root.iterdir()) and not (root / _MARKER_FILE).exists():
        raise InvalidRequest(f"{root} is not empty and is not a run directory; choose a new or empty one")
    if (base := Path(run_paths.recipe.base)).is_dir() and base.resolve().is_relative_to(root.resolve()):
        raise create_field_error(
            "base", f"{base} is inside {root}, where training would replace it; choose another directory"
        )
    root.mkdir(parents=True, exist_ok=True)
    (root / _MARKER_FILE).touch()
    with lock_directory(root):
        yield


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold the lock of the existing `directory` for the duration of the block.

    Raises:
        InvalidRequest: Another run holds the lock.
    """
    lock = FileLock(directory / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InvalidRequest(f"{directory} is locked by another run") from None
    try:
        yield
    finally:
        lock.release()


def prepare_run_directory(
    run_paths: RunPaths[BaseRecipe], examples: Sequence[object], *, retrain: bool
) -> None:
    """Keep the training state if `examples` and the recipe's training settings are unchanged, and reset it
    otherwise.

    Raises:
        InvalidRequest: Weights trained from other inputs exist and `retrain` is false.
    """
    settings = run_paths.recipe.model_dump(mode="json", include=run_paths.recipe.TRAINING_FIELDS)
    for section in (*settings.get("stages", ()), settings.get("shrink") or {}):
        for name in _LATER_FIELDS:
            if not section.get(name):
                section.pop(name, None)
    inputs_digest = compute_digest([settings | {"base": _get_base_identity(run_paths.recipe.base)}, examples])
    inputs_path = run_paths.training_directory / "inputs"
    if inputs_path.exists() and inputs_path.read_text() == inputs_digest:
        return
    if not retrain and (
        run_paths.weights_directory.exists()
        or any(run_paths.training_directory.glob("stage-*/*/*.safetensors"))
    ):
        raise InvalidRequest(
            f"{run_paths.root} contains weights trained from other examples or settings. "
            "Choose another directory, or pass --retrain to discard them; labels are kept"
        )
    # Delete the digest first, so that a partially deleted run is never resumed.
    for stale in (inputs_path, *run_paths.root.glob("report.*"), *run_paths.root.glob("answers-*.json")):
        stale.unlink(missing_ok=True)
    for directory in (run_paths.weights_directory, run_paths.training_directory):
        shutil.rmtree(directory, ignore_errors=True)
    with write_atomically(inputs_path) as temporary_path:
        temporary_path.write_text(inputs_digest)


def save_recipe(run_paths: RunPaths[BaseRecipe]) -> None:
    """Write recipe.json under `run_paths` and replace the saved templates, so that a deleted template is not
    served. The report of a different recipe is deleted, since a report marks the saved recipe as complete.
    """
    source: Path | None = getattr(run_paths.recipe, "templates", None)
    saved_templates = run_paths.root / "templates"
    if source and source.resolve() != saved_templates.resolve():
        with write_atomically(saved_templates) as temporary_path:
            temporary_path.mkdir()
            for file in (*source.glob("*.txt"), *source.glob("*/*.txt")):
                (copy := temporary_path / file.relative_to(source)).parent.mkdir(exist_ok=True)
                shutil.copyfile(file, copy)
            shutil.rmtree(saved_templates, ignore_errors=True)
    path, text = (
        run_paths.root / "recipe.json",
        run_paths.recipe.model_dump_json(indent=1, exclude_unset=True),
    )
    if path.exists() and path.read_bytes() != text.encode():
        (run_paths.root / "report.json").unlink(missing_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


def write_with_backup(path: Path, text: str) -> None:
    """Write `text` to `path`. An existing file with different content is first copied to a sibling file."""
    with suppress(FileNotFoundError):
        if (previous := path.read_bytes()) != text.encode():
            (backup_path := path.with_stem(f"{path.stem}-{compute_digest(previous)[:6]}")).write_bytes(
                previous
            )
            _log.warning("%s is rewritten; its previous content is in %s.", path, backup_path.name)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


def _get_base_identity(base: str) -> object:
    """Identify a local model by a sample of its weights, since its directory may be moved or overwritten.

    Otherwise return `base`.
    """
    samples = []
    for path in sorted(Path(base).glob("*.safetensors")):
        with path.open("rb") as file:
            file.seek(path.stat().st_size // 2)
            samples.append(file.read(_SAMPLE_BYTES))
    return samples or base
