"""Parses a model's reply and matches it to a valid action."""

import re
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from groundplan.language.encoder import SentenceEncoder
from groundplan.runtime.deadline import Deadline

_ACTION = re.compile(r"(?:^|(?<=[.!?] ))[ \t*_#>`-]{0,8}action[ \d*_`]{0,8}:[\s*_]*(.*)", re.I | re.M)
_THOUGHT = re.compile(r"\A[ *_#]{0,8}thought[ \d*_]{0,8}:[\s*_]*", re.I)
_NUMBERING = re.compile(r"\A\W{0,4}(?:step )?\d{1,4}[.:)][\s*]*", re.I)
_MAX_EMBEDDED_ACTIONS = 300


class ParsedReply(NamedTuple):
    """The action text and the optional reasoning in a model's reply."""

    action: str
    thought: str = ""


def parse_action_reply(reply: str, actions: Sequence[str]) -> ParsedReply:
    """Split `reply` into action and thought. The first `Action:` is used, as a model may invent later turns.

    Without that label, the action is the first line if it matches one of `actions`, and otherwise the last
    line.
    """
    if match := _ACTION.search(reply):
        return ParsedReply(match[1].strip(), _THOUGHT.sub("", reply[: match.start()]).strip())
    # The rest is a plan or an explanation.
    if match_action(first_line := reply.partition("\n")[0], actions):
        return ParsedReply(first_line)
    thought, _, last_line = reply.rpartition("\n")
    return ParsedReply(last_line.strip(), _THOUGHT.sub("", thought).strip())


def parse_first_step(reply: str) -> ParsedReply:
    """Return the first step of the plan in `reply`, skipping numbering and lines that end in a colon."""
    lines = (_NUMBERING.sub("", line).strip() for line in reply.splitlines())
    return ParsedReply(next((line for line in lines if line and not line.endswith(":")), reply))


def match_action(text: str, actions: Sequence[str]) -> str | None:
    """Return the unique entry of `actions` equal to `text`, ignoring case and punctuation, or None."""
    if text in actions:
        return text
    words = _split_words(_NUMBERING.sub("", text))
    matches = {action for action in actions if _split_words(action) == words}
    return matches.pop() if len(matches) == 1 else None


def find_nearest_action(
    encoder: SentenceEncoder, text: str, actions: Sequence[str], deadline: Deadline
) -> tuple[str, float]:
    """Return the entry of `actions` most similar to `text`, and its cosine similarity.

    A long list is first reduced to the actions that share the most words with `text`.
    """
    if len(actions) > _MAX_EMBEDDED_ACTIONS:
        words = set(_split_words(text))
        actions = nlargest(
            _MAX_EMBEDDED_ACTIONS, actions, key=lambda action: len(words.intersection(_split_words(action)))
        )
    text_embedding, similarities = encoder.encode([text])[0], {}
    for action in actions:
        deadline.raise_if_expired()
        similarities[action] = float(encoder.encode([action])[0] @ text_embedding)
    return max(similarities.items(), key=lambda entry: entry[1])


def _split_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
