"""Maps commands to claims about a BEHAVIOR scene."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from groundplan.errors import quote_text
from groundplan.language.commands import (
    Argument,
    Command,
    InstructionError,
    Phrase,
    Quantifier,
    is_anaphoric,
    restrict_themes,
)
from groundplan.language.discourse import Discourse
from groundplan.language.interpreter import GroundStep
from groundplan.language.lexicon import embed_words
from groundplan.language.placement import check_no_arguments, is_speaker
from groundplan.language.resolver import Resolver
from groundplan.language.scene_index import Entity, Requirement
from groundplan.language.verbs import ActionMatch, UnknownActionError, find_action
from groundplan.logic.atoms import Fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.behavior.language import vocabulary
from groundplan.worlds.behavior.language.claims import ALREADY_CLEAN, FORBIDDEN, Claim, fold_claims
from groundplan.worlds.behavior.language.object_index import ObjectIndex
from groundplan.worlds.behavior.language.placing import MOVABLE, PREDICATE_BY_RELATION, PlacementMapper
from groundplan.worlds.behavior.vocabulary import DIRT_STATES

_RESULT_ACTIONS = ("want", "keep", "leave", "contain", "go")
_LOCATIONS = ("in", "on", "at", "near", "under", "from")


class BehaviorMapper:
    """The `GoalMapper` of `scene`. With `is_prompt`, `the sheet` means every sheet, as in the benchmark."""

    verbs = vocabulary.VERBS

    def __init__(self, scene: ObjectIndex, *, is_prompt: bool = False) -> None:
        self.scene = scene
        self._is_prompt = is_prompt

    def map_command(self, command: Command, resolver: Resolver) -> list[Claim]:
        """Return the claims of `command`."""
        command = replace(command, arguments=tuple(a for a in command.arguments if not is_speaker(a)))
        try:
            match = find_action(command, self.verbs, vocabulary.STATES)
        except UnknownActionError:
            if not (resolver.is_lenient and command.verb):
                raise
            match = _guess_action(command)
        match, command = _rewrite_dirt_nouns(match, command)
        if self._is_prompt:
            command = replace(command, themes=tuple(map(_generalize_phrase, command.themes)))
        claims: list[Claim] = []
        before = resolver.discourse
        for action in match.actions:
            resolver.discourse = replace(resolver.discourse, current=before.current)
            claims += _CommandMapper(self.scene, resolver, match).map_action(action, command)
        return claims + (self._suggest_described(command, resolver) if self._is_prompt else [])

    def _suggest_described(self, command: Command, resolver: Resolver) -> list[Claim]:
        """`A sliced apple`, said of a whole one, hints that it is to be sliced."""
        tools = (phrase for each in command.arguments if each.relation == "with" for phrase in each.phrases)
        mentioned = {entity for group in resolver.discourse.current for entity in group}
        claims = []
        for phrase in (*command.themes, *tools):
            name = tuple(word for word in phrase.words if word not in vocabulary.LEXICON.attributes)
            match = self.scene.names.find_name(name) if name else None
            named = [
                e for e in mentioned if match and any(tier.intersection(e.types) for tier in match.tiers)
            ]
            for word, entity in product(phrase.words[:-1], sorted(named, key=str)):
                if (
                    word in vocabulary.LEXICON.attributes
                    and word != "held"
                    and not self.scene.evaluate_attribute(entity, word)
                ):
                    for test in vocabulary.LEXICON.attributes[word]:
                        fact = Fact(test.removeprefix("not "), (entity.id,), not test.startswith("not "))
                        claims.append(
                            Claim(fact, f"described {fact.positive} {fact.predicate in DIRT_STATES}")
                        )
        return claims

    def build_interpretation(
        self, steps: Sequence[GroundStep[Claim]], discourse: Discourse
    ) -> Interpretation:
        """Return the goals of `steps`."""
        interpretation = fold_claims(steps)
        named = " ".join(
            (*interpretation.goals, *(fact for stage in interpretation.ordered_goals for fact in stage))
        )
        if loose := next((entity for entity in discourse.gathered if entity.id not in named), None):
            raise InstructionError(f"cannot tell what should become of {loose}")
        return interpretation


def _guess_action(command: Command) -> ActionMatch:
    """Return the action of the nearest known verb, for a benchmark prompt."""
    if any(argument.relation in PREDICATE_BY_RELATION for argument in command.arguments):
        return ActionMatch(("put",), command.is_negated)
    vector = embed_words(command.verb.split()[:1])
    nearest = max(vocabulary.VERBS, key=lambda verb: float(embed_words(verb.split()) @ vector))
    return ActionMatch((vocabulary.VERBS[nearest],), command.is_negated)


def _rewrite_dirt_nouns(match: ActionMatch, command: Command) -> tuple[ActionMatch, Command]:
    """Turn `wipe the stains off the table` and `clean the table of dust` into actions on the table."""

    def find_actions(phrases: Sequence[Phrase]) -> tuple[str, ...]:
        actions = [vocabulary.ACTION_BY_DIRT_NOUN.get(" ".join(phrase.words), "") for phrase in phrases]
        return tuple(actions) if all(actions) else ()

    is_removal = match.actions[0] in (
        *vocabulary.EFFECTS_BY_ACTION,
        "remove",
        "take",
        "get",
        "discard",
        "empty",
    )
    arguments = (*(m for theme in command.themes for m in theme.modifiers), *command.arguments)
    if (actions := find_actions(command.themes)) and arguments and is_removal != match.is_negated:
        rewritten = replace(command, themes=arguments[0].phrases, arguments=arguments[1:], is_negated=False)
        return ActionMatch(actions, False), rewritten
    for argument in arguments if is_removal else ():
        if argument.relation in ("of", "from") and (actions := find_actions(argument.phrases)):
            themes = (
                replace(t, modifiers=tuple(m for m in t.modifiers if m != argument)) for t in command.themes
            )
            others = tuple(other for other in command.arguments if other != argument)
            return match._replace(actions=actions), replace(command, themes=tuple(themes), arguments=others)
    return match, command


class _CommandMapper:
    def __init__(self, scene: ObjectIndex, resolver: Resolver, match: ActionMatch) -> None:
        self._scene = scene
        self._resolver = resolver
        self._match = match
        self._placer = PlacementMapper(scene, resolver)

    def map_action(self, action: str, command: Command) -> list[Claim]:
        placer = self._placer
        relations = {argument.relation for argument in command.arguments}
        has_destination = not relations.isdisjoint(PREDICATE_BY_RELATION)
        if action in vocabulary.EFFECTS_BY_ACTION or (action == "run" and not has_destination):
            return self._map_change("switch_on" if action == "run" else action, command)
        if (
            action in ("fill", "cover", "put")
            and "with" in relations
            and not has_destination
            and command.themes
        ):
            contents = next(argument for argument in command.arguments if argument.relation == "with")
            holder = Argument({"fill": "in", "cover": "on", "put": "to"}[action], command.themes)
            others = tuple(argument for argument in command.arguments if argument is not contents)
            return placer.map_placement(
                replace(command, themes=contents.phrases, arguments=(holder, *others))
            )
        if action == "contain" or (command.copula in ("has", "contains") and len(command.themes) > 1):
            holder = Argument("to", command.themes[:1])
            return placer.map_placement(
                replace(command, themes=command.themes[1:], arguments=(holder,)), is_state=True
            )
        if action == "empty":
            return self._map_emptying(command)
        if action == "discard" and relations.isdisjoint(("in", "to")):
            command = restrict_themes(command, *_LOCATIONS)
            trash = Argument("in", (Phrase.from_name("trash can", Quantifier.INDEFINITE),))
            return placer.map_placement(replace(command, arguments=(*command.arguments, trash)))
        if action in _RESULT_ACTIONS and relations == {"from"}:
            return placer.map_absence(command)
        if action in ("spare", "avoid") or (
            command.is_negated and action in ("touch", "use", "put", "take") and not relations
        ):
            check_no_arguments(command)
            entities = self._resolver.resolve_themes(replace(command, is_negated=True))
            return [Claim(Fact("", (entity.id,)), FORBIDDEN) for entity in entities]
        if action in ("find", "examine", "use") or (
            action in ("take", "get", "remove") and not has_destination
        ):
            return self._map_grasp(action, command)
        if action == "touch" or (action == "go" and not command.themes):
            raise UnknownActionError(f"cannot tell what to do in {quote_text(command.text)}")
        return placer.map_placement(command, is_state=action in _RESULT_ACTIONS, is_stack=action == "stack")

    def _map_grasp(self, action: str, command: Command) -> list[Claim]:
        resolver = self._resolver
        sources = [argument for argument in command.arguments if argument.relation == "from"]
        command = restrict_themes(command, *_LOCATIONS)
        if not resolver.is_lenient:
            check_no_arguments(command)
        if command.is_negated:
            raise InstructionError(f"cannot tell what {quote_text(command.text)} forbids")
        entities = resolver.resolve_themes(command, MOVABLE if action not in ("find", "examine") else None)
        gathered = dict.fromkeys((*resolver.discourse.gathered, *entities))
        resolver.discourse = replace(resolver.discourse, gathered=tuple(gathered))
        if action in ("find", "examine", "use"):
            return []
        if action == "remove" or (sources and command.verb.startswith(("tak", "get", "lift"))):
            return self._placer.map_removal(entities, sources[0].phrases[0] if sources else None)
        return [Claim(Fact("holding", (entity.id,))) for entity in entities]

    def _map_emptying(self, command: Command) -> list[Claim]:
        if any(argument.relation == "from" for argument in command.arguments):
            has_destination = any(
                argument.relation in PREDICATE_BY_RELATION for argument in command.arguments
            )
            return self.map_action("put" if has_destination else "remove", command)
        if command.arguments:
            contents = Phrase(("everything",), "everything", modifiers=(Argument("from", command.themes),))
            return self._placer.map_placement(replace(command, themes=(contents,)))
        holders = self._resolver.resolve_themes(command)
        entities = [entity for holder in holders for _, entity in self._scene.get_contents(holder)]
        if command.is_negated or not (claims := self._placer.map_removal(entities)):
            raise InstructionError(f"{quote_text(command.text)} moves nothing")
        return claims

    def _map_change(self, action: str, command: Command) -> list[Claim]:
        scene, resolver, effects = self._scene, self._resolver, vocabulary.EFFECTS_BY_ACTION[action]
        original, means = command, [argument for argument in command.arguments if self._is_means(argument)]
        command = replace(command, arguments=tuple(a for a in command.arguments if a not in means))
        command = restrict_themes(command, *_LOCATIONS)
        if not resolver.is_lenient:
            check_no_arguments(command)
        requirement = Requirement(
            lambda entity: any(scene.has_state(entity, state) for state, _ in effects),
            f"cannot be {effects[0][0]}",
        )
        if effects[0][0] in ("open", "toggled_on") and command.themes and is_anaphoric(command.themes[0]):
            self._check_pronoun(command, requirement)

        def is_achieved(entity: Entity) -> bool:
            return all(scene.is_true(Fact(state, (entity.id,), value)) for state, value in effects)

        try:
            entities = resolver.resolve_themes(command, requirement, is_achieved)
        except InstructionError:
            if not (resolver.is_lenient and original.arguments):
                raise
            placements = self._placer.map_placement(original)  # "seal them in the jar"
            targets = {claim.fact.args[1] for claim in placements}
            holders = [each for each in scene.entities if each.id in targets and requirement.accepts(each)]
            return placements + [Claim(Fact(effects[0][0], (each.id,), effects[0][1])) for each in holders]
        tools = [tool for argument in means for tool in resolver.resolve_list(argument.phrases)]
        if any(argument.relation == "with" for argument in means) and resolver.is_lenient:
            resolver.discourse = replace(resolver.discourse, gathered=tuple(filter(MOVABLE.accepts, tools)))
        claims = []
        for entity in entities:
            facts = [
                Fact(state, (entity.id,), value) for state, value in effects if scene.has_state(entity, state)
            ]
            claims += self._claim_facts(facts, is_general=len(effects) > 1)
            if entity.is_portable and means and means[0].relation != "with":
                claims.append(Claim(self._placer.build_fact(means[0].relation, entity, tools[0]), "means"))
        return claims

    def _check_pronoun(self, command: Command, requirement: Requirement) -> None:
        """In `put the jar in the fridge and close it`, either may be meant."""
        discourse = self._resolver.discourse
        groups = discourse.mentions[-2:]
        is_placement = len(groups) == 2 and set(groups[1]) <= set(discourse.placed) and len(groups[1]) == 1
        if (
            is_placement
            and not self._resolver.is_lenient
            and all(requirement.accepts(g[0]) for g in groups)
            and groups[0] != groups[1]
        ):
            raise InstructionError(f"{quote_text(command.text)} may mean {groups[1][0]} or {groups[0][0]}")

    def _is_means(self, argument: Argument) -> bool:
        """`With the rag` and `in the sink` say how, which goals do not record."""
        if argument.relation not in ("in", "on", "at"):
            return argument.relation == "with"
        anchor = self._resolver.find_candidates(argument.phrases[0]).tiers[0][0]
        return not self._scene.get_heads(anchor).isdisjoint(vocabulary.APPLIANCES)

    def _claim_facts(self, facts: list[Fact], *, is_general: bool) -> list[Claim]:
        match, scene = self._match, self._scene
        if match.is_negated and match.is_state:
            return [Claim(fact.negate()) for fact in facts]
        if match.is_negated:  # what must not come about stays as it is
            preserved = [Claim(fact.negate()) for fact in facts if not scene.is_true(fact)]
            return preserved + [Claim(fact, FORBIDDEN) for fact in facts if not scene.is_true(fact)]
        # Cleaning in general requests only that the dirt that is there goes.
        idle = [
            fact
            for fact in facts
            if fact.predicate in DIRT_STATES and not fact.positive and scene.is_true(fact)
        ]
        idle *= is_general
        basis = ALREADY_CLEAN if len(idle) == len(facts) else "other dirt"
        return [Claim(fact, basis) if fact in idle else Claim(fact) for fact in facts]


def _generalize_phrase(phrase: Phrase) -> Phrase:
    is_definite = phrase.quantifier == Quantifier.DEFINITE and not phrase.count and not is_anaphoric(phrase)
    return replace(phrase, quantifier=Quantifier.ALL) if is_definite and not phrase.is_other else phrase
