"""Trainer callbacks for checkpointing and progress display."""

import math
import shutil
import time
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from groundplan.errors import create_field_error
from groundplan_training.common.progress import track_progress

_CHECKPOINT_INTERVAL_S = 60
# A large model is saved less often, so that saving takes at most this fraction of the time.
_MAX_SAVE_TIME_FRACTION = 0.02
_COMPLETION_MARKER = "complete"


class CheckpointCallback(TrainerCallback):
    """Saves checkpoints in `directory` at wall-clock intervals, so that an interruption loses about the same
    time on any machine.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._next_save_time = time.monotonic() + _CHECKPOINT_INTERVAL_S
        self._save_start_time = 0.0

    def delete_incomplete_checkpoints(self) -> None:
        """Delete the checkpoints that have no completion marker, because their write was interrupted."""
        for checkpoint in self._directory.glob("checkpoint-*"):
            if not (checkpoint / _COMPLETION_MARKER).exists():
                shutil.rmtree(checkpoint)

    def find_latest_checkpoint(self) -> str | None:
        """Return the path of the checkpoint with the highest step number, or None if there is none."""
        latest = max(
            self._directory.glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1]), default=None
        )
        return str(latest) if latest else None

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Set `control.should_save` after the first step and whenever the interval has elapsed, except at the
        last step.
        """
        self._save_start_time = time.monotonic()
        # All processes must save together, so the clock of rank 0 decides.
        is_due = [self._save_start_time >= self._next_save_time or state.global_step == 1]
        if torch.distributed.is_initialized():
            torch.distributed.broadcast_object_list(is_due)
        control.should_save = is_due[0] and state.global_step < state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Mark the checkpoint of `state.global_step` as complete and schedule the next one."""
        if torch.distributed.is_initialized():
            torch.distributed.barrier()  # Each process writes a shard.
        now = time.monotonic()
        self._next_save_time = now + max(
            _CHECKPOINT_INTERVAL_S, (now - self._save_start_time) / _MAX_SAVE_TIME_FRACTION
        )
        if state.is_world_process_zero:
            (self._directory / f"checkpoint-{state.global_step}" / _COMPLETION_MARKER).touch()


class ProgressBarCallback(TrainerCallback):
    """Shows a progress bar named `title` with the loss and reward, and aborts training if the loss is not
    finite.
    """

    def __init__(self, title: str) -> None:
        self._title = title

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Create the progress bar, starting at `state.global_step`."""
        options = {"initial": state.global_step, "disable": not state.is_world_process_zero}
        self._bar = track_progress(range(state.max_steps), self._title, **options)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Advance the progress bar by one step."""
        self._bar.update()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        """Display the loss and reward in `logs`. Raise `InvalidRequest` if the loss is NaN or infinite."""
        if not math.isfinite(logs.get("loss", 0)):
            raise create_field_error(
                "learning_rate",
                f"the loss is {logs['loss']} at step {state.global_step}; lower the learning rate",
            )
        self._bar.set_postfix(
            {name: logs[name] for name in ("loss", "reward") if name in logs}, refresh=False
        )

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Close the progress bar."""
        self._bar.close()
