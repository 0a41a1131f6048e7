"""The words of an order."""

import re

from groundplan.language.function_words import NUMBERS
from groundplan.language.morphology import iter_singular_forms
from groundplan.language.parser import extract_content_words

COUNTS = dict.fromkeys(("a", "an", "another", "some", "the"), 1) | NUMBERS
LAYERS = {"single": 1, "double": 2, "triple": 3}
STATES = {"whole": "whole", "uncut": "whole", "raw": "raw", "uncooked": "raw", "fried": "isfried"}
STATES |= dict.fromkeys(("cut", "chopped", "sliced", "diced"), "iscut")
STATES |= dict.fromkeys(("cooked", "grilled"), "iscooked")
FOODS = ("lettuce", "tomato", "onion", "potato", "cheese", "chicken", "patty", "fries")
PIECES = ("slice", "ring", "breast", "head", "piece")
DISHES = ("sandwich", "burger", "hamburger", "cheeseburger", "soup")
CONJUNCTIONS = (",", "and", "plus")
SEPARATORS = (*CONJUNCTIONS, ".", ";", ":", "?", "MAKE")

_SERVED = r"(?:, )?(?:(?:and )?(?:serve|pour|put|place)(?: it| them| each)? |served |poured |placed )?"
_ON = _SERVED + r"(?:all |both |each )?on(?:to)? "
_STACKED = r"(?:, )?(?:stacked )?"
_COOK = r"cook(?= (?:\S+ ){0,4}?(?:sandwich|\w*burger|soup))"
# Each phrase becomes one token. Tokens are in capitals, so no order can contain one.
_PHRASES = {
    "BOWL": _SERVED + r"in(?:to)? (?:(?:a|another) bowl|(?:separate |different )?bowls)",
    "TABLES": _ON + r"(?:(?:separate |different |other )?tables"
    r"|(?:a separate|a different|its own|another|the other|a second|a third) table)",
    "TABLE": _ON + r"(?:a|the|any|one) table",
    "WITH": r"(?:which|that) (?:contains?|has|have)|containing|made (?:of|with|from)|(?:each |filled )?with",
    "INTERLEAVED": r"(?:, )?(?:interleaved|alternating|alternated)",
    "STARTING": r"(?:, )?(?:starting|beginning) WITH",
    "UPWARDS": _STACKED + r"(?:in (?:that|this) order|from (?:bottom to top|the bottom up))",
    "DOWNWARDS": _STACKED + r"from (?:top to bottom|the top down)",
    "MAKE": r"(?:^|(?<=[.,;] )|(?<=and ))(?:goal : )?"
    rf"(?:prepare|make|{_COOK}|assemble|serve|build|fix"
    r"|get|bring|give|want|need|would like|have)(?: me| us)?",
    "": r"french(?= fries)|(?:hamburger|burger|beef)(?= patt)|(?:bowls?|plates?|portions?|servings?) of",
}
_PATTERNS = {word: re.compile(rf"(?<!\S)(?:{phrase})(?!\S)") for word, phrase in _PHRASES.items()}
_NOUNS = {*FOODS, *PIECES, *DISHES}


_WORDS = frozenset({*_NOUNS, *STATES, *LAYERS, "table", "bowl"})
_VERBS = frozenset({"prepare", "make", "cook", "assemble", "serve", "build", "pour", "put", "place"})


def tokenize_order(text: str) -> list[str]:
    """Return the content words of `text`, with each fixed phrase replaced by its token."""
    spaced = " ".join(extract_content_words(" ".join(text.split()), _WORDS, _VERBS))
    for token, pattern in _PATTERNS.items():
        spaced = pattern.sub(token, spaced)
    return spaced.split()


def get_singular(word: str) -> str:
    """Return the singular of `word` if it is a plural food or dish, and else `word`."""
    return next(filter(_NOUNS.__contains__, iter_singular_forms(word)), word)
