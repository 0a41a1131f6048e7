"""What people call ALFWorld's objects, receptacles and actions."""

import re

from groundplan.language.function_words import invert_table, parse_list, parse_table
from groundplan.language.verbs import COMMON_VERBS
from groundplan.worlds.alfworld.household import OBJECT_TYPES, RECEPTACLE_TYPES

OBJECT_NAMES = {name: (name,) for name in sorted(OBJECT_TYPES)} | parse_table(
    """
    clock, alarm: alarmclock
    bat: baseballbat
    ball: basketball
    loaf: bread
    candlestick: candle
    goblet: cup
    pepper grinder|mill: peppershaker
    novel, notebook, textbook: book
    disc, disk, dvd, compact disc|disk: cd
    phone, mobile, smartphone, mobile phone, telephone, cell: cellphone
    rag, washcloth, wash cloth|rag, dishcloth: cloth
    card, debit card: creditcard
    sponge: dishsponge
    bottle: glassbottle, winebottle, soapbottle, spraybottle
    jar: glassbottle
    teapot, tea pot|kettle: kettle
    key, keys, key ring, keyring, car keys: keychain
    scoop, ice cream scoop, soup spoon: ladle
    computer: laptop
    cabbage: lettuce
    coffee cup|mug: mug
    paper, magazine: newspaper
    skillet, frying|fry pan: pan
    saucepan, sauce pan: pot
    paper towel|towels: papertowelroll
    pepper: peppershaker
    salt: saltshaker
    salt|pepper container|jar: saltshaker, peppershaker
    shaker: saltshaker, peppershaker
    cushion: pillow
    dish: plate, bowl
    remote, controller, tv remote: remotecontrol
    brush, toilet brush: scrubbrush
    soap: soapbar, soapbottle
    bar, bar soap, bar|bars of soap: soapbar
    lotion, dispenser, pump bottle, soap|lotion dispenser|pump, liquid|hand|dish soap: soapbottle
    hand soap bottle|dispenser, bottle|bottles of soap|lotion, lotion bottle: soapbottle
    spray, sprayer, cleaner, cleaning spray|bottle, squirt bottle: spraybottle
    bottle|bottles of spray|cleaner: spraybottle
    figurine, sculpture, trophy, figure, statuette: statue
    teddy, bear, stuffed animal: teddybear
    racket, racquet, tennis racquet: tennisracket
    tissue, tissues, kleenex, box|boxes of tissue|tissues|kleenex, box|boxes of tissue paper: tissuebox
    kleenex box: tissuebox
    toilet roll|tissue, roll, tube, tp: toiletpaper
    wash|dish towel: cloth
    wine, bottle|bottles of wine: winebottle
    wristwatch, wrist watch: watch
    glass: cup
    """
)
"""The object types that each name may mean."""

_TABLES = "diningtable, coffeetable, desk, sidetable, dresser, countertop"
RECEPTACLE_NAMES = {name: (name,) for name in sorted(RECEPTACLE_TYPES)} | parse_table(
    f"""
    table: {_TABLES}
    kitchen|dinner table: diningtable, countertop, sidetable
    end|bedside|night|small|corner table, nightstand, night stand, stand: sidetable, dresser, desk, shelf
    side table: sidetable, dresser, desk, diningtable
    coffee table: coffeetable, sidetable, diningtable
    desk: desk, diningtable, dresser, sidetable
    dresser, bureau, chest of drawers: dresser, sidetable, desk, drawer
    tv|television stand, entertainment center, credenza: tvstand, dresser, sidetable, coffeetable
    counter, worktop, vanity: countertop, diningtable, sidetable
    island: countertop, diningtable
    chair, recliner: armchair, sofa
    couch, loveseat: sofa, armchair
    bench, footstool, footrest, stool: ottoman
    tub, bathtub, bath: bathtubbasin
    sink, basin: sinkbasin
    cupboard: cabinet
    cabinet: cabinet, drawer, dresser, sidetable
    refrigerator, freezer: fridge
    microwave oven: microwave
    coffee maker|pot, espresso machine: coffeemachine
    trash, garbage, bin, can, wastebasket, basket: garbagecan
    trash|garbage|waste|rubbish|recycling|recycle can|bin|basket: garbagecan
    stove, burner, stovetop, oven, range, cooker: stoveburner
    shelf, bookshelf, bookcase, shelving, shelving unit: shelf, cart, sidetable
    rack: cart, shelf
    trolley: cart
    vault: safe
    hamper: laundryhamper
    holder, hanger, dispenser, toilet paper|roll holder|dispenser, roll holder: toiletpaperhanger
    towel rack|bar|ring: towelholder, handtowelholder
    tank, toilet tank|lid|seat, tank lid: toilet
    """
)
"""The receptacle types that each name may mean, the most probable first."""

