"""Splits an instruction into the words that the tagger reads."""

import re
import unicodedata

from groundplan.errors import TooLarge, create_field_error
from groundplan.language.function_words import invert_table

MAX_INSTRUCTION_LENGTH = 2000
STEP_MARK = "#"
"""Replaces the number of a step in a numbered list."""

_BULLET = re.compile(r"^[ \t]*+[-*•][ \t]*+", re.MULTILINE)
_STEP_NUMBER = re.compile(r"(?<!\S)(?:step ?(\d{1,2})[.):,]?|\(?(\d{1,2})[.):])(?=\s|[a-z])")
_SYNSET_SUFFIX = re.compile(r"\.n\.\d\d")
_TOKEN = re.compile(
    r"(?:(?<=[^\W\d])[._-]?|(?<=\d)_|#)(?P<id>\d++)|\d++(?:\.\d++)?|[^\W\d_]++(?:'[a-z]++)?|[,.?:;!&+/()—\n#%=]"
)
_EXPANSIONS = {
    **dict.fromkeys(("can't", "cannot", "cant"), "can not"),
    **{f"{verb}nt": f"{verb} not" for verb in ("do", "does", "is", "are", "should", "must")},
    **{f"{subject}'s": f"{subject} is" for subject in ("it", "that", "there", "what", "where", "whatever")},
    **{"won't": "will not", "let's": "let us", "lets": "let us", "im": "i am", "thats": "that is"},
    **{"theres": "there is", "wanna": "want to", "gonna": "going to", "gimme": "give me", "gotta": "have to"},
    **{
        "u": "you",
        "ya": "you",
        "ur": "your",
        "em": "them",
        "pls": "please",
        "plz": "please",
        "thx": "thanks",
    },
    **{"!": ".", "\n": ";", "&": "and", "+": "and", "/": "or", "(": ",", ")": ",", "—": ","},
    **{"everywhere": "in the house", "outta": "out of", "favour": "favor", "comeback": "come back"},
}
_IDIOMS = invert_table(
    """
    then: followed by
    before: prior to
    do not: whatever you do don't|dont, whatever you do do not
    start by: begin by, start|begin off by
    finally: last of all, finish off|up by, finish by
    but after: but not before|until
    put on: get dressed in
    do not touch: hands off, keep your hands off
    sit on: hop|climb on|onto
    go to: meet me in|at
    turn on: play some| music on
    unplug: pull the plug on, cut the power to
    face: turn around| to face
    make sure: it would be nice|great|good if
    """
)
_IDIOM = re.compile(rf"\b(?:{'|'.join(_IDIOMS)})\b")
_CLITICS = {"m": "am", "re": "are", "d": "would", "ll": "will", "ve": "have", "s": "'s"}
_REPEATABLE_WORDS = ("on", "in", "off")  # "plug it in in the kitchen"
PUNCTUATION = frozenset(",.?:;")


def check_instruction(instruction: str) -> None:
    """Raise `TooLarge` if `instruction` exceeds `MAX_INSTRUCTION_LENGTH`, or `InvalidRequest` if it
    is blank.
    """
    if len(instruction) > MAX_INSTRUCTION_LENGTH:
        detail = f"instruction: {len(instruction)} characters; the limit is {MAX_INSTRUCTION_LENGTH}"
        raise TooLarge(detail, field="instruction")
    if not instruction.strip():
        raise create_field_error("instruction", "it is empty")


def tokenize_instruction(text: str) -> list[str]:
    """Return the lower-case words and punctuation of `text`, with contractions expanded.

    A line break becomes `;`, a step number becomes `STEP_MARK`, and the id in `cup.7` or `cup_7` becomes
    `#7`.
    """
    text = unicodedata.normalize("NFKC", text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = _SYNSET_SUFFIX.sub("", text.replace("t.v.", "tv").replace("\r", "\n"))
    text = _IDIOM.sub(lambda match: _IDIOMS[match[0]], text)
    text = re.sub(r"(?<=\d)x\b", "", _BULLET.sub("", _mark_steps(text)))
    words: list[str] = []
    for match in _TOKEN.finditer(text):
        for word in [f"#{match['id']}"] if match["id"] else _expand_token(match[0]).split():
            is_repeated = words[-1:] == [word] and (
                word in PUNCTUATION or (word.isalpha() and len(word) > 1 and word not in _REPEATABLE_WORDS)
            )
            if not is_repeated and (words or word not in PUNCTUATION):
                words.append(word)
    return words[:-1] if words[-1:] == [";"] else words


def _mark_steps(text: str) -> str:
    """Replace the numbers of a list. Only the sequence 1, 2, ... counts, so `room 3.` stays."""
    expected = 1

    def replace_number(match: re.Match[str]) -> str:
        nonlocal expected
        before = text[: match.start()].rstrip(" \t")
        starts_line = not before or before[-1] in "\n:"
        if int(match[1] or match[2]) != expected or not (starts_line or expected > 1):
            return match[0]
        expected += 1
        return f" {STEP_MARK} "

    return _STEP_NUMBER.sub(replace_number, text)


def _expand_token(token: str) -> str:
    if token in _EXPANSIONS:
        return _EXPANSIONS[token]
    if token.endswith("n't"):
        return f"{token[:-3]} not"
    stem, _, clitic = token.partition("'")
    return f"{stem} {_CLITICS[clitic]}" if clitic in _CLITICS else token
