"""The tagger's input features. Training and serving share this code."""

import zlib
from collections.abc import Container, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

SUFFIX_BUCKET_COUNT = 512
FLAG_COUNT = 3
_MAX_WORD_LENGTH = 30
_EMBEDDING_CACHE_SIZE = 50_000


def normalize_word(word: str) -> str:
    """Return `word`, with every id mapped to `#` and every number above 2 mapped to `3`."""
    if word.startswith("#"):
        return "#" if word[1:] else "*"
    return "3" if word[0].isdigit() and word not in ("1", "2") else word


class FeatureExtractor:
    """Converts words to the tagger's inputs.

    Args:
        pieces: The WordPiece vocabulary. Continuation pieces start with `##`.
        embeddings: One frozen vector for each entry of `pieces`.
        frequent_words: The words that also have a trained embedding.
    """

    def __init__(
        self, pieces: Sequence[str], embeddings: NDArray[np.float32], frequent_words: Sequence[str]
    ) -> None:
        self._piece_indices = {piece: index for index, piece in enumerate(pieces)}
        self._embeddings = embeddings
        self._word_indices = {word: index for index, word in enumerate(frequent_words, start=1)}
        self.embed_word = lru_cache(_EMBEDDING_CACHE_SIZE)(self._embed_word)

    def is_english(self, word: str) -> bool:
        """Return whether the vocabulary contains `word` as one piece, as it does most common words."""
        return word in self._piece_indices or word in self._word_indices

    def extract_features(
        self, words: Sequence[str], nouns: Container[str], verbs: Container[str]
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Return a dense row and a `(word index, suffix bucket)` row for each of `words`.

        `nouns` and `verbs` contain the words that the world uses in object names and as verbs.
        """
        normalized = [normalize_word(word) for word in words]
        flags = [(word in nouns, word in verbs, self.is_english(word)) for word in normalized]
        dense = np.hstack([np.array([self.embed_word(word) for word in normalized]), np.array(flags)])
        indices = [
            (
                self._word_indices.get(word, 0),
                zlib.crc32(word[-2:].encode(errors="replace")) % SUFFIX_BUCKET_COUNT,
            )
            for word in normalized
        ]
        return dense.astype(np.float32), np.array(indices, np.int64)

    def _embed_word(self, word: str) -> NDArray[np.float32]:
        """Return the mean vector of the longest-match-first pieces of `word`."""
        indices, start, word = [], 0, word[:_MAX_WORD_LENGTH]
        while start < len(word):
            for end in range(len(word), start, -1):
                index = self._piece_indices.get("##" * (start > 0) + word[start:end])
                if index is not None:
                    indices.append(index)
                    break
            start = end
        if not indices:
            return np.zeros(self._embeddings.shape[1], np.float32)
        return np.asarray(self._embeddings[indices].mean(axis=0))
