"""A hash of everything other than the request that an answer depends on."""

import hashlib
from contextlib import suppress
from pathlib import Path

from groundplan.config.schema import Config
from groundplan.hosting import Weights
from groundplan.language.tagger import WEIGHTS_PATH
from groundplan.pipeline.prompting.template_files import Templates
from groundplan.runtime.resources import Resources
from groundplan.worlds.registry import WORLDS


def compute_fingerprint(resources: Resources, config: Config, templates: Templates) -> str:
    """Return a hash of `resources`, `config`, `templates`, the hosted weights, the control policies, the
    versions of the worlds' distributions, and the package's source and tagger weights.

    Hashing the source invalidates cached answers when rules change within one version.
    """
    digest = hashlib.sha256()
    source_paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    for path in [*source_paths, WEIGHTS_PATH, *config.control.policies.values()]:
        digest.update(path.read_bytes())
    encoder = resources.encoder.identity if resources.encoder else None
    weights = [
        _get_weights_revision(part) for model in config.hosted for part in (model, *model.adapters.values())
    ]
    parts = (
        resources.missing_downloads,
        resources.example_index.fingerprint,
        encoder,
        config.model_dump_json(),
        templates.texts,
        weights,
        [(name, entry.version) for name, entry in WORLDS.items()],
    )
    digest.update(repr(parts).encode())
    return digest.hexdigest()


def _get_weights_revision(weights: Weights) -> object:
    """Return a value that changes when `weights` are retrained under the same name: file metadata, or the
    fetched commit.
    """
    if (directory := Path(weights.weights)).is_dir():
        return sorted(
            (file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in directory.iterdir()
        )
    from huggingface_hub import try_to_load_from_cache

    names = ("config.json", "adapter_config.json")
    with suppress(ValueError):  # Not a valid hub id either. The model host reports the error.
        paths = (try_to_load_from_cache(weights.weights, name, revision=weights.revision) for name in names)
        return [Path(path).parent.name for path in paths if isinstance(path, str)]
    return None
