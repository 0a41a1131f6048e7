"""Inference for the word tagger: a two-layer bidirectional LSTM in numpy."""

from collections.abc import Container, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundplan.language.features import FeatureExtractor

WEIGHTS_PATH = Path(__file__).with_name("tagger.npz")
WEIGHTS_VERSION = 1
LAYER_COUNT = 2

Matrix = NDArray[np.float32]


class TagProbabilities(NamedTuple):
    """For each word, a distribution over `Tag` and the probability that the word starts a clause."""

    tags: Matrix
    clause_starts: Matrix


class Tagger:
    """The tagger stored at `path`. Thread-safe. Raises `ValueError` for another format version."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as archive:
            arrays = dict(archive)
        if (version := int(arrays.pop("version"))) != WEIGHTS_VERSION:
            raise ValueError(f"{path}: version={version} is not supported; expected {WEIGHTS_VERSION}")
        pieces, frequent_words = (
            arrays.pop(name).tobytes().decode().split("\n") for name in ("pieces", "frequent_words")
        )
        self._weights: dict[str, Matrix] = {name: array.astype(np.float32) for name, array in arrays.items()}
        embeddings = self._weights.pop("piece_embeddings") * self._weights.pop("piece_scale")
        self.features = FeatureExtractor(pieces, embeddings, frequent_words)

    def predict_tags(
        self, words: Sequence[str], nouns: Container[str] = (), verbs: Container[str] = ()
    ) -> TagProbabilities:
        """Return the tag probabilities of `words`, given the world's known `nouns` and `verbs`."""
        weights = self._weights
        dense, indices = self.features.extract_features(words, nouns, verbs)
        hidden = np.hstack(
            [dense, weights["words.weight"][indices[:, 0]], weights["suffixes.weight"][indices[:, 1]]]
        )
        for layer in range(LAYER_COUNT):
            forward = self._run_lstm(hidden, f"l{layer}")
            backward = self._run_lstm(hidden[::-1].copy(), f"l{layer}_reverse")
            hidden = np.hstack([forward, backward[::-1]])
        logits = hidden @ weights["output.weight"].T + weights["output.bias"]
        scores = np.exp(logits[:, :-1] - logits[:, :-1].max(axis=1, keepdims=True))
        return TagProbabilities(scores / scores.sum(axis=1, keepdims=True), _apply_sigmoid(logits[:, -1]))

    def _run_lstm(self, inputs: Matrix, suffix: str) -> Matrix:
        weights = self._weights
        recurrent = weights[f"lstm.weight_hh_{suffix}"]
        bias = weights[f"lstm.bias_ih_{suffix}"] + weights[f"lstm.bias_hh_{suffix}"]
        # einsum stays on this thread; a matrix product of this size would wake the BLAS thread pool.
        projected = np.einsum("ti,gi->tg", inputs, weights[f"lstm.weight_ih_{suffix}"]) + bias
        width = recurrent.shape[1]
        outputs = np.empty((len(inputs), width), np.float32)
        hidden = cell = np.zeros(width, np.float32)
        for index, row in enumerate(projected):
            gates = (row + recurrent @ hidden).reshape(4, width)
            input_gate, forget_gate, _, output_gate = _apply_sigmoid(gates)
            cell = forget_gate * cell + input_gate * np.tanh(gates[2])
            hidden = outputs[index] = output_gate * np.tanh(cell)
        return outputs


def _apply_sigmoid(values: Matrix) -> Matrix:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * values))


@cache
def load_tagger(path: Path = WEIGHTS_PATH) -> Tagger:
    """Return the tagger stored at `path`, by default the one in this package. It is loaded once."""
    return Tagger(path)
