"""Interprets an instruction with the parser, or else with stored examples."""

from dataclasses import replace
from typing import TYPE_CHECKING

from groundplan.errors import Unsure
from groundplan.language.example_index import ExampleIndex, normalize_instruction
from groundplan.language.interpreter import InstructionInterpreter
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.graph import SceneGraph
from groundplan.worlds.virtualhome.language.example_fitting import ExampleFitter
from groundplan.worlds.virtualhome.language.mapper import HouseMapper
from groundplan.worlds.virtualhome.language.task_retrieval import WORLD, retrieve_task

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

_USER_EXAMPLE_CONFIDENCE = 0.9


class HouseInterpreter:
    """Thread-safe. With no `encoder` and an empty `library`, it still interprets literal instructions."""

    def __init__(self, library: ExampleIndex, encoder: "SentenceEncoder | None") -> None:
        self._library = library
        self._encoder = encoder
        self._user_examples = {
            normalize_instruction(text): example
            for example in library.user_examples
            for text in (example.title, example.instruction)
            if example.world == WORLD and not example.objects
        }

    def interpret_instruction(self, graph: SceneGraph, instruction: str) -> Interpretation:
        """Return the goals of `instruction` in `graph`. Raises `Unsure` where it would have to guess."""
        mapper = HouseMapper(graph)
        interpreter = InstructionInterpreter(mapper, self._encoder)
        try:
            return interpreter.interpret_instruction(instruction)
        except Unsure as refusal:
            if example := self._user_examples.get(normalize_instruction(instruction) or "."):
                fitted = ExampleFitter(mapper.scene, instruction, ()).fit_example(example)
                return replace(fitted, confidence=_USER_EXAMPLE_CONFIDENCE)
            # Similarity cannot decide which object is meant.
            if (
                not refusal.extra["readings"]
                and (self._library.get_groups(WORLD) or self._library.get_examples(WORLD))
                and (retrieved := retrieve_task(interpreter, mapper, instruction, self._library))
            ):
                return retrieved
            raise
