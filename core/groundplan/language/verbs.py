"""Maps a command's verb, particles and state to the name of an action."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from groundplan.errors import quote_text
from groundplan.language.commands import Command, InstructionError
from groundplan.language.function_words import invert_table, parse_list
from groundplan.language.morphology import iter_stems

COMMON_VERBS = invert_table(
    """
    put: put|place|set|lay|stick|move|carry|store|stash|stow|throw|toss|chuck|return|transfer|hang
    put: pop|deliver
    put: deposit|shove|insert|add|slide|dump|relocate|position|shift|tuck|plop|plonk|park|send|haul|serve
    put: arrange|organize|organise|sort|distribute|divide|split|shelve|install|transport|spread|group|prepare
    put: set up, lay|put|set out, line up, drop off, put|pack|store|stow away, put in|inside, put back
    take: take|grab|fetch|hold|lift|grasp|retrieve|collect|seize|snatch|obtain|gather|snag|nab|clutch|grip
    take: acquire|pick|pickup|bring|hand|pass|give, pick|lift|scoop up, take|get|grab|keep hold of, hand over
    get: get
    remove: remove|extract, take|get|pull|grab|bring out
    release: release|drop, put|set|lay down, let go of
    stack: stack|pile
    fill: fill|load|pack|stuff|stock|refill
    cover: cover|top|garnish|decorate
    empty: empty|clear|unload|unpack, empty|clear out|off
    discard: discard|bin|trash, throw|toss|chuck away|out, dispose of, get rid of
    pour: pour|tip
    open: open|reopen|unwrap|unseal, pull|push|swing|slide|crack|pop|throw|draw|prop open
    close: close|shut|seal, pull|push|slide|swing|slam|draw shut
    switch_on: turn|switch|power|flip|flick|click|toggle on, power|boot|fire|start|light up, kick|start off
    switch_on: start|activate|boot|enable|preheat|engage|light|turnon|switchon
    switch_off: turn|switch|power|flip|flick|click|toggle|shut|put|cut off
    switch_off: power|shut down, turn|switch out|of
    switch_off: stop|deactivate|disable|extinguish|halt|shutdown|turnoff|switchoff|kill|douse, blow out
    plug_in: plug in, plug|plugin|connect|reconnect|replug
    unplug: unplug|disconnect, plug out
    clean: clean|sanitize|disinfect|polish|mop|shine|wax|brush|sponge, clean off|out, give a clean
    wash: wash|launder, wash off|out, give a wash
    rinse: rinse, rinse off|out, give a rinse
    scrub: scrub|scour, give a scrub
    wipe: wipe, wipe off, give a wipe
    dust: dust|vacuum|sweep|hoover, dust off
    heat: heat|warm|reheat|microwave|toast
    cook: cook|bake|roast|fry|grill|boil
    cool: cool|chill|refrigerate, cool off
    freeze: freeze
    thaw: thaw|defrost|unfreeze, thaw out
    soak: soak|wet|water|dampen|moisten|drench|steep
    dry: dry, dry off
    slice: slice|cut|chop|dice|halve|carve|mince
    go: go|walk|head|come|proceed|step|hurry|navigate|travel|drive|wander|dash|roll|enter|approach|visit|reach
    go: make your way
    run: run
    find: find|locate|search
    examine: examine|inspect
    look: look|glance|stare|gaze, take|have a look
    touch: touch|pet|stroke|pat|tap|caress|cuddle, give a pat|pet|stroke|cuddle|scratch
    use: use|disturb|bother|handle
    spare: ignore, leave alone|be|untouched, leave as it is, leave as they are
    spare: leave where it is, forget about
    avoid: avoid, stay|keep away from, stay|keep out|clear of, stay|keep off, steer clear of
    keep: keep|stay|remain, should|must stay|remain
    leave: leave
    want: want|need|have|make|ensure|check|belong|see|be, would like|love|prefer, make sure|certain, be sure
    want: see to it, double check, should|must|can go, should|must be, need|has|have|ought|is|are to be|go
    want: goes, should end up, should all be, there should|must be
    contain: contain, should|must have|contain
    """
)
"""The action of each common verb. A world extends or overrides this table."""

COMMON_STATES = invert_table(
    """
    switch_on: on, running, going, lit, active, up and running
    switch_off: off, out
    close: closed
    clean: spotless
    dust: dust free
    heat: hot
    cool: cold
    freeze: frozen
    soak: damp
    put: kept|left|laid|brought|taken|hung|thrown|lying|sitting
    """
)
"""The action that achieves each state that is no verb's participle."""

