"""Content-addressed storage of the dataset's frames as PNG files."""

from hashlib import blake2b
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundplan.io.atomic_writes import write_atomically


class FrameStore:
    """The frames stored under `run_directory`."""

    def __init__(self, run_directory: Path) -> None:
        self.directory = run_directory / "datasets" / "frames"

    def save_frame(self, pixels: NDArray[np.uint8]) -> str:
        """Store `pixels` unless already present, and return the file name, which is a hash of the content."""
        name = f"{blake2b(repr(pixels.shape).encode() + pixels.tobytes(), digest_size=10).hexdigest()}.png"
        if not (self.directory / name).exists():
            with write_atomically(self.directory / name) as temporary_path:
                Image.fromarray(pixels).save(temporary_path, "PNG", compress_level=1)
        return name

    def load_frame(self, name: str) -> Image.Image:
        """Return the frame with file name `name` as an RGB image."""
        with Image.open(self.directory / name) as image:
            return image.convert("RGB")
