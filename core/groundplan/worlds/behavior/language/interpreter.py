"""Interprets an instruction with the parser, or else with a user's example of the same words."""

from contextlib import suppress
from typing import TYPE_CHECKING

from groundplan.errors import Unsure
from groundplan.language.example_index import Example, ExampleIndex, normalize_instruction
from groundplan.language.interpreter import InstructionInterpreter
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.behavior.language.mapper import BehaviorMapper
from groundplan.worlds.behavior.language.object_index import ObjectIndex
from groundplan.worlds.behavior.scene import BehaviorScene

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

WORLD = "behavior"


class BehaviorInterpreter:
    """Thread-safe. It works with no `encoder` and an empty `library`."""

    def __init__(self, library: ExampleIndex, encoder: "SentenceEncoder | None") -> None:
        self._encoder = encoder
        self._user_examples: dict[str, list[Example]] = {}
        for example in library.user_examples:
            if example.world == WORLD and not example.objects:
                self._user_examples.setdefault(normalize_instruction(example.instruction), []).append(example)

    def interpret_instruction(self, scene: BehaviorScene, instruction: str) -> Interpretation:
        """Return the goals of `instruction` in `scene`. Raises `Unsure` where it would have to guess."""
        mapper = BehaviorMapper(ObjectIndex.from_state(scene.initial_state))
        try:
            return InstructionInterpreter(mapper, self._encoder).interpret_instruction(instruction)
        except Unsure:
            for example in self._user_examples.get(normalize_instruction(instruction), ()):
                with suppress(ValueError):
                    return _ground_example(example, scene)
            raise


def _ground_example(example: Example, scene: BehaviorScene) -> Interpretation:
    """Raises ValueError unless each name is an object of `scene`, or the type of exactly one."""
    goals, *stages = (
        tuple(str(scene.parse_fact(goal)) for goal in labels)
        for labels in (example.goals, *example.ordered_goals)
    )
    avoid = tuple(str(scene.parse_avoid_entry(entry)) for entry in example.avoid)
    return Interpretation(goals, example.must_do, avoid, source="library", ordered_goals=tuple(stages))
