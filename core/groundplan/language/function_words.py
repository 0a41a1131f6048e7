"""The closed word classes of English, which validate and interpret the tagger's output."""

import re
from collections.abc import Mapping
from itertools import product

from groundplan.language.tags import Tag


def parse_list(text: str) -> tuple[str, ...]:
    """Return the comma-separated entries of `text`. `turn|switch on` expands to `turn on` and `switch on`."""
    choices = ([word.split("|") for word in entry.split()] for entry in text.split(","))
    return tuple(" ".join(filter(None, words)) for entry in choices if entry for words in product(*entry))


def parse_table(text: str) -> dict[str, tuple[str, ...]]:
    """Return the lines `keys: values` of `text` as a mapping. Both sides are lists; a key may be repeated."""
    table: dict[str, tuple[str, ...]] = {}
    for line in text.strip().splitlines():
        keys, _, values = line.partition(":")
        for key in parse_list(keys):
            table[key] = table.get(key, ()) + parse_list(values)
    return table


def invert_table(text: str) -> dict[str, str]:
    """Return a mapping from each value of `parse_table(text)` to its key."""
    return {value: key for key, values in parse_table(text).items() for value in values}


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


RELATIONS = invert_table(
    """
    in: in, into, inside, inside of, within, in to, in inside, in the back|bottom of
    on: on, onto, on top of, on top, atop, upon, on to, on the top|edge|surface|side of, on board, aboard
    to: to, toward, towards, over to, up to
    at: at, in the| middle|center|centre of, at the back|front|bottom|top of
    from: from, out, out of, off, off of, from inside|within|off|under, out from
    from: outside, outside of, off from
    near: next to, beside, near, near to, by, close|closest|nearest|adjacent to, alongside, nearest, around
    under: under, underneath, beneath, below
    touching: touching, against, in contact with
    with: with, using, containing
    among: among, between, across, amongst
    per: per
    of: of
    for: for
    as: as
    through: through, via
    front: in front of
    side: behind, above, over, opposite, to|on the left|right of, left|right of
    """
)
"""The relation that each preposition expresses."""

NUMBERS = {
    word: value
    for value, word in enumerate(
        parse_list("one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"), 1
    )
}
ORDINALS = {
    word: value
    for value, word in enumerate(parse_list("first|second|third|fourth|fifth|sixth|seventh|eighth"), 1)
}
SINGULAR_PRONOUNS = _split_words("it that this there")
PLURAL_PRONOUNS = _split_words("them they those these both")
SPEAKER_PRONOUNS = _split_words("me us here")
GENERIC_NOUNS = _split_words("item items thing things object objects stuff contents")
CONJUNCTIONS = _split_words("and plus with as , ; :")
INVARIANT_VERBS = parse_list("put|set|shut|cut|let|read|spread|split")
"""The verbs whose past tense equals their imperative."""

HESITATION_PATTERN = re.compile(r"u+[mh]+|erm?|hm+")
COURTESY_PATTERN = re.compile(
    r"(?<!\S)(?:please|kindly|thanks(?: a lot| so much)?|thank you(?: very much| so much)?"
    r"|if (?:you (?:do|would) not mind|possible|(?:it|that) is (?:ok|okay|not too much trouble))"
    r"|if you (?:can|could|would|please)(?= [,.?]|$)"
    r"|(?:i was wondering|it would be (?:great|nice|good|lovely))"
    r" if you (?:could|would|can)"
    r"|i would (?:appreciate|love|like) it if you (?:could|would)"
    r"|(?:when|whenever|if) you (?:get|have) (?:a|the) "
    r"(?:chance|moment|minute|sec|second)|when(?:ever)? you can(?= [,.?]|$)|as soon as (?:possible|you can)"
    r"|do not forget to|why do not you|do me a favor|right (?:now|away)|at once|real quick|all the way"
    r"|(?:you know|tell you) what|(?:is it|would it be) possible (?:for you )?to"
    r"|what is it called|i (?:guess|suppose)"
    r"|if you (?:want|like)(?= [,.?]|$)|no rush|for now|whatever you do(?= ,| never)"
    r"|of course|as usual|to be honest|(?:i would )?appreciate it"
    r"|one by one|one at a time|while you are (?:at it|there)|one more thing|by the way|quick one"
    r"|sorry to bother you|be a dear|be so kind as to|do (?:this|the following|these things)(?= :| in order)"
    r"|that is (?:all|it)(?= [.,]|$)|for a (?:little )?(?:while|bit|moment)|my friend|excuse me"
    r"|good (?:morning|evening|afternoon)(?! to)|(?:home service|home|service) robot|robot name)(?!\S)"
)
"""Phrases that request nothing, wherever they occur. The tagger reads each as `please`."""

