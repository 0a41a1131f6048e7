"""Location of the download cache."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return `GROUNDPLAN_CACHE_DIR` or the user's cache directory.

    All of its contents can be downloaded or computed again.
    """
    return Path(os.environ.get("GROUNDPLAN_CACHE_DIR") or user_cache_path("groundplan"))
