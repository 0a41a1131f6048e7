"""Maps parsed commands to goals. The room is not known yet, so names resolve to types."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import NamedTuple

from groundplan.errors import Unsure, quote_text
from groundplan.language.commands import (
    Argument,
    Command,
    InstructionError,
    Phrase,
    Quantifier,
    Step,
    is_anaphoric,
)
from groundplan.language.lexicon import make_key
from groundplan.language.morphology import iter_singular_forms
from groundplan.language.parser import parse_instruction
from groundplan.language.tagger import load_tagger
from groundplan.language.verbs import find_action
from groundplan.worlds.alfworld.goals import GoalSpec
from groundplan.worlds.alfworld.household import APPLIANCES, STATE_BY_VERB
from groundplan.worlds.alfworld.language import vocabulary

_MIN_PARSE_PROBABILITY = 0.02
_TABLES = {
    "object": vocabulary.OBJECT_NAMES,
    "receptacle": vocabulary.RECEPTACLE_NAMES,
    "lamp": vocabulary.LAMP_NAMES,
}
_NOUNS = frozenset(word for table in _TABLES.values() for name in table for word in name.split())
_VERBS = frozenset(phrase.split()[0] for phrase in vocabulary.VERBS)
_STATE_BY_APPLIANCE = {name: STATE_BY_VERB[verb] for verb, names in APPLIANCES.items() for name in names}
_EXAMPLES = ("put a clean mug in the cabinet", "put two pens on the desk", "examine a book under the lamp")


class TaskInterpretation(NamedTuple):
    """The `goal_specs` of a task, and its `unchecked` words, which describe what the game does not report."""

    goal_specs: list[GoalSpec]
    unchecked: list[str]


class _Name(NamedTuple):
    types: str
    is_plural: bool
    adjectives: tuple[str, ...]


def interpret_task(sentence: str) -> TaskInterpretation:
    """Return the goals of `sentence`, with any object that stays in the hand last. Raises Unsure."""
    text = sentence.lower()
    for pattern, replacement in vocabulary.REWRITES:
        text = pattern.sub(replacement, text)
    errors = []
    for parse in parse_instruction(text, _NOUNS, _VERBS):
        try:
            if parse.error or parse.probability < _MIN_PARSE_PROBABILITY:
                raise parse.error or InstructionError("it is no command")
            builder = _GoalBuilder()
            for step in parse.steps:
                builder = _apply_step(builder, step)
            return builder.build_interpretation()
        except InstructionError as error:
            errors.append(error)
    detail = f"goal: cannot read {quote_text(sentence)}: {errors[0]}"
    raise Unsure(detail, field="goal", readings=[], suggestions=list(_EXAMPLES))


def _apply_step(builder: "_GoalBuilder", step: Step) -> "_GoalBuilder":
    """Return a copy of `builder` with the first variant of `step` that it accepts."""
    if step.conditions:
        raise InstructionError("the room is not known yet, so a condition cannot be evaluated")
    errors = []
    for command, _ in step.variants:
        try:
            (updated := deepcopy(builder)).add_command(command)
            return updated
        except InstructionError as error:
            errors.append(error)
    raise errors[0]


@cache
def _index_names(category: str) -> Mapping[str, Sequence[str]]:
    return {make_key([name]): types for name, types in _TABLES[category].items()}


def _find_name(phrase: Phrase, category: str) -> _Name | None:
    """Return the longest name of `category` that ends `phrase`, or that its part or portion stands for."""
    words, number = list(phrase.words), ""
    if words[1:] and words[-1].lstrip("#").isdecimal():
        number = f" {words.pop().lstrip('#')}"
    stops = (len(words), len(words) - 1) if words and _is_unit(words[-1]) else (len(words),)
    for start, stop in product(range(len(words)), stops):
        key, names = make_key(words[start:stop]), _index_names(category)
        if form := next((each for each in (key, *iter_singular_forms(key)) if each in names), None):
            qualifiers = [word for word in words[:start] if word != "of"]
            is_plural = form != key or any(_is_unit(word) and word.endswith("s") for word in words)
            is_plural |= "of" in words and words[words.index("of") - 1].endswith("es")
            adjectives = tuple(word for word in qualifiers if word in vocabulary.PARTS or not _is_unit(word))
            return _Name("|".join(names[form][: 1 if number else None]) + number, is_plural, adjectives)
    return None


def _is_unit(word: str) -> bool:
    return not (vocabulary.PORTIONS | vocabulary.PARTS).isdisjoint((word, *iter_singular_forms(word)))


def _skip_parts(phrase: Phrase) -> Phrase:
    """Return the whole of `the back of the toilet`."""
    is_part = bool(phrase.words) and _is_unit(phrase.words[-1]) and "of" not in phrase.words
    whole = next((each for each in phrase.modifiers if each.relation == "of"), None)
    return _skip_parts(whole.phrases[0]) if is_part and whole else phrase


@dataclass
class _GoalBuilder:
    """The goals of the commands so far. Its methods raise `InstructionError`."""

    specs: list[GoalSpec] = field(default_factory=list)
    latest: list[GoalSpec] = field(default_factory=list)
    shared_themes: Sequence[Phrase] = ()
    """The phrases that the preceding command took from this one: `wash and heat a mug`."""
    lamp_type: str | None = None
    is_examining: bool = False
    unchecked: list[str] = field(default_factory=list)

    def add_command(self, command: Command) -> None:
        arguments = list(command.arguments)
        if (
            command.is_negated
            or command.agent
            or any(each.is_negated or each.is_alternative for each in arguments)
        ):
            raise InstructionError(f"a goal cannot express {quote_text(command.text)}")
        if command.has_alternative_themes or command.is_statement:
            raise InstructionError(f"{quote_text(command.text)} requests no definite goal")
        actions = find_action(command, vocabulary.VERBS).actions
        action, themes = actions[0], command.themes or command.shared_themes
        if action in ("go", "open", "close"):  # The planner does these where they are needed.
            self.unchecked.append(command.text)
        elif action in ("switch_on", "use") and len(themes) == 1 and self._set_lamp(themes[0]):
            self._ignore_locations(arguments)
        elif action in ("examine", "look"):
            self._resolve_objects(themes, is_held=True)
            self.is_examining = True
            self._ignore_locations([each for each in arguments if not self._set_lamp(each.phrases[0])])
            for modifier in (each for theme in themes for each in theme.modifiers):
                self._set_lamp(modifier.phrases[0])
        elif set(actions) <= vocabulary.STATE_BY_ACTION.keys():
            self._add_states(themes, {vocabulary.STATE_BY_ACTION[each] for each in actions}, arguments)
        elif action == "discard" and not any(each.relation in ("in", "to") for each in arguments):
            self._place_objects(themes, [*arguments, Argument("in", (Phrase.from_name("trash"),))])
        elif action in ("take", "get", "find", "remove") and all(each.relation != "to" for each in arguments):
            self._resolve_objects(themes, is_held=True)
            self._ignore_locations([each for each in arguments if not self._set_lamp(each.phrases[0])])
        elif action in ("put", "take", "get", "release", "leave", "discard", "want", "stack", "keep"):
            if command.verb in ("carry", "carrying", "move") and all(e.relation == "from" for e in arguments):
                self._ignore_locations(arguments)
                self._resolve_objects(themes, is_held=True)
            else:
                self._place_objects(themes, arguments)
        else:
            raise InstructionError(f"the robot has no action for {quote_text(command.text)}")
        self.shared_themes = command.shared_themes

    def build_interpretation(self) -> TaskInterpretation:
        held = [spec for spec in self.specs if spec.is_held]
        if not self.specs:
            raise InstructionError("it names no object to move, clean, heat, cool or examine")
        if any({"HOT", "COOL"} <= spec.states for spec in self.specs):
            raise InstructionError("nothing can be both hot and cool")
        if sum(spec.count for spec in held) > 1:
            raise InstructionError("the robot holds one object at a time; say where the objects go")
        if (self.is_examining and not self.lamp_type) or (self.lamp_type and not held):
            raise InstructionError("name both an object and a lamp, as in 'examine a book under the lamp'")
        for spec in held:
            spec.lamp_type = self.lamp_type
        return TaskInterpretation(sorted(self.specs, key=lambda spec: spec.is_held), self.unchecked)

    def _resolve_objects(self, phrases: Sequence[Phrase], *, is_held: bool = False) -> list[GoalSpec]:
        if phrases and not all(map(is_anaphoric, phrases)) and phrases != self.shared_themes:
            earlier = list(self.specs)
            self.latest = [self._resolve_object(phrase, earlier) for phrase in phrases]
        elif not self.latest:
            raise InstructionError("it does not say which object is meant")
        for spec in self.latest:
            if spec.receptacle_type:  # An appliance that an object only passes through changes its state.
                if not (state := _STATE_BY_APPLIANCE.get(spec.receptacle_type)):
                    raise InstructionError(
                        "an object can only end up in one place, after all else is done to it"
                    )
                spec.states, spec.receptacle_type = spec.states | {state}, None
            spec.is_held |= is_held
        return self.latest

    def _resolve_object(self, phrase: Phrase, specs: Sequence[GoalSpec]) -> GoalSpec:
        name = _find_name(phrase, "object") or _accept_new_type(phrase, "object")
        adjectives = [*name.adjectives, *(word for word, _ in phrase.attributes)]
        if phrase.exceptions or not all(is_asserted for _, is_asserted in phrase.attributes):
            raise InstructionError(f"a goal cannot exclude some of {quote_text(phrase.text)}")
        if color := next((word for word in adjectives if word in vocabulary.COLORS), None):
            raise InstructionError(f"the game does not report which object is {quote_text(color)}")
        states = frozenset(vocabulary.STATES[word] for word in adjectives if word in vocabulary.STATES)
        self._ignore_description(phrase, [word for word in adjectives if word not in vocabulary.STATES])
        earlier = [spec for spec in specs if set(spec.object_type.split("|")) & set(name.types.split("|"))]
        if earlier and phrase.quantifier != Quantifier.INDEFINITE and not phrase.is_other:
            earlier[-1].states |= states
            return earlier[-1]
        if not phrase.count and (name.is_plural or phrase.is_universal):
            raise InstructionError(f"say how many objects {quote_text(phrase.text)} means")
        self.specs.append(GoalSpec(name.types, phrase.count or 1, states))
        return self.specs[-1]

    def _add_states(self, themes: Sequence[Phrase], states: set[str], arguments: list[Argument]) -> None:
        for spec in self._resolve_objects(themes):
            spec.states |= states
        for argument in arguments:
            name = _find_name(argument.phrases[0], "receptacle")
            if argument.relation != "from" and not (name and _STATE_BY_APPLIANCE.get(name.types) in states):
                raise InstructionError(f"the robot cannot do that {quote_text(argument.text)}")
        self._ignore_locations([each for each in arguments if each.relation == "from"])

    def _place_objects(self, themes: Sequence[Phrase], arguments: list[Argument]) -> None:
        specs = self._resolve_objects(themes)
        options = [each for each in arguments if each.relation in ("to", "in", "on", "at", "under")]
        directed = [each for each in options if each.preposition.endswith("to")]
        if not options or len(directed) > 1 or len((destination := (directed or options)[0]).phrases) > 1:
            raise InstructionError("it does not name one destination, such as 'in the cabinet'")
        self._ignore_locations([each for each in arguments if each is not destination])
        phrase = _skip_parts(destination.phrases[0])
        if self._set_lamp(phrase):
            self._resolve_objects((), is_held=True)
            return
        name = _find_name(phrase, "receptacle") or _accept_new_type(phrase, "receptacle")
        types = name.types
        if destination.relation == "under" and types != "coffeemachine":
            if types != "sinkbasin":
                raise InstructionError(f"the robot cannot put an object {quote_text(destination.text)}")
            types = "cabinet"
        self._ignore_description(phrase, name.adjectives)
        for spec in specs:
            spec.receptacle_type, spec.is_held = types, False
            if types == "coffeemachine" and spec.object_type == "cup":  # The game accepts only mugs there.
                spec.object_type = "mug"

    def _set_lamp(self, phrase: Phrase) -> bool:
        """Record the lamp that `phrase` names, and return whether it names one."""
        if name := _find_name(phrase, "lamp"):
            self._ignore_description(phrase, name.adjectives)
            self.lamp_type = name.types
        return name is not None

    def _ignore_description(self, phrase: Phrase, adjectives: Sequence[str]) -> None:
        for word in adjectives:
            if word not in vocabulary.APPEARANCE_WORDS | vocabulary.PARTS and word not in _index_names(
                "receptacle"
            ):
                raise InstructionError(f"cannot understand {quote_text(word)} in {quote_text(phrase.text)}")
        self.unchecked += adjectives
        is_furniture = _find_name(phrase, "receptacle") is not None
        contents = [each for each in phrase.modifiers if each.relation == "with" and is_furniture]
        self._ignore_locations([each for each in phrase.modifiers if each not in contents])
        self.unchecked += [each.text for each in contents]

    def _ignore_locations(self, arguments: Sequence[Argument]) -> None:
        for argument in arguments:
            if argument.is_negated or argument.relation in ("with", "as", "per", "through"):
                raise InstructionError(f"a goal cannot express {quote_text(argument.text)}")
            self.unchecked += _iter_texts(argument)


def _iter_texts(argument: Argument) -> Iterator[str]:
    yield argument.text
    for modifier in (each for phrase in argument.phrases for each in phrase.modifiers):
        yield from _iter_texts(modifier)


def _accept_new_type(phrase: Phrase, category: str) -> _Name:
    """Accept the type name of a custom game, such as `soapdish`. A common word is no such name."""
    word, *rest = phrase.words or ("",)
    is_common = any(map(load_tagger().features.is_english, (word, *iter_singular_forms(word))))
    is_known = any(_find_name(phrase, each) for each in _TABLES)
    # The game's own sentences have an article before an object, and none before a receptacle.
    is_game_syntax = phrase.text.startswith(word) == (category == "receptacle")
    if (
        not (word.isalpha() and is_game_syntax)
        or is_common
        or is_known
        or not "".join(rest or "0").lstrip("#").isdecimal()
    ):
        raise InstructionError(f"{quote_text(phrase.text)} is no {category} of the game")
    return _Name(" ".join([word, *(each.lstrip("#") for each in rest)]), False, ())
