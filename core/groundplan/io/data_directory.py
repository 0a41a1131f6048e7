"""The user's data directory."""

import os
from pathlib import Path

from platformdirs import user_data_path


def get_data_directory() -> Path:
    """Return the absolute path of `GROUNDPLAN_DATA_DIR`, or else of the user's data directory."""
    return Path(os.environ.get("GROUNDPLAN_DATA_DIR") or user_data_path("groundplan")).expanduser().absolute()