TAG_WORDS: Mapping[Tag, frozenset[str]] = {
    Tag.FILLER: _split_words(
        ", . ? : ; # and but so plus also too as well along together with then that to be go"
        " for me us i we you"
        " it is are do can could would will may should must need needs want like has have"
        " let try remember sure"
        " make ahead come just now again maybe quickly carefully gently quietly slowly"
        " promptly properly neatly"
        " thoroughly safely securely nicely completely fully directly immediately asap straight somewhere all"
        " still already so very really hey hi hello yo ok okay alright right yeah yes oh ah ty cheers listen"
        " robot bot buddy mate pal dear there know mind how about help time task your think any chance able"
        " actually sorry first firstly of start by careful while the in order please always simply either"
        " currently instead additionally going am hoping wonder was get ready possibly"
        " perhaps basically anyway cool great"
    ),
    Tag.NEGATION: _split_words("not never no without avoid need to nor"),
    Tag.EXCEPTION: _split_words(
        "except for but not other than apart aside from besides excluding instead of rather"
    ),
    Tag.OR: _split_words("or nor"),
    Tag.IF_PREFIX: _split_words("if in case unless only"),
    Tag.IF_SUFFIX: _split_words("if in case unless only"),
    Tag.ELSE: _split_words("otherwise else if not or and"),
    Tag.THEN: _split_words(
        "then after that this next afterwards afterward finally lastly later on following at"
        " in the end second"
        " secondly third last subsequently only when once you are done is finish finished have there get with"
        " before"
    ),
    Tag.BEFORE_PREFIX: _split_words("before"),
    Tag.AFTER_PREFIX: _split_words("after once when as soon"),
    Tag.AFTER_INFIX: _split_words("after once first before that when"),
    Tag.FIRST: _split_words("first beforehand before that"),
    Tag.LAST: _split_words(
        "afterwards afterward after that last at the end when once you are done next finished"
    ),
    Tag.CORRECTION: _split_words(
        ", no wait i mean meant sorry actually or rather scratch that make oops uh never mind correction on"
        " second thought instead"
    ),
    Tag.RELATIVE: _split_words(
        "that which is are was were 's sitting lying standing located currently you find i left holding in on"
        " your hand have picked up it"
    ),
    Tag.COPULA: _split_words(
        "is are was were 's there gets get stays stay remains remain ends end up goes go has"
        " have been contains"
        " contain left i we you someone see find will can forgot put think dropped am"
        " sitting lying holding be"
    ),
}
"""The only words that may have each of these tags, so that no tag hides a content word."""

ORDER_CUES = _split_words(
    "then after next afterwards afterward finally lastly later following end second secondly third last"
    " subsequently when once before"
)
CORRECTION_CUES = _split_words(
    "no wait mean meant sorry actually rather scratch make oops mind correction thought"
)
REASON_STARTS = _split_words(
    "because since as so cause cos i we it they my our nobody no guests dinner time what for to before"
)
NOT_IN_REASONS = _split_words(
    "if unless until when or except instead kidding joking tomorrow later tonight minutes minute hours hour"
    " seconds should must you never then"
)
"""A reason that contains one of these words changes the request, so it cannot be ignored."""