LAMP_NAMES = parse_table(
    """
    desklamp, table lamp: desklamp
    floorlamp, standing|tall lamp: floorlamp
    lamp, light, lamplight: desklamp, floorlamp
    """
)

STATES = invert_table(
    """
    CLEAN: clean|cleaned|washed|rinsed|wet
    HOT: hot|heated|warm|warmed|cooked|microwaved|baked|reheated
    COOL: cool|cooled|cold|chilled|refrigerated|frozen
    """
)
"""The state that each adjective requests."""
STATE_BY_ACTION = invert_table("CLEAN: clean|wash|rinse|scrub|soak\nHOT: heat|cook\nCOOL: cool|freeze")

VERBS = COMMON_VERBS | invert_table(
    """
    examine: read|view|observe|study|see|check, check out, look at
    take: carry around
    put: stand|secure
    go: turn, turn around|left|right
    """
)
"""The action of each verb phrase."""

PORTIONS = frozenset(parse_list("set|head|roll|piece|loaf|bunch|pair|ring|tube|container"))
PARTS = frozenset(
    parse_list("top|back|side|edge|corner|end|middle|center|front|left|right|bottom|surface|lid|seat|base")
)
COLORS = frozenset(
    parse_list(
        "white|black|brown|red|blue|green|yellow|gray|grey|silver|gold|golden|purple|orange|pink|beige"
    )
)
APPEARANCE_WORDS = COLORS | frozenset(
    parse_list(
        "dark|light|clear|striped|oval|night|computer|office|lounge|tv|main|tiered|opposite|bedside,"
        "wood|wooden|metal|glass|plastic|steel|wire|leather|marble|cardboard,small|large|big|little|tall|short,"
        "long|round|square|rectangular|empty|full|whole|dirty|used|new|lit|open|other|same|different,"
        "left|right|top|bottom|upper|lower|middle|center|corner|far|nearby|nearest|closest|first|second|third,"
        "leftmost|rightmost|lowest|highest|kitchen|bathroom|bedroom|living|room|dining|wall|and"
    )
)
"""Adjectives that the game's text never reports, so that they cannot select an object."""

REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^to ", ""),
        (r"\bin/on\b", "in"),
        (r",(?=\S)", ", "),
        (
            r"\b(on|onto|to|from|in) (?:the (?:\w+ )?)?"
            r"(?:back|top|side|end|edge|center|middle|bottom|base) of\b",
            r"\1",
        ),
        (r"\bin between\b", "between"),
        (r" with (an? |the )([\w ]+) in (?:your )?hand\b", r" and hold \1\2"),
        (r"\b(?:farthest|furthest|just|directly) (?=to the)", ""),
        (r"\b(\w+ed|cold|hot|warm|clean),(?= (?:\w+ed|cold|hot|warm|clean) )", r"\1"),
        (r"\b(?:by|in|under|with|using) (?:the )?(?:light|glow) (?:of|from)\b", "under"),
        (r"\b(?:by|in|under) (?:the |a )?lamp(?:'s)? ?light\b", "under the lamp"),
        (r",? (?:while|whilst) (?:you (?:are )?)?(\w+)\b", r" and \1"),
        (r"\b(it|them) to (?=(?:put|place|look|examine)\b)", r"\1 and "),
        (r" (?:in order )?to (?=(?:put|place|look|examine|turn|inspect)\b)", " and "),
        (r"\blook at (?=under|in|by)\b", "examine it "),
        (r"\blook at\b", "examine"),
        (r"\b(heated|warmed|cooled|chilled|washed|rinsed|cleaned) (?:up|off|down|out)\b", r"\1"),
    )
]
"""Wording of task descriptions, and its equivalent as a command."""
