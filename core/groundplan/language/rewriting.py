"""Rewrites spoken constructions into equivalent ones that the tagger was trained on.

The patterns match the tokenizer's words, joined by spaces. A construction outside a pattern's limits is left
unchanged, so that a later stage refuses it.
"""

import re
from collections.abc import Container

from groundplan.language.function_words import INVARIANT_VERBS
from groundplan.language.morphology import iter_stems

_CLAUSE_START = r"(?:^|(?<=[,.?;:] ))"
_SENTENCE_START = r"(?:^|(?<=[.?;:] ))"
_CLAUSE_END = r"(?= [,.?;]|$)"
_SENTENCE_END = r"(?= [.?;]|$)"
_SIMPLE_WORD = r"(?!(?:and|or|but|then|if|unless|when|before|after|too|also|as)\b)[\w#']+"
_DETERMINER = r"(?:the|my|our|your|a|an|that|this)"
_TIME = r"(?:in (?:\w+ ){1,2}(?:sec|second|minute|moment|hour|bit)s?|tonight|tomorrow|later|soon)"
# An appositive is a list item if another one follows: `the lamp, the red one, and the blue one`.
_NO_FURTHER_ITEM = r"(?![^.?;]{0,80}\bones?\b)"

_RULES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # Words that are repeated after "not" are retracted: `on the bed, not the bed, the couch`.
        (r"(?<!\S)((?:\w+ ){1,5})(?:(?:[,.]|no|wait|sorry|actually) ){0,5}not \1[,.] ", r"\1, no wait , "),
        # `you put it away already`: only the adverb marks the past tense, so it joins the clause's fillers.
        (
            rf"{_CLAUSE_START}((?:(?:and|but|so|oh|hey|robot) )?you)"
            rf" ((?:{'|'.join(INVARIANT_VERBS)})(?: {_SIMPLE_WORD}){{1,12}}) already{_CLAUSE_END}",
            r"\1 already \2",
        ),
        # `instead of opening the fridge` requests that it not be done.
        (rf"\b(?:instead of|rather than)(?= \w+ing (?:{_DETERMINER}|it|them|on|off|in|to)\b)", "without"),
        # `instead of the desk, put it on the bed`
        (
            rf"{_SENTENCE_START}((?:instead of|rather than)(?: {_SIMPLE_WORD}){{1,6}}) ,"
            rf" ({_SIMPLE_WORD}(?: {_SIMPLE_WORD}){{1,15}}){_SENTENCE_END}",
            r"\2 \1",
        ),
        (
            rf"{_CLAUSE_START}(?:please )?(?:do (?:these|this|the following)(?: things| steps)? )?"
            r"in (?:this|the following) order [:,]",
            "please in order :",
        ),
        # `the sink, the kitchen one` and `the chair, the one in the bedroom`
        (
            rf"\b({_DETERMINER}) (\w+) , the ((?:{_SIMPLE_WORD} ){{1,2}})one{_CLAUSE_END}{_NO_FURTHER_ITEM}",
            r"\1 \3\2",
        ),
        (
            rf"\b({_DETERMINER}(?: \w+){{1,2}}) , the one (?:that is )?"
            rf"((?:in|on) {_DETERMINER}(?: {_SIMPLE_WORD}){{1,2}}){_CLAUSE_END}{_NO_FURTHER_ITEM}",
            r"\1 that is \2",
        ),
        (r"\b(?:does|do) not belong(?= (?:in|on|there)\b)", "should not be"),
        # A time in a final reason or in the speaker's own plan does not schedule the request.
        (
            rf"\b((?:(?:because|since) (?:i|we) (?:need|will|am|are)|so (?:that )?(?:i|we) can)"
            rf"(?: {_SIMPLE_WORD}){{1,4}}) {_TIME}(?: \.)?$",
            r"\1",
        ),
        (
            r" [,.?;] (?:i|we) (?:will be|am|are) (?:right )?(?:there|back|home|leaving|going out|coming)"
            rf"(?: {_TIME})?(?: \.)?$",
            "",
        ),
    )
)
_EMBEDDED_CORRECTION = re.compile(
    rf"( , (?:i mean|i meant|sorry)(?: ,)?(?: (?!{_DETERMINER}\b)\w+){{1,2}}) ,"
    rf"(?= (\w+)\b(?! (?:{_DETERMINER}|it|them)\b))"
)


def rewrite_constructions(text: str, nouns: Container[str]) -> str:
    """Return `text` with each rule applied. `nouns` are the words of the world's object names."""

    def join_name(match: re.Match[str]) -> str:
        """Remove the comma that splits a name in `the bedroom, I mean bathroom, light`."""
        return match[1] if any(stem in nouns for stem in iter_stems(match[2])) else match[0]

    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return _EMBEDDED_CORRECTION.sub(join_name, text)
