"""The entry point."""

import atexit
import gc
from importlib import import_module

from groundplan_cli.app import app

__all__ = ["app"]

gc.set_threshold(100_000)  # Imports and parsed files create many objects, and almost no garbage.
atexit.register(gc.freeze)  # The collection at exit would add a tenth to a short command.

# Importing a module registers its commands, in the order that `--help` shows.
_MODULES = "operations planning control mcp benchmark evaluation training benchmark_runner"
for _name in _MODULES.split():
    import_module(f"groundplan_cli.commands.{_name}")
