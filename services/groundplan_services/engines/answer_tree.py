"""Merges candidate answers to one prompt into a trie, so that one forward pass scores them all."""

from collections.abc import Iterator, Sequence

import torch

_MAX_NODES_PER_PASS = 256  # bounds the memory for logits, and the delay of decoding


class AnswerTree:
    """A token trie. Node 0 is the prompt's last token; each other node is a non-final token of an answer."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self._children: dict[tuple[int, int], int] = {}
        self._paths: list[tuple[list[int], Sequence[int]]] = []

    def add_answer(self, answer: Sequence[int]) -> None:
        """Insert the token sequence `answer`."""
        nodes = [0]
        for token in answer[:-1]:
            nodes.append(self._children.setdefault((nodes[-1], token), len(self.tokens) + 1))
            if nodes[-1] > len(self.tokens):
                self.tokens.append(token)
        self._paths.append((nodes, answer))

    def build_attention_mask(self) -> torch.Tensor:
        """Return a square boolean mask that lets each of `tokens` attend to itself and its ancestors."""
        mask = torch.eye(len(self.tokens) + 1, dtype=torch.bool)
        for (parent, _), node in self._children.items():
            mask[node] |= mask[parent]
        return mask[1:, 1:]

    def compute_likelihoods(self, logits: torch.Tensor) -> list[float]:
        """Return each answer's summed logprob, in insertion order. `logits` has one row per node."""
        log_normalizers = logits.logsumexp(1)
        return [
            float((logits[nodes, list(answer)] - log_normalizers[nodes]).sum())
            for nodes, answer in self._paths
        ]


def build_answer_trees(answers: Sequence[Sequence[int]]) -> Iterator[AnswerTree]:
    """Yield trees that cover `answers` in order, starting a new tree at `_MAX_NODES_PER_PASS` nodes."""
    tree = AnswerTree()
    for answer in answers:
        if len(tree.tokens) >= _MAX_NODES_PER_PASS:
            yield tree
            tree = AnswerTree()
        tree.add_answer(answer)
    yield tree
