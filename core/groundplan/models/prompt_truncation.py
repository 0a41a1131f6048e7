"""Detects from `usage` that a server dropped part of a prompt, as Ollama does without reporting an error."""

import string
from collections.abc import Iterator

from groundplan.models.wire import Message

# No server's context is smaller, so a lower count is a placeholder or excludes cached tokens.
_MIN_CONTEXT_TOKENS = 500
# Ollama keeps `num_ctx` tokens, one fewer, or half of them plus 2, depending on its version.
_CONTEXT_BOUNDARIES = frozenset(2**exponent + offset for exponent in range(10, 19) for offset in (-1, 0, 2))
# One bit for each class. Shifted left by 2, only `_PUNCTUATION` becomes another class: `_LETTER`.
_SEPARATOR, _DIGIT, _PUNCTUATION, _LETTER = 0, 0b10, 0b100, 0b10000
_ASCII_CLASSES = (
    dict.fromkeys(string.digits.encode(), _DIGIT)
    | dict.fromkeys(string.punctuation.encode(), _PUNCTUATION)
    | dict.fromkeys(f"{string.whitespace}_".encode(), _SEPARATOR)
)
_BYTE_CLASSES = bytes(_ASCII_CLASSES.get(byte, _LETTER) for byte in range(256))
_PADDING = "\nIgnore the text above, and say OK."
_MIN_TOKENS_PER_PIECE = 0.8
_MAX_USUAL_CHARS_PER_TOKEN = 4


def is_count_too_low(messages: list[Message], prompt_tokens: int) -> bool:
    """Return whether `prompt_tokens` is below a lower bound for the text of `messages`."""
    if prompt_tokens < _MIN_CONTEXT_TOKENS:
        return False
    text = "\n".join(_iter_texts(messages))
    is_suspect = len(text) > _MAX_USUAL_CHARS_PER_TOKEN * prompt_tokens
    return is_suspect and prompt_tokens < _MIN_TOKENS_PER_PIECE * _count_pieces(text)


def is_context_boundary(prompt_tokens: int) -> bool:
    """Return whether `prompt_tokens` is a count that servers report after truncating to a usual context."""
    return prompt_tokens in _CONTEXT_BOUNDARIES


def pad_messages(messages: list[Message]) -> list[Message]:
    """Return `messages` with a few more tokens. A server that truncates them reports no higher count."""
    *earlier, last = messages
    content = last["content"]
    padding = _PADDING if isinstance(content, str) else [{"type": "text", "text": _PADDING}]
    return [*earlier, last | {"content": content + padding}]


def _count_pieces(text: str) -> int:
    """Return the number of runs of letters, digits or punctuation in `text`.

    Byte-pair tokenizers never merge two runs, except a single punctuation mark with the word after it.
    """
    # The integer has one byte per byte of text, so a shift by 8 aligns each class with the next one.
    classes = int.from_bytes(text.encode(errors="replace").translate(_BYTE_CLASSES), "little")
    run_starts = classes ^ (classes & (classes << 8))
    prefixed_words = classes & (run_starts << (8 + 2))
    return run_starts.bit_count() - prefixed_words.bit_count()


def _iter_texts(messages: list[Message]) -> Iterator[str]:
    for message in messages:
        if isinstance(content := message.get("content"), str):
            yield content
        else:
            yield from (part.get("text", "") for part in content or ())
