"""Distills a sentence encoder into one small static vector for each word piece."""

import re

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer

from groundplan_training.language.network import PIECE_SCALE

_PIECE = re.compile(r"(##)?[a-z]+|[123,.?:;#*']")
_BATCH_SIZE = 512


def distill_embeddings(model_name: str, width: int) -> tuple[list[str], NDArray[np.int8]]:
    """Return the English word pieces of the encoder `model_name`, and a quantized vector of `width` for each.

    A vector holds the principal components of the piece's input embedding, which encodes its part of speech,
    and of the encoder's output for the piece alone, which encodes its meaning.
    """
    tokenizer, model = AutoTokenizer.from_pretrained(model_name), AutoModel.from_pretrained(model_name).eval()
    vocabulary = tokenizer.get_vocab()
    pieces = sorted(filter(_PIECE.fullmatch, vocabulary), key=vocabulary.__getitem__)
    ids = torch.tensor(
        [[tokenizer.cls_token_id, vocabulary[piece], tokenizer.sep_token_id] for piece in pieces]
    )
    with torch.inference_mode():
        outputs = torch.cat(
            [model(batch).last_hidden_state.mean(dim=1) for batch in torch.split(ids, _BATCH_SIZE)]
        )
        parts = (model.get_input_embeddings()(ids[:, 1]), outputs)
        joined = torch.cat([torch.nn.functional.normalize(part - part.mean(dim=0)) for part in parts], dim=1)
        components = joined @ torch.linalg.eigh(joined.T @ joined).eigenvectors[:, -width:]
        quantized = (components / components.std() / PIECE_SCALE).round().clamp(-127, 127)
    return pieces, quantized.to(torch.int8).numpy()
