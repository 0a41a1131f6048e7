"""Downloads and user files that proposers use. Planning and validation require none of them."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from groundplan.config.settings import Settings
from groundplan.eai.bddl import Bddl, open_bddl
from groundplan.eai.wheel import Wheel, open_wheel
from groundplan.errors import Unavailable, create_field_error, format_unknown_name
from groundplan.language.example_files import read_examples
from groundplan.language.example_index import ExampleIndex
from groundplan.worlds.registry import WORLDS

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

T = TypeVar("T")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resources:
    """The loaded downloads, each None if unavailable, and the example index."""

    wheel: Wheel | None
    encoder: "SentenceEncoder | None"
    example_index: ExampleIndex
    bddl: Bddl | None = None

    @property
    def missing_downloads(self) -> list[str]:
        """The names of the downloads that are unavailable."""
        return [name for name in ("wheel", "encoder", "bddl") if getattr(self, name) is None]


def load_resources(settings: Settings, *, required: bool = False, is_lazy: bool = False) -> Resources:
    """Return the resources that `settings` specify. A failed download logs a warning; an unusable
    user-supplied path raises.

    If `required`, a failed download raises Unavailable, and the example index is built now instead of on
    first use. If `is_lazy`, the encoder's weights are also loaded on first use.
    """
    from groundplan.language.encoder import load_encoder  # It imports NumPy.

    def try_load(load: Callable[..., T], local_path: Path | None, consequence: str) -> T | None:
        try:
            return load(local_path, offline=settings.offline)
        except Unavailable as error:
            if required or local_path:
                raise
            _log.warning("%s. %s", error.detail, consequence)
            return None

    examples = read_examples(settings.examples) if settings.examples else []
    for example in examples:
        if example.world not in WORLDS:
            raise create_field_error(
                str(settings.examples), format_unknown_name("world", example.world, WORLDS)
            )
    with ThreadPoolExecutor() as pool:
        bddl_future = pool.submit(
            try_load,
            open_bddl,
            settings.bddl_archive,
            "Without its taxonomy, scenes have to state their objects' properties.",
        )
        wheel_future = pool.submit(
            try_load, open_wheel, settings.eai_wheel, "Continuing without its examples and operators."
        )
        encoder = try_load(
            partial(load_encoder, is_lazy=is_lazy),
            settings.encoder_dir,
            "Only literal instructions will be understood.",
        )
    wheel = wheel_future.result()
    loaders = {name: entry.metadata.load_examples for name, entry in WORLDS.items()} if wheel else {}
    published = {name: partial(load, wheel) for name, load in loaders.items() if load}
    resources = Resources(wheel, encoder, ExampleIndex(examples, encoder, published), bddl_future.result())
    if required:
        resources.example_index.build_indexes()
    return resources
