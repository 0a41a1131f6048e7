"""Finds the predicates and operators that a verb names, and grounds them with the objects of a command."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from groundplan.language.commands import InstructionError
from groundplan.worlds.pddl.language import vocabulary
from groundplan.worlds.pddl.language.binding import (
    MAX_OPTION_COUNT,
    Mention,
    Objective,
    complete_binding,
    is_implied,
    iter_assignments,
    iter_completions,
    list_actions,
)
from groundplan.worlds.pddl.language.domain_model import Binding, Operator
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex
from groundplan.worlds.pddl.language.senses import (
    Closeness,
    SymbolMatch,
    get_noun_key,
    has_word,
    match_symbol,
    split_symbol,
)
from groundplan.worlds.pddl.notation import Atom, bind_fact

_RESOURCE_WORDS = frozenset({"free", "available", "empty", "clear", "idle"})
_MAX_ASSIGNMENT_COUNT = 8
# Among equally close names, the order of preference.
_ADDED_PREDICATE, _OPERATOR, _DELETED_PREDICATE, _ONGOING_PREDICATE, _ASSERTION = range(5)


class Frame(NamedTuple):
    """A meaning of a verb: apply `operator`, for the sake of its `effect` if the verb names a predicate."""

    operator: Operator
    effect: Atom | None
    closeness: Closeness = Closeness.SAME
    preference: int = _ADDED_PREDICATE
    nouns: frozenset[str] = frozenset()
    """The keys of the other words in the matched name: `door` in `door-open`."""

    @property
    def is_assertion(self) -> bool:
        """Whether no operator stands behind `effect`, so that it can only be true already."""
        return self.preference == _ASSERTION


def find_frames(scene: PddlSceneIndex, phrase: str, *, is_noun: bool = False) -> list[Frame]:
    """Return the meanings of the verb or adjective `phrase`. With `is_noun`, it is a light verb's object."""
    domain, frames = scene.domain, []
    for predicate in domain.predicates:
        match = _match_names(scene, phrase, predicate)
        if not match or predicate in scene.location_predicates:
            continue
        nouns = frozenset(map(get_noun_key, match.other_words))
        preference = _ADDED_PREDICATE if match.is_positive else _DELETED_PREDICATE
        if match.is_positive and any(word.endswith("ing") for word in split_symbol(predicate)):
            preference = preference if phrase.endswith("ing") else _ONGOING_PREDICATE
        for operator, effect in domain.get_achievers(predicate, match.is_positive):
            frames.append(Frame(operator, effect, match.closeness, preference, nouns))
        assertion = domain.create_assertion(predicate, match.is_positive)
        frames.append(Frame(assertion, assertion.effects[0], match.closeness, _ASSERTION, nouns))
    for operator in domain.operators:
        match = _match_names(scene, phrase, operator.name)
        if match and match.is_positive:
            is_verb = not match.start or is_noun or split_symbol(operator.name)[0] in _get_prefixes(operator)
            nouns = frozenset(get_noun_key(w) for w in match.other_words if w not in vocabulary.LIGHT_VERBS)
            frames += [Frame(operator, None, match.closeness, _OPERATOR, nouns)] * is_verb
    return frames


def _get_prefixes(operator: Operator) -> set[str]:
    """Return the words that may precede the verb in the name of `operator`: `robot_move`, `take_photo`."""
    return {*operator.types.values(), *vocabulary.LIGHT_VERBS}


def _match_names(scene: PddlSceneIndex, phrase: str, symbol: str) -> SymbolMatch | None:
    matches = (match_symbol(phrase, name) for name in scene.get_symbol_names(symbol))
    complete = (each for each in matches if each and vocabulary.PARTICLES.isdisjoint(each.other_words))
    return min(complete, key=lambda each: (each.closeness, len(each.other_words)), default=None)


def ground_frame(
    scene: PddlSceneIndex, frame: Frame, mentions: Sequence[Mention], *, is_negated: bool = False
) -> Objective:
    """Return what `frame` requires of the objects `mentions`. Raises `InstructionError` if they do not fit.

    With `is_negated`, the result forbids every instance of the effect.
    """
    errors = []
    for binding in islice(iter_assignments(scene, frame.operator, mentions), _MAX_ASSIGNMENT_COUNT):
        try:
            return _ground_binding(scene, frame, mentions, binding, is_negated)
        except InstructionError as error:
            errors.append(error)
    raise errors[0] if errors else _describe_mismatch(frame, mentions)


