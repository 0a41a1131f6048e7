"""The terse notation for very small student models: `grab a walk b putin a b`.

Objects are letters, assigned in the order in which the goal mentions them, so a student never sees an
unfamiliar name.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_lowercase
from typing import Any, NamedTuple, Protocol, runtime_checkable

from groundplan.errors import quote_text
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.goal import Goal, RequiredAction
from groundplan.logic.world import RelevantFacts
from groundplan.pipeline.tasks import GoalsTask, Task
from groundplan.planning.problem import Problem

_ROBOT = "me"
_EMPTY_SEQUENCE = "none"
_MUST_DO_MARKER = "do:"
LETTER = rf"(?:{_ROBOT}|[a-z]\d*+)\b"
_STEP = re.compile(rf"(not )?(?!{LETTER})([a-z_]++)((?: {LETTER})*+)(?: |$)")


class InstructionSummary(NamedTuple):
    """The `relevant_facts` of a goals task, and the words of its `title` and `instruction`.

    A word that refers to an object is that object's name.
    """

    relevant_facts: RelevantFacts
    title: Sequence[str]
    instruction: Sequence[str]


@runtime_checkable
class InstructionSummarizer(Protocol):
    """A prompt adapter whose world supports the terse notation for goals."""

    def summarize_instruction(self, task: GoalsTask) -> InstructionSummary:
        """Return the summary of `task`, or raise Unsure if the notation cannot state its instruction."""


@runtime_checkable
class RelevantFactsProvider(Protocol):
    """A prompt adapter whose world supports the terse notation."""

    def get_relevant_facts(self, problem: Problem[Any]) -> RelevantFacts:
        """Return the objects and facts that are relevant to `problem`."""


class TerseNotation:
    """Maps `robot` and `objects` to letters, and converts steps to and from terse text."""

    def __init__(self, robot: str, objects: Iterable[str]) -> None:
        others = (name for name in objects if name != robot)
        self._letters = {robot: _ROBOT} | {name: _format_letter(index) for index, name in enumerate(others)}
        self._names = {letter: name for name, letter in self._letters.items()}

    def format_steps(self, steps: Iterable[Action | Fact | RequiredAction]) -> str:
        """Return `steps` as terse text. Raise ValueError if a step has an object without a letter."""
        return " ".join(map(self._format_step, steps)) or _EMPTY_SEQUENCE

    def parse_steps(self, text: str) -> list[str]:
        """Return the steps of the terse `text` in request syntax. Raise ValueError if it is invalid."""
        words, steps, position = " ".join(text.lower().split()), [], 0
        while position < len(words) and words != _EMPTY_SEQUENCE:
            if not (step := _STEP.match(words, position)):
                raise ValueError(f"cannot read the step at {quote_text(words[position:], 30)}")
            if unknown_letters := [letter for letter in step[3].split() if letter not in self._names]:
                raise ValueError(f"no thing is called {unknown_letters[0]}")
            names = ", ".join(self._names[letter] for letter in step[3].split())
            steps.append(f"{step[1] or ''}{step[2].upper()}({names})")
            position = step.end()
        return steps

    def format_words(self, words: Iterable[str]) -> str:
        """Return `words` as text, with a letter for each object name."""
        return " ".join(self._letters.get(word, word) for word in words) or _EMPTY_SEQUENCE

    def format_goal(self, goal: Goal) -> str:
        """Return the facts of `goal`, then `do:` and the first option of each required action, if any."""
        text = self.format_steps(goal.facts)
        actions = [required_action.options[0] for required_action in goal.must_do]
        return f"{text} {_MUST_DO_MARKER} {self.format_steps(actions)}" if actions else text

    def parse_goal(self, text: str) -> dict[str, list[str]]:
        """Return the fields `goals` and `must_do` of the terse `text`. Raise ValueError if it is invalid."""
        facts, _, actions = text.partition(_MUST_DO_MARKER)
        return {"goals": self.parse_steps(facts), "must_do": self.parse_steps(actions)}

    def _format_step(self, step: Action | Fact | RequiredAction) -> str:
        if isinstance(step, RequiredAction):
            return " or ".join(map(self._format_step, step.options))
        if unmapped_names := [name for name in step.args if name not in self._letters]:
            raise ValueError(f"the prompt does not show {unmapped_names[0]}")
        negation = ["not"] if isinstance(step, Fact) and not step.positive else []
        return " ".join([*negation, step[0].lower(), *(self._letters[name] for name in step.args)])


class TerseFields(NamedTuple):
    """The `notation` of a terse prompt, and the `fields` of its template."""

    notation: TerseNotation
    fields: Mapping[str, str]


@runtime_checkable
class TerseFieldsProvider(Protocol):
    """A prompt adapter whose world has a terse notation of its own."""

    def build_terse_fields(self, task: Task[Any]) -> TerseFields:
        """Return the notation and the template fields of the goals, subgoals or actions `task`."""


def _format_letter(index: int) -> str:
    cycle_count, letter_index = divmod(index, len(ascii_lowercase))
    return f"{ascii_lowercase[letter_index]}{cycle_count or ''}"
