"""General English for robot tasks. No entry belongs to one domain."""

from groundplan.language.function_words import invert_table, parse_table
from groundplan.language.verbs import COMMON_VERBS


def _parse_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


SENSES = parse_table(
    """
    open: open, ajar
    not open: close, shut
    lock: lock, secure, bolt, latch
    on: on, turn|switch|power|flip on, power|fire|start|boot|light up, activate|active
    on: start|run|enable|power|lit
    not on: off, turn|switch|power|shut|flip off, power|shut down, turn out, deactivate|inactive|stop|disable
    clean: clean|wash|mop|scrub|wipe|sweep|vacuum|hoover|rinse|spotless|tidy
    clean: clean|mop|tidy up, wipe|wash down
    not clean: dirty|soiled|filthy|dusty|messy
    sterilize: sterilize|sterile|disinfect|sanitize|decontaminate|autoclave
    not sterilize: contaminated|infected
    inspect: inspect|check|examine|survey|audit, look|check at|over|on, take|have a look, check up on
    scan: scan, read
    photograph: photograph|photo|picture|image|snapshot|snap|pic
    repair: repair|fix|mend|service|working|functional|operational
    not repair: broken|faulty|damaged|defective|leaking
    charge: charge|recharge, charge|top up, battery full
    not charge: low|flat|drained|depleted|discharged
    fuel: fuel|refuel
    fill: fill|refill|full|replenish|restock|stock|resupply, fill|top up, top off
    not fill: empty|drain
    water: water|irrigate|wet|hydrate
    not water: dry|thirsty
    harvest: harvest|pick|reap|gather|collect
    sow: sow|plant|seed
    plow: plow|plough|till
    spray: spray|treat
    fertilize: fertilize|manure
    mow: mow|cut|trim
    heat: heat|warm|hot|reheat, heat|warm up
    cool: cool|chill|cold|refrigerate, cool down
    cook: cook|bake
    prepare: prepare|make|brew|ready|prep
    analyze: analyze|test|assay|process
    centrifuge: centrifuge|spin, spin down
    mix: mix|stir|shake|blend
    measure: measure|read|record
    label: label|tag|mark
    pack: pack|package|wrap, box|pack|wrap up
    seal: seal|cap
    assemble: assemble|build, put together
    attach: attach|mount|install|fit|fasten
    not attach: detach|dismount
    tighten: tighten|tight
    not tighten: loosen|loose
    connect: connect|link, plug in, hook up
    not connect: disconnect|unplug
    paint: paint|coat
    polish: polish|buff
    drill: drill|bore
    deliver: deliver|serve|give|hand|receive|administer|supply|bring, drop off, hand over
    feed: feed|serve
    ship: ship|dispatch, send|ship out|off
    store: store|stow|shelve, put away
    discard: discard|dispose|trash|bin|dump|scrap, throw away|out, dispose of, get rid of
    visit: visit|patrol|explore|tour
    greet: greet|welcome
    notify: notify|inform|alert|tell
    communicate: communicate|transmit|send|report|upload|relay
    guide: guide|escort|lead|accompany
    dock: dock|park
    free: free|available|vacant|idle
    not free: busy|occupied
    """
)
"""The phrases that express each sense. `not X` is the opposite of `X`."""

GENERAL_VERBS = _parse_set(
    "check clean fix start stop pick collect make bring give send prepare test read serve turn switch"
)
"""Verbs that may match a synonym even if the domain uses the verb itself for other objects."""
PLAIN_VERBS = _parse_set(
    "put place move take bring carry get go drop pick grab fetch send return set leave keep transport"
    " transfer navigate drive lift hold"
)
"""Verbs that describe a movement, whichever operator has their name."""
SELF_MOVING_VERBS = _parse_set(
    "move return get drive fly roll walk navigate run relocate park stay remain be"
)
"""Verbs that move the robot itself if they have no object."""
IRREGULAR_FORMS = {
    form: stem
    for stem, forms in parse_table(
        "take: taken|took; give: given;"
        "feed: fed; sweep: swept; build: built; send: sent; make: made;"
        "sow: sown; mow: mown; spin: spun; shake: shaken; bring: brought; hold: held; tell: told; lead: led;"
        "throw: thrown; freeze: frozen; analyze: analysis; dispose: disposal; remove: removal; find: found;"
        "store: storage; wake: woken; draw: drawn; write: written; show: shown".replace(";", "\n")
    ).items()
    for form in forms
}
BROADER_SENSES = {"clean": ("sterilize",), "inspect": ("scan",)}
"""For a sense, the narrower ones that it may mean in a domain that lacks it."""
LIGHT_VERBS = _parse_set("take do perform run make give get collect capture carry conduct grab snap shoot")
"""Verbs whose object names the action: `take a photo of`, `do an inspection of`."""
IMPLIED_NOUNS = parse_table(
    """
    clean, sterilize: floor
    charge: battery, yourself, itself
    dock: yourself, itself
    water, harvest, spray, fertilize: plant, crop
    open, lock: door
    scan: barcode
    mow: grass, lawn
    fuel: tank
    """
)
"""The parts that stand for their owner with a sense: `mop the floor of the lobby`."""

MOVEMENT_VERBS = COMMON_VERBS | invert_table(
    """
    put: load|ship|wheel|push|tow|ferry|escort|guide|lead|forward|dispatch|mount|route|run|fly|drive|roll
    put: walk|navigate, bring|take|move|send|carry|run over|back, load up
    go: report|relocate|wait, end|finish up, finish|end, be back, stop|swing|drop|pass by, make way, cross
    remove: unload|offload|unstack
    """
)
"""The action of each verb that can describe a movement."""

NEUTRAL_WORDS = _parse_set(
    "is are was been be has have had the a an of to for with by at done now currently do"
)
"""The words in a symbol's name that do not change its meaning."""
NEGATING_WORDS = _parse_set("not no non needs need requires pending awaiting")
PARTICLES = _parse_set("on off in out up down away")
PLACE_NOUNS = _parse_set("location loc place room waypoint wp zone area position spot site cell region node")
AGENT_NOUNS = _parse_set(
    "robot bot robby agent rover drone uav ugv auv agv amr forklift tractor courier waiter turtlebot"
)
HOLDER_NOUNS = _parse_set("gripper hand arm hoist crane manipulator effector")
PERSON_NOUNS = _parse_set(
    "person people human patient nurse doctor customer guest user staff worker operator resident visitor"
)
SPEAKER_NAMES = _parse_set("me user speaker requester")

NOUN_SYNONYMS = tuple(
    line.split()
    for line in """package parcel pkg packet
    medicine medication med meds drug
    waypoint wp
    location loc place spot
    sample specimen
    robot bot
    person people human
    photo photograph picture image snapshot pic
    lab laboratory
    corridor hallway hall
    fridge refrigerator
    trash garbage rubbish waste
    light lamp
    tire tyre
    truck lorry
    elevator lift
    plane airplane aircraft
    storeroom stockroom storage
    meal food
    cart trolley
    zone area
    cup mug""".splitlines()
)
"""Groups of nouns that name the same type of object."""
NOUN_SUBSTITUTES = parse_table(
    """
    charger: charging station|dock|point|bay|pad|zone|room, recharge zone, charge station
    charging station|dock|point|bay|pad: charger, recharge zone, charge station
    robot: agent, rover, drone, agv, amr, forklift, tractor
    """
)
"""For a noun that names nothing in a scene, the names that it may mean."""
