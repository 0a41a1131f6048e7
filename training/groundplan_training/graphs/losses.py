"""Loss terms of the graph encoder. All take unit vectors."""

import torch
from torch import Tensor

_TEMPERATURE = 0.1


def compute_triplet_loss(states: Tensor, successors: Tensor, episodes: Tensor, margin: float) -> Tensor:
    """Return the hinge loss that keeps each of `states` closer to its entry of `successors` than to any state
    of another episode.

    `episodes` holds each state's episode index, and `margin` is in squared distance.
    """
    positive_distance, negative_distance = (
        (states - successors).square().sum(1, keepdim=True),
        2 - 2 * states @ states.T,
    )
    return _compute_masked_mean(
        (positive_distance - negative_distance + margin).relu(), episodes[:, None] != episodes
    )


def compute_uniformity_loss(vectors: Tensor) -> Tensor:
    """Return the mean squared cosine similarity over all pairs of `vectors`."""
    return _compute_masked_mean((vectors @ vectors.T).square(), ~torch.eye(len(vectors), dtype=torch.bool))


def compute_next_action_loss(vectors: Tensor, retrievable: Tensor, matching: Tensor) -> Tensor:
    """Return the mean negative log-probability that a row of `vectors` retrieves a `matching` state among the
    `retrievable` ones.
    """
    similarity = vectors @ vectors.T / _TEMPERATURE
    matching = matching & retrievable
    log_sum_all, log_sum_matching = (
        similarity.masked_fill(~mask, -1e4).logsumexp(1) for mask in (retrievable, matching)
    )
    return _compute_masked_mean(log_sum_all - log_sum_matching, matching.any(1))


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
