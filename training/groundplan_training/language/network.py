"""The tagger's network in PyTorch, its training loop, and its export for `groundplan.language.tagger`."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from groundplan.language.features import FLAG_COUNT, SUFFIX_BUCKET_COUNT, FeatureExtractor, normalize_word
from groundplan.language.tagger import LAYER_COUNT, WEIGHTS_VERSION
from groundplan.language.tags import Tag
from groundplan_training.language.generator import InstructionGenerator, Sample

PIECE_SCALE = 1 / 32
"""Piece embeddings have about unit variance, and are stored as int8 multiples of this value."""
_WORD_WIDTH, _SUFFIX_WIDTH, _HIDDEN_WIDTH = 32, 8, 128
_FREQUENT_WORD_COUNT = 700
_BATCH_TOKEN_COUNT = 768
_WORD_DROPOUT = 0.1


class TaggerNetwork(nn.Module):
    """A bidirectional LSTM over frozen vectors of `piece_width` and trained word and suffix embeddings."""

    def __init__(self, piece_width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(_FREQUENT_WORD_COUNT + 1, _WORD_WIDTH)
        self.suffixes = nn.Embedding(SUFFIX_BUCKET_COUNT, _SUFFIX_WIDTH)
        input_width = piece_width + FLAG_COUNT + _WORD_WIDTH + _SUFFIX_WIDTH
        self.lstm = nn.LSTM(input_width, _HIDDEN_WIDTH, LAYER_COUNT, batch_first=True, bidirectional=True)
        self.output = nn.Linear(2 * _HIDDEN_WIDTH, len(Tag) + 1)

    def forward(self, dense: Tensor, indices: Tensor) -> Tensor:
        """Return the tag logits, followed by the clause start logit, for `FeatureExtractor`'s features."""
        word_indices = indices[..., 0]
        if self.training:
            word_indices = word_indices * (
                torch.rand(word_indices.shape, device=dense.device) > _WORD_DROPOUT
            )
        inputs = torch.cat([dense, self.words(word_indices), self.suffixes(indices[..., 1])], dim=-1)
        hidden, _ = self.lstm(nn.functional.dropout(inputs, 0.1, self.training))
        logits: Tensor = self.output(hidden)
        return logits


def _generate_batches(generator: InstructionGenerator) -> Iterator[list[Sample]]:
    """Yield batches of equally long samples, which need no padding."""
    buckets: dict[int, list[Sample]] = {}
    while True:
        sample = generator.generate_sample()
        length = len(sample.tokens)
        buckets.setdefault(length, []).append(sample)
        if len(buckets[length]) >= min(64, _BATCH_TOKEN_COUNT / length):
            yield buckets.pop(length)


def _compute_loss(network: TaggerNetwork, extractor: FeatureExtractor, batch: list[Sample]) -> Tensor:
    device = network.output.weight.device
    features = [extractor.extract_features([t.word for t in s.tokens], s.nouns, s.verbs) for s in batch]
    logits = network(*(torch.from_numpy(np.stack(part)).to(device) for part in zip(*features, strict=True)))
    labels = torch.tensor([(t.tag, t.starts_clause) for s in batch for t in s.tokens], device=device)
    logits = logits.flatten(0, 1)
    tag_loss = nn.functional.cross_entropy(logits[:, :-1], labels[:, 0], reduction="sum")
    start_loss = nn.functional.binary_cross_entropy_with_logits(
        logits[:, -1], labels[:, 1].float(), reduction="sum"
    )
    return (tag_loss + start_loss) / _BATCH_TOKEN_COUNT


def train_tagger(
    pieces: list[str],
    embeddings: NDArray[np.int8],
    output_path: Path,
    *,
    step_count: int,
    learning_rate: float,
    seed: int,
    report_loss: Callable[[int, float], None],
) -> None:
    """Train for `step_count` batches of fresh samples, and write the weights to `output_path`.

    `embeddings` has a frozen vector for each of `pieces`. `report_loss` receives each step and its loss.
    """
    torch.manual_seed(seed)
    rare_words = [piece for piece in pieces[2000:] if piece.isalpha() and len(piece) > 3]
    generator = InstructionGenerator(seed, rare_words)
    samples = (generator.generate_sample() for _ in range(20_000))
    counts = Counter(normalize_word(token.word) for sample in samples for token in sample.tokens)
    frequent_words = [word for word, _ in counts.most_common(_FREQUENT_WORD_COUNT)]
    extractor = FeatureExtractor(pieces, embeddings.astype(np.float32) * PIECE_SCALE, frequent_words)
    network = TaggerNetwork(embeddings.shape[1]).to("cuda" if torch.cuda.is_available() else "cpu")
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, total_steps=step_count, pct_start=0.05, cycle_momentum=False
    )
    for step, batch in zip(range(1, step_count + 1), _generate_batches(generator), strict=False):
        loss = _compute_loss(network, extractor, batch)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        report_loss(step, loss.item())
    arrays = {name: tensor.cpu().half().numpy() for name, tensor in network.state_dict().items()}
    for name, words in (("pieces", pieces), ("frequent_words", frequent_words)):
        arrays[name] = np.frombuffer("\n".join(words).encode(), np.uint8)
    np.savez_compressed(
        output_path, version=WEIGHTS_VERSION, piece_embeddings=embeddings, piece_scale=PIECE_SCALE, **arrays
    )
