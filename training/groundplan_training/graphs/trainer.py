"""Training loop of the graph encoder."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from groundplan.episodes.graphs.batch import build_batch
from groundplan.episodes.graphs.names import parse_action_pattern
from groundplan.language.encoder import SentenceEncoder
from groundplan_services.graph_encoder.network import GraphEncoder
from groundplan_services.graph_encoder.shape import GraphEncoderShape
from groundplan_training.common.progress import track_progress
from groundplan_training.graphs import losses
from groundplan_training.graphs.episodes import Episode
from groundplan_training.graphs.recipe import GraphRecipe


def create_network(recipe: GraphRecipe, encoder: SentenceEncoder) -> GraphEncoder:
    """Return a randomly initialized graph encoder for `recipe`, with the input width of the text
    `encoder`.
    """
    torch.manual_seed(recipe.seed)
    return GraphEncoder(GraphEncoderShape(encoder.dimension, **recipe.network.model_dump()))


class TrainingStates:
    """The flattened states of `episodes`, with the action signatures that decide whether one state's action
    transfers to another.
    """

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self.states = [state for episode in episodes for state in episode.states]
        self.episode_indices = np.repeat(
            np.arange(len(episodes)), [len(episode.states) for episode in episodes]
        )
        self.nonterminal_rows = np.flatnonzero(np.diff(self.episode_indices) == 0)
        forms = [parse_action_pattern(state.action).template for state in self.states]
        id_by_form = {form: form_id for form_id, form in enumerate(dict.fromkeys(forms))}
        self._form_ids = np.array([id_by_form[form] for form in forms])
        self._is_form_valid, self._action_signatures = np.zeros((len(forms), len(id_by_form)), bool), []
        for row, (state, form) in enumerate(zip(self.states, forms, strict=True)):
            retrieval_context = state.to_retrieval_context()
            self._is_form_valid[row] = [
                other in retrieval_context.actions_by_template for other in id_by_form
            ]
            taken_first = sorted(retrieval_context.actions_by_template[form], key=state.action.__ne__)
            self._action_signatures.append(
                np.stack([retrieval_context.embed_action(option) for option in taken_first])
            )

    def compute_masks(self, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return two boolean matrices over `rows`: whether each state can retrieve each other state, and
        whether that yields the planner's action.
        """
        forms, episodes = self._form_ids[rows], self.episode_indices[rows]
        retrievable = self._is_form_valid[rows][:, forms] & (episodes[:, None] != episodes)
        taken = np.stack([self._action_signatures[row][0] for row in rows])
        matching = forms[:, None] == forms
        for index, row in enumerate(rows):
            similarity = self._action_signatures[row] @ taken[matching[index]].T
            matching[index, matching[index]] = similarity[0] >= similarity.max(0) - 1e-4
        return torch.from_numpy(retrievable), torch.from_numpy(matching)


def train_network(
    recipe: GraphRecipe,
    training_states: TrainingStates,
    encoder: SentenceEncoder,
    uniformity_weight: float,
    steps: int,
) -> GraphEncoder:
    """Return a graph encoder trained on `training_states` for `steps` steps, with the settings of `recipe`
    and the text `encoder`.

    `uniformity_weight` is lambda, the weight of the uniformity loss.
    """
    network, rng = create_network(recipe, encoder), np.random.default_rng(abs(recipe.seed))
    learning_rate, loss_config = recipe.training.learning_rate, recipe.loss
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(10 * (step + 1), steps - step) / steps
    )
    for _ in track_progress(range(steps), f"Training with lambda {uniformity_weight:g}"):
        anchors = rng.choice(training_states.nonterminal_rows, recipe.training.batch)
        rows = [*anchors, *(anchors + 1)]
        vectors = network(build_batch([training_states.states[row].graph for row in rows], encoder))
        states, successors = vectors.chunk(2)
        loss = losses.compute_triplet_loss(
            states, successors, torch.from_numpy(training_states.episode_indices[anchors]), loss_config.margin
        )
        loss = loss + uniformity_weight * losses.compute_uniformity_loss(states)
        if loss_config.next_action:
            loss = loss + loss_config.next_action * losses.compute_next_action_loss(
                vectors, *training_states.compute_masks(rows)
            )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
    return network.eval()
