"""The words of BEHAVIOR instructions."""

from dataclasses import replace

from groundplan.language.function_words import invert_table, parse_list, parse_table
from groundplan.language.household import HOUSEHOLD_LEXICON
from groundplan.language.verbs import COMMON_STATES, COMMON_VERBS

LEXICON = replace(
    HOUSEHOLD_LEXICON,
    # "The cheese" means all four pieces.
    collectives=(
        *HOUSEHOLD_LEXICON.collectives,
        *parse_list("food|fruit|meat|cheese|bread|fish|candy|parsley|lettuce|broccoli|pasta|cereal|chicken"),
        *parse_list("beef|pork|makeup|apparel|underwear|plywood|water|juice|soda|pop|milk|wood"),
    ),
    substitutes={**HOUSEHOLD_LEXICON.substitutes, **parse_table("carpet: floor\n closet: cabinet")},
    portions=(*HOUSEHOLD_LEXICON.portions, "slice", "item", "unit", "product"),
    attributes=parse_table(
        """
        dirty, soiled, filthy, grimy: dusty, stained
        clean, cleaned, washed, spotless: not dusty, not stained
        dusty: dusty
        stained: stained
        open, opened: open
        closed, shut, sealed: not open
        sliced, cut, chopped, diced, halved: sliced
        whole, unsliced, uncut: not sliced
        cooked, baked, roasted, fried, grilled, boiled: cooked
        raw, uncooked: not cooked
        frozen: frozen
        thawed, defrosted, unfrozen: not frozen
        soaked, wet, damp: soaked
        dry: not soaked
        on, running, turned|switched on: toggled_on
        off, turned|switched off: not toggled_on
        held: holding, holds_rh, holds_lh
        """
    ),
)

EFFECTS_BY_ACTION = {
    **dict.fromkeys(("clean", "wash", "rinse", "scrub", "wipe"), (("stained", False), ("dusty", False))),
    **{"dust": (("dusty", False),), "unstain": (("stained", False),)},
    **{"open": (("open", True),), "close": (("open", False),), "slice": (("sliced", True),)},
    **{
        "switch_on": (("toggled_on", True),),
        "switch_off": (("toggled_on", False),),
        "cook": (("cooked", True),),
    },
    **{"freeze": (("frozen", True),), "thaw": (("frozen", False),)},
    **{"soak": (("soaked", True),), "dry": (("soaked", False),)},
    **{"soil": (("dusty", True), ("stained", True)), "make_dusty": (("dusty", True),)},
    **{"stain": (("stained", True),)},
}
"""The states that each action sets."""

_OTHER_ACTIONS = parse_list(
    "put|take|get|remove|release|stack|fill|cover|empty|discard|pour|run|find|examine|touch|use|spare|avoid,"
    "keep|leave|want|contain|go"
)
VERBS = {verb: name for verb, name in COMMON_VERBS.items() if name in (*EFFECTS_BY_ACTION, *_OTHER_ACTIONS)}
VERBS |= invert_table("put: push|rest|pull\n switch_on: put on\n want: so that\n examine: check")
STATES = COMMON_STATES | invert_table(
    """
    soil: dirty
    make_dusty: dusty
    stain: stained
    unstain: unstained, stain free
    """
)
ACTION_BY_DIRT_NOUN = invert_table(
    """
    dust: dust|lint|cobwebs
    unstain: stain|stains|spots|smudges|spills|grease
    clean: dirt|grime
    """
)

CONTAINERS = parse_list(
    "basket|bin|ashcan|bowl|bucket|sink|bathtub|sack|bag|backpack|box|carton|cup|mug|stocking|pot|pan,"
    "saucepan|kettle|teapot|casserole|dish|vase|hamper|case"
)
APPLIANCES = parse_list("sink|refrigerator|fridge|stove|oven|microwave|dishwasher|washer|bathtub|pan|grill")
SURFACES = parse_list("table|countertop|desk|shelf|bed|sofa|chair|seat|bench|stool|plate|tray|stove")
