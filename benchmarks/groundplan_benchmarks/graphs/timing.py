"""Times each method of embedding an observation, on the same states."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any

from groundplan.config.schema import RemoteModel
from groundplan.config.settings import Settings
from groundplan.episodes.graphs.batch import build_batch
from groundplan.episodes.graphs.hash_embedding import compute_scene_embedding
from groundplan.episodes.graphs.scene import build_scene_graph
from groundplan.episodes.memory.demonstrations import DemonstrationStep
from groundplan.episodes.memory.embedders import HostedEmbedder
from groundplan.hosting import HostedModel
from groundplan.language.encoder import SentenceEncoder, load_encoder
from groundplan.runtime.deadline import Deadline

_MODEL_NAME = "graph-encoder"
_MAX_STATES = 400


def measure_embedding_times(
    episodes: Sequence[Sequence[DemonstrationStep]], weights: Path | None
) -> dict[str, Any]:
    """Return each embedding method's time per state on `episodes`.

    `weights` is the graph encoder's, or None for an untrained one.
    """
    if not (find_spec("torch_geometric") and find_spec("ray")):
        return {"milliseconds": "timing the encoder needs the extra `cpu`"}
    from groundplan_services.graph_encoder.network import GraphEncoder
    from groundplan_services.graph_encoder.shape import GraphEncoderShape
    from groundplan_services.local import hosting

    with TemporaryDirectory() as directory:
        if weights is None:
            GraphEncoder(GraphEncoderShape(_load_text_encoder().dimension)).save(
                weights := Path(directory, "weights")
            )
        model = HostedModel(name=_MODEL_NAME, weights=str(weights.absolute()), engine="graph", threads=1)
        with hosting([model]) as url:
            times = asyncio.run(_time_embedding_methods(episodes, model, url))
    return {
        "states": len(times["text"]),
        "milliseconds": {
            method: {"median": round(1000 * median(seconds), 2), "mean": round(1000 * fmean(seconds), 2)}
            for method, seconds in times.items()
        },
        "share_of_text": {
            method: round(sum(times[method]) / sum(times["text"]), 2) for method in times if method != "text"
        },
    }


def _load_text_encoder() -> SentenceEncoder:
    """Return a new encoder with an empty cache, so that each method pays for encoding a phrase for the first
    time.
    """
    settings = Settings.from_options()
    return load_encoder(settings.encoder_dir, offline=settings.offline)


async def _time_embedding_methods(
    episodes: Sequence[Sequence[DemonstrationStep]], model: HostedModel, url: str
) -> dict[str, list[float]]:
    from groundplan_services.graph_encoder.serving import GraphModel

    network, text_encoder, phrase_encoder = (
        GraphModel(model).network,
        _load_text_encoder(),
        _load_text_encoder(),
    )
    # Deduplicate by observation, since a repeated one would hit the text embedding cache.
    steps = {
        str(current.observation.content): (previous, current)
        for episode in episodes
        for previous, current in pairwise(episode)
    }
    times: dict[str, list[float]] = defaultdict(list)
    remote = RemoteModel.model_validate({"url": url, "model": _MODEL_NAME})
    async with aclosing(HostedEmbedder(remote, _load_text_encoder())) as hosted:
        for text, (previous, current) in list(steps.items())[:_MAX_STATES]:
            timestamps = [time.perf_counter()]
            text_encoder.encode([text])
            timestamps.append(time.perf_counter())
            belief = previous.belief.update_state(current.observation, Deadline.from_timeout(60))
            graph = build_scene_graph(belief.facts, belief.goal_text)
            timestamps.append(time.perf_counter())
            compute_scene_embedding(graph)
            timestamps.append(time.perf_counter())
            network.embed_batch(build_batch([graph], phrase_encoder))
            timestamps.append(time.perf_counter())
            await hosted.embed_graphs([graph])
            timestamps.append(time.perf_counter())
            text_seconds, graph_seconds, *embedding = (end - start for start, end in pairwise(timestamps))
            times["text"].append(text_seconds)
            for method, seconds in zip(("sketch", "in_process", "hosted"), embedding, strict=True):
                times[method].append(graph_seconds + seconds)
    return times
