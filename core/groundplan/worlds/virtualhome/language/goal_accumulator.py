"""Folds the intents of successive commands into goals, required actions and constraints."""

from collections.abc import Hashable, Iterable

from groundplan.language.commands import InstructionError
from groundplan.language.scene_index import Entity
from groundplan.language.timeline import GoalTimeline
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.language.house_index import HouseIndex
from groundplan.worlds.virtualhome.language.intents import Intent, Topic
from groundplan.worlds.virtualhome.language.transport import describe_serving
from groundplan.worlds.virtualhome.language.vocabulary import SCRIPT_VERB_BY_GOAL
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE, POSTURES

_LOCATION_TOPICS = (Topic.PLACE, Topic.CLEAR, Topic.CARRY, Topic.FIND)
_ACHIEVERS = {"hold": "GRAB", "release": "DROP", "wear": "PUTON", "undress": "PUTOFF", "stand": "STANDUP"}
_PASSIVE_VERBS = ("LOOKAT", "WATCH", "POINTAT")


class GoalAccumulator:
    """Collects intents about `house` in execution order. Its methods raise `InstructionError`."""

    def __init__(self, house: HouseIndex) -> None:
        self._house = house
        self._robot = str(house.graph.robot)
        self._timeline = GoalTimeline()
        self._current: dict[Hashable, Intent] = {}
        self._forbidden: list[Intent] = []
        self._servings: list[Intent] = []
        self._handled: set[Entity] = set()
        self._handled_by_actions: set[Entity] = set()
        self._hands: dict[Entity, str] = {}

    def add_step(self, intents: Iterable[Intent], *, starts_stage: bool) -> None:
        """Add the `intents` of one command. With `starts_stage`, they come after the earlier ones."""
        self._timeline.start_step(starts_stage=starts_stage)
        for intent in intents:
            if intent.is_forbidden or intent.topic == Topic.SPARE:
                self._forbidden.append(intent)
            elif intent.topic == Topic.SERVING:
                self._servings.append(intent)
            else:
                self._add_intent(self._normalize_intent(intent))

    def _normalize_intent(self, intent: Intent) -> Intent:
        if intent.topic in (Topic.KEEP, Topic.LEAVE):
            entity = intent.entities[0]
            # "Take the milk out and leave the fridge closed" describes the end, not the way there.
            is_used = entity in self._handled or (
                intent.topic == Topic.LEAVE and any(self._is_at(other, entity) for other in self._handled)
            )
            if intent.name.lower() in entity.attributes and not is_used:
                self._forbidden.append(Intent(Topic.KEEP, OPPOSITE[intent.name], intent.entities, True))
            return intent._replace(topic=Topic.STATE)
        if intent.topic == Topic.PLACE and intent.name == "CLOSE":
            anchor = self._current.get(intent.entities[1])
            if anchor and anchor.topic == Topic.PLACE:  # beside an object that was just put somewhere
                return anchor._replace(entities=(intent.entities[0], anchor.entities[1]))
        return intent

    def _add_intent(self, intent: Intent) -> None:
        self._end_visit(intent)
        if intent.topic not in (Topic.VISIT, Topic.FACE, Topic.FIND) and intent.name not in _PASSIVE_VERBS:
            self._handled.update(intent.entities)
        if intent.topic == Topic.ACT:
            arguments = tuple(map(str, intent.entities))
            self._handled_by_actions.update(intent.entities)
            self._timeline.add_action(str(Action(intent.name, arguments)) if arguments else intent.name)
        elif intent.topic != Topic.TASK:
            self._end_conflicting_goals(intent)
            variable = _get_variable(intent)
            is_incidental = intent.topic in (Topic.FIND, Topic.CLEAR) or intent.name in ("hold", *HANDS)
            achiever = self._find_achiever(intent, is_changed=variable in self._current)
            self._current[variable] = intent
            self._timeline.set_goal(
                variable, self._build_facts(intent), is_incidental=is_incidental, achiever=achiever
            )

    def _find_achiever(self, intent: Intent, *, is_changed: bool) -> str | None:
        """Return the action that achieves `intent`, an empty string if none is needed, or None if none
        fits.
        """
        entities = intent.entities[-1:] if intent.topic == Topic.PROCESS else intent.entities
        if intent.topic in (Topic.STATE, Topic.PROCESS):
            if intent.name.lower() in entities[0].attributes and not is_changed:
                return ""
            verb = (
                "WASH"
                if intent.name == "CLEAN" and entities[0].is_portable
                else SCRIPT_VERB_BY_GOAL.get(intent.name, "WIPE")
            )
        elif intent.topic == Topic.PLACE and not entities[1].is_room:
            verb = {"INSIDE": "PUTIN", "ON": "PUTBACK"}.get(intent.name, "")
        elif intent.topic in (Topic.VISIT, Topic.FIND, Topic.FACE):
            verb = "TURNTO" if intent.topic == Topic.FACE else "WALK"
        else:
            verb = _ACHIEVERS.get(intent.name) or SCRIPT_VERB_BY_GOAL.get(intent.name, "")
        if verb == "GRAB" and entities[0] in self._handled_by_actions:
            return ""
        return (str(Action(verb, tuple(map(str, entities)))) if entities else verb) if verb else None

    def _retract_goal(self, variable: Hashable) -> None:
        if self._current.pop(variable, None):
            self._timeline.set_goal(variable, ())

    def _end_conflicting_goals(self, intent: Intent) -> None:
        """A machine runs with its door closed, and only until its load is taken out."""
        machine = intent.entities[-1] if intent.entities else None
        if intent.name == "ON" and intent.topic in (Topic.STATE, Topic.PROCESS):
            door = self._current.get((machine, "CLOSED"))
            if door and door.name == "OPEN" and machine and machine in self._get_loaded_machines():
                self._retract_goal((machine, "CLOSED"))
        if intent.topic in _LOCATION_TOPICS:
            self._hands.pop(intent.entities[0], None)
            earlier = self._current.get(intent.entities[0])
            if earlier and earlier.topic == Topic.PLACE and earlier.entities != intent.entities:
                power = self._current.get((earlier.entities[1], "OFF"))
                if power and power.name == "ON" and earlier.name == "INSIDE":
                    self._retract_goal((earlier.entities[1], "OFF"))

    def _get_loaded_machines(self) -> set[Entity]:
        return {each.entities[1] for each in self._current.values() if each.topic == Topic.PLACE}

    def _end_visit(self, intent: Intent) -> None:
        """Going somewhere stays a goal only until a later command calls the robot away."""
        if intent.topic == Topic.VISIT:
            self._retract_goal(Topic.FACE)
        posture = self._current.get(Topic.POSTURE)
        if posture and posture.name != "stand" and intent.topic in (Topic.VISIT, Topic.PLACE):
            self._retract_goal(Topic.POSTURE)
        if (visit := self._current.get(Topic.VISIT)) is None:
            return
        is_there = [bool(visit.entities) and self._is_at(each, visit.entities[0]) for each in intent.entities]
        if any(is_there):
            self._timeline.mark_incidental(Topic.VISIT)
        is_taken = intent.topic in _LOCATION_TOPICS and intent.entities[:1] == visit.entities
        if intent.topic == Topic.VISIT or is_taken or not all(is_there):
            self._retract_goal(Topic.VISIT)

    def _is_at(self, entity: Entity, spot: Entity) -> bool:
        return entity is spot or spot in self._house.get_ancestors(entity)

    def _assign_hand(self, intent: Intent) -> str:
        entity, graph = intent.entities[0], self._house.graph
        loads = {hand: graph.edges[hand].get(graph.robot.id, []) for hand in HANDS}
        free = [hand for hand in HANDS if hand not in self._hands.values()] or list(HANDS)
        best = min(free, key=lambda hand: (entity.number not in loads[hand], bool(loads[hand])))
        self._hands[entity] = intent.name if intent.name in HANDS else best
        return self._hands[entity]

    def _build_facts(self, intent: Intent) -> list[Fact]:
        robot, names = self._robot, tuple(map(str, intent.entities))
        match intent.topic, intent.name:
            case Topic.POSTURE, "stand":
                return [Fact(posture, (robot,), False) for posture in POSTURES]
            case Topic.POSTURE, _:
                return [Fact(intent.name, (robot,)), *(Fact("ON", (robot, seat)) for seat in names)]
            case Topic.CARRY, "wear" | "undress":
                return [Fact("ON", (*names, robot), intent.name == "wear")]
            case Topic.CARRY, "release":
                return [Fact(hand, (robot, *names), False) for hand in HANDS]
            case Topic.CARRY, _:
                hand = self._assign_hand(intent)
                return [Fact(hand, (robot, *names))] * (list(self._hands.values()).count(hand) == 1)
            case Topic.VISIT | Topic.FACE | Topic.FIND, _:
                return [Fact(intent.name, (robot, *names))] * bool(names)
            case Topic.PROCESS, _:
                return [Fact(intent.name, names[1:])]
        return [Fact(intent.name, names, intent.topic != Topic.CLEAR)]

    def build_interpretation(self, spared: Iterable[Entity] = ()) -> Interpretation:
        """Return the goals. `spared` are further objects to avoid, unless the instruction handles them."""
        if len(set(self._hands.values())) < len(self._hands):
            raise InstructionError(
                f"{len(self._hands)} objects do not fit one to a hand; say where to put them"
            )
        if sum(intent.topic == Topic.FIND for intent in self._current.values()) > 1:
            raise InstructionError("the robot cannot stay at several objects; say where to put them")
        if (visit := self._current.get(Topic.VISIT)) and not visit.entities:
            raise InstructionError(f"{visit.name!r} does not say where to go")
        for serving in self._servings:
            if self._current[serving.entities[0]].topic != Topic.PLACE:
                raise describe_serving(serving.name)
        self._timeline.avoid += [
            entry for intent in self._forbidden for entry in self._build_constraints(intent)
        ]
        self._timeline.avoid += [str(entity) for entity in spared if entity not in self._handled]
        return self._timeline.build_interpretation()

    def _is_moved_from(self, entity: Entity, location: Entity) -> bool:
        """Return whether `entity` starts in or on `location`, and a goal places it outside `location`."""
        goal = self._current.get(entity)
        if not goal or goal.topic != Topic.PLACE or location not in self._house.get_ancestors(entity):
            return False
        return location not in (goal.entities[1], *self._house.get_ancestors(goal.entities[1]))

    def _build_constraints(self, intent: Intent) -> list[str]:
        entity = intent.entities[0] if intent.entities else None
        if intent.topic == Topic.SPARE:
            if entity in self._handled or (entity and entity.is_room):
                raise InstructionError(f"cannot leave {entity} alone and do all the rest")
            return [str(entity)]
        if intent.topic == Topic.PLACE and self._is_moved_from(*intent.entities):
            return []  # `avoid` also covers the initial state, so it would make the goal unreachable
        holds = (
            entity is not None and intent.topic == Topic.STATE and intent.name.lower() in entity.attributes
        )
        if intent.topic == Topic.ACT or holds:
            # No fact forbids drinking, or opening what is open. Avoiding the object forbids both.
            is_requested = self._current.get(_get_variable(intent)) == intent._replace(is_forbidden=False)
            if is_requested or any(
                act.startswith(f"{intent.name}({entity}") for act in self._timeline.actions
            ):
                raise InstructionError(
                    f"the instruction both requests {intent.name}({entity}) and forbids it"
                )
            return [str(entity)] if entity and entity not in self._handled else []
        facts = self._build_facts(intent)
        if not facts or not all(fact.positive for fact in facts):
            raise InstructionError("cannot forbid letting go, emptying, undressing or standing up")
        return [str(facts[-1])]


def _get_variable(intent: Intent) -> Hashable:
    """Return the state variable that `intent` assigns. Two values of one variable cannot both hold."""
    if intent.topic in (Topic.STATE, Topic.PROCESS):
        return intent.entities[-1], min(intent.name, OPPOSITE[intent.name])
    return intent.entities[0] if intent.topic in _LOCATION_TOPICS else intent.topic
