"""A disk cache for the labelled examples that a world derives from the benchmark's wheel."""

from collections.abc import Callable

import msgspec

from groundplan.eai.wheel import REQUIREMENT
from groundplan.io.disk_cache import load_or_compute
from groundplan.language.example_index import Example


def load_cached_examples(group: str, version: int, build: Callable[[], list[Example]]) -> list[Example]:
    """Return the examples named `group`, calling `build` unless cached for this wheel and `version`."""
    name = f"{group}-examples-{REQUIREMENT.partition('==')[2]}-{version}"
    stored = load_or_compute(name, lambda: msgspec.json.encode(build()))
    return msgspec.json.decode(stored, type=list[Example])