def _describe_mismatch(frame: Frame, mentions: Sequence[Mention]) -> InstructionError:
    symbol = frame.effect.predicate if frame.effect else frame.operator.name
    return InstructionError(f"`{symbol}` does not apply to {' and '.join(m.entity.id for m in mentions)}")


def _ground_binding(
    scene: PddlSceneIndex, frame: Frame, mentions: Sequence[Mention], binding: Binding, is_negated: bool
) -> Objective:
    operator = frame.operator
    variables = dict(zip(binding, mentions, strict=False))
    themes = {variable for variable, mention in variables.items() if not mention.relation}
    effects = [frame.effect] if frame.effect else _select_effects(scene, operator, themes, binding)
    if effects is None or (frame.effect and not themes.issubset(frame.effect.args)):
        raise _describe_mismatch(frame, mentions)
    is_forbidden = is_negated and effects
    completed = binding if is_forbidden else complete_binding(scene, operator, binding, effects)
    is_action_required = not effects
    for variable in binding:
        if any(variable in effect.args for effect in effects) or is_implied(
            scene, operator, binding, variable
        ):
            continue
        covering = [
            effect
            for effect in operator.effects
            if effect.positive and variable in effect.args and not themes.isdisjoint(effect.args)
            if all(term in completed or term[0] != "?" for term in effect.args)
        ]
        effects += covering[:1] * (not is_negated)
        is_action_required |= is_negated or not covering
    if is_negated:
        if is_action_required:
            raise InstructionError(
                f"cannot forbid `{operator.name}` for these objects only: no fact records it"
            )
        completions = iter_completions(scene, operator._replace(preconditions=()), binding, effects[0].args)
        literals = tuple(bind_fact(effects[0], each) for each in islice(completions, MAX_OPTION_COUNT**2))
        return Objective(literals)
    literals = tuple(bind_fact(effect, completed) for effect in effects)
    if not is_action_required:
        return Objective(literals)
    if not operator.name:
        raise _describe_mismatch(frame, mentions)
    return Objective(literals, tuple(list_actions(scene, operator, completed)))


def _select_effects(
    scene: PddlSceneIndex, operator: Operator, themes: set[str], binding: Binding
) -> list[Atom] | None:
    """Return the effects for whose sake one applies `operator`, or None if it does not act on `themes`."""

    def iter_groups() -> Iterator[list[Atom]]:
        added = [effect for effect in operator.effects if effect.positive]
        useful = [effect for effect in added if not has_word(effect.predicate, _RESOURCE_WORDS)]
        verb = split_symbol(operator.name)[0]
        named = [
            e
            for e in operator.effects
            if (m := match_symbol(verb, e.predicate)) and m.is_positive == e.positive
        ]
        objects = {variable for variable, name in binding.items() if not scene.is_carrier(scene.by_id[name])}
        yield [each for each in named if each.positive and themes.issubset(each.args)]
        yield [each for each in useful if themes.issubset(each.args) and objects.issubset(each.args)]
        yield [each for each in useful if not themes.isdisjoint(each.args)]
        yield [each for each in useful if not (objects - themes).isdisjoint(each.args)]
        yield [each for each in named if themes.issubset(each.args)]
        yield [each for each in added if not themes.isdisjoint(each.args)]
        yield [each for each in operator.effects if set(each.args) == themes]
        yield [each for each in operator.effects if themes and themes.issubset(each.args) and not added]

    if effects := next(filter(None, iter_groups()), None):
        return [effect for effect in effects if binding.keys() >= set(effect.args)] or effects[:1]
    # The operator itself is then the goal, unless its effects are about an object that the command omits.
    omitted = {
        term for effect in operator.effects for term in effect.args if term in operator.types
    } - binding.keys()
    entities = (
        each for each in scene.entities if any(scene.can_bind(operator, term, each.id) for term in omitted)
    )
    return [] if all(map(scene.is_carrier, entities)) else None
