"""Detects reply tags and special tokens, which external text must not bring into the training data."""

import re

_TAG = re.compile(r"<\s*/?\s*(?:reason|answer|think|image)\b|<\|", re.IGNORECASE)


def has_tags(text: str) -> bool:
    """Return whether `text` contains a reason, answer, think or image tag, or the start of a
    special token.
    """
    return bool(_TAG.search(text))
