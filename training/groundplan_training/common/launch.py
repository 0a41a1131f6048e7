"""Runs a module in one process per device, through `accelerate launch`."""

import os
import subprocess
import sys
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path

import torch

from groundplan.errors import Unavailable
from groundplan_services.privacy import SINGLE_NODE_ENVIRONMENT
from groundplan_training.common.recipe import FinetuneRecipe

# By default, the rendezvous opens a port on every network interface. A file store is used instead.
_RENDEZVOUS_FILE_ENV = "GROUNDPLAN_MEETING_FILE"
_FILE_RENDEZVOUS_OPTIONS = ["--rdzv_backend=c10d", "--rdzv_conf=store_type=file", "--main_process_port=0"]


def require_launcher(recipe: FinetuneRecipe) -> None:
    """Raise `Unavailable` if `recipe` sets `zero` and DeepSpeed is not installed."""
    if recipe.zero and not find_spec("deepspeed"):
        raise Unavailable("`zero` needs the extra `deepspeed`: install it, or pass --set zero=null")


def is_launcher_required(recipe: FinetuneRecipe) -> bool:
    """Return whether `recipe` uses ZeRO or the machine has several GPUs."""
    return bool(recipe.zero) or torch.cuda.device_count() > 1


def launch_distributed(recipe: FinetuneRecipe, accumulation_steps: int, module: str, *arguments: str) -> None:
    """Run `module` with `arguments` in one process per device, and wait for it to exit.

    `recipe` selects the ZeRO stage, and `accumulation_steps` is the number of gradient accumulation steps.

    Raises:
        Unavailable: The launcher exits with a nonzero status.
    """
    options = ["--use_deepspeed", f"--zero_stage={recipe.zero}"] if recipe.zero else ["--multi_gpu"]
    options += ["--zero3_init_flag=true", "--zero3_save_16bit_model=true"] if recipe.zero == 3 else []
    options += [
        f"--num_processes={max(1, torch.cuda.device_count())}",
        "--num_machines=1",
        *_FILE_RENDEZVOUS_OPTIONS,
    ]
    options += [f"--mixed_precision={'bf16' if torch.cuda.is_available() else 'no'}", "--dynamo_backend=no"]
    options += [f"--gradient_accumulation_steps={accumulation_steps}", "--quiet"]
    command = [sys.executable, "-m", "accelerate.commands.launch", *options, "--module", module, *arguments]
    with tempfile.TemporaryDirectory() as directory:
        environment = {
            name: value for name, value in SINGLE_NODE_ENVIRONMENT.items() if name.endswith("SOCKET_IFNAME")
        }
        environment |= {
            _RENDEZVOUS_FILE_ENV: str(Path(directory, "store")),
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        }
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | environment) as launcher:
            if launcher.wait():
                raise Unavailable(
                    "training failed; see the output above. Run again to resume from the last checkpoint"
                )


def join_process_group() -> None:
    """Initialize `torch.distributed`. A launched process must call this first."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if has_gpu := torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group(
        "nccl" if has_gpu else "gloo",
        f"file://{os.environ[_RENDEZVOUS_FILE_ENV]}",
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
    )


def _exit_with_parent() -> None:
    """Exit when the parent's pipe closes.

    An orphaned process would hold the GPUs and write into the next run's checkpoints.
    """
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
