"""Selects an engine, and imports only its dependencies."""

from groundplan.hosting import HostedModel
from groundplan_services.engines import Engine


def load_engine(model: HostedModel, context_length: int) -> Engine:
    """Return the engine for `model`, with a context of `context_length` tokens.

    The model's weights must be local directories (see `fetch_weights`).
    """
    if model.engine == "vllm":
        from groundplan_services.engines.vllm import VllmEngine

        return VllmEngine(model, context_length)
    from groundplan_services.engines.transformers import TransformersEngine

    return TransformersEngine(model)