VAGUE_ACTIONS = parse_list("want|get|keep|leave|use|contain|do|run|go|wait|look|face|point|put_on|remove")
"""The actions that a refusal never suggests: their verbs say little, or take no direct object."""

_OPPOSITES = {
    "open": "close",
    "switch_on": "switch_off",
    "plug_in": "unplug",
    "freeze": "thaw",
    "soak": "dry",
}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_RESULTATIVE_ACTIONS = ("want", "keep", "leave", "get", "put", "wipe", "scrub", "wash", "rinse")
_RESULTATIVE_VERBS = parse_list("turn|switch|toggle|let|pull|push|swing|slam|draw|prop|crack")
_NEUTRAL_PARTICLES = ("back", "again", "good", "quick", "only", "respectively")
_DIRECTIONAL_PARTICLES = parse_list("up|down|over, on over, in order, in that order, side by side")


class UnknownActionError(InstructionError):
    """The world has no action for a command's verb."""


class ActionMatch(NamedTuple):
    """What a command requests."""

    actions: tuple[str, ...]
    """One action, or one for each of several states: `off and unplugged`."""
    is_negated: bool
    """False for a negated state that has an opposite, which `actions` then holds."""
    is_state: bool = False
    """Whether the command describes the result (`keep it closed`), not the action."""
    verb_action: str = ""
    """For a state, the action of the verb itself: `want`, `keep` or `leave`."""


def iter_verb_forms(text: str) -> Iterator[str]:
    """Yield `text` with each possible stem of its first word."""
    first, *rest = text.split() or [""]
    for stem in iter_stems(first):
        yield " ".join([stem, *rest])


def _find_verb(text: str, verbs: Mapping[str, str]) -> str | None:
    return next((verbs[form] for form in iter_verb_forms(text) if form in verbs), None)


def find_action(
    command: Command, verbs: Mapping[str, str], states: Mapping[str, str] = COMMON_STATES
) -> ActionMatch:
    """Return the actions of `command` by the tables `verbs` and `states`, or raise `UnknownActionError`."""
    particles = " ".join(word for word in command.particles if word not in _NEUTRAL_PARTICLES)
    verb = command.verb or "want"
    action = _find_verb(" ".join([verb, *command.particles]), verbs) or _find_verb(
        f"{verb} {particles}", verbs
    )
    state = command.state
    if state and particles and _find_verb(f"{state} {particles}", verbs):
        action, state, particles = _find_verb(verb, verbs), f"{state} {particles}", ""  # "get it fired up"
    if action is None and (
        particles in _DIRECTIONAL_PARTICLES or (command.arguments and particles in ("away", "out", "off"))
    ):
        action = _find_verb(verb, verbs)
    if action is None and not state and _find_verb(verb, verbs) in ("want", "keep", "leave", "get"):
        action, state = _find_verb(verb, verbs), particles
    if state and (phrasal := _find_verb(f"{verb} {state}", verbs)) and not particles:
        return ActionMatch((phrasal,), command.is_negated)
    if not state and action:
        return ActionMatch((action,), command.is_negated)
    is_resultative = action in _RESULTATIVE_ACTIONS or any(
        f in _RESULTATIVE_VERBS for f in iter_verb_forms(verb)
    )
    if not state or not is_resultative or (particles and particles != state and action is None):
        words = " ".join(filter(None, (command.verb, *command.particles, command.state)))
        raise UnknownActionError(f"cannot understand {quote_text(words)} in {quote_text(command.text)}")
    actions = []
    for part in [state] if state in states else state.split(" and "):
        part = " ".join(word for word in part.split() if word not in _NEUTRAL_PARTICLES)
        if not (found := states.get(part) or _find_verb(part, verbs)) or found in ("want", "keep", "leave"):
            raise UnknownActionError(f"cannot understand {quote_text(part)} in {quote_text(command.text)}")
        actions.append(found)
    if command.is_negated and all(each in _OPPOSITES for each in actions):
        return ActionMatch(tuple(_OPPOSITES[each] for each in actions), False, True, "want")
    return ActionMatch(tuple(actions), command.is_negated, True, action or "want")
