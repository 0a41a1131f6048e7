"""Model-written and model-labelled instructions in spoken style, on the demo house."""

import re
import time
from pathlib import Path
from random import Random

from groundplan.errors import Unsure
from groundplan.language.example_index import ExampleIndex
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.graph import SceneGraph, parse_graph
from groundplan.worlds.virtualhome.language import HouseInterpreter
from groundplan_benchmarks.instructions.outcomes import Outcome

REFUSAL = "refusal"
_DROPPABLE_WORDS = ("the", "a", "and", "please", "you", "of")
_NOISE_RATE = 0.08


def load_spoken_cases() -> list[list[str]]:
    """Return each `[instruction, label]`. A label is `REFUSAL`, or written as by `format_interpretation`."""
    lines = Path(__file__).with_name("spoken.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("\\n", "\n").split(" => ") for line in lines if not line.startswith("#")]


def format_interpretation(interpretation: Interpretation, graph: SceneGraph) -> str:
    """Return `goal; !action; -avoided | stage > stage`, with `class@room` where `graph` repeats a class."""

    def format_object(match: re.Match[str]) -> str:
        obj = graph.objects_by_name[match[0]]
        if len(graph.objects_by_class[obj.class_name]) == 1:
            return "me" if obj is graph.robot else obj.class_name
        rooms = (graph.objects[number] for number in graph.edges["INSIDE"][obj.id])
        return f"{obj.class_name}@{next(room.class_name for room in rooms if room.is_room)}"

    entries = [*interpretation.goals, *(f"!{action}" for action in interpretation.must_do)]
    entries += [f"-{entry}" for entry in interpretation.avoid]
    stages = " > ".join(" & ".join(stage) for stage in interpretation.ordered_goals)
    return re.sub(r"\w+\.\d+", format_object, " | ".join(["; ".join(entries), *filter(None, [stages])]))


def matches_label(answer: str, label: str) -> bool:
    """Return whether `answer` has the entries of `label` in any order, and its stages if it has any."""
    (entries, _, stages), (expected, _, expected_stages) = answer.partition(" | "), label.partition(" | ")
    return set(entries.split("; ")) == set(expected.split("; ")) and expected_stages in ("", stages)


def _add_noise(instruction: str, random: Random) -> str:
    """Imitate a transcript: no punctuation, and some dropped, misspelt and added words."""
    words = []
    for word in re.sub(r"[,.?!]", "", instruction.lower()).split(" "):
        if random.random() >= _NOISE_RATE:
            words.append(word)
        elif len(word) > 4:
            index = random.randrange(1, len(word) - 1)
            words.append(word[:index] + word[index + 1] + word[index] + word[index + 2 :])
        elif word not in _DROPPABLE_WORDS:
            words += [random.choice(("um", "uh", "like", "you know", word)), word]
    return " ".join(words)


def run_spoken_cases(noisy_copy_count: int = 0) -> list[Outcome]:
    """Return the outcome of each case, or of `noisy_copy_count` corrupted copies of each."""
    graph, random = parse_graph(demo_scene()), Random(0)
    interpreter = HouseInterpreter(ExampleIndex(), None)
    outcomes = []
    for instruction, label in load_spoken_cases():
        for text in [_add_noise(instruction, random) for _ in range(noisy_copy_count)] or [instruction]:
            started = time.process_time()
            try:
                interpretation = interpreter.interpret_instruction(graph, text)
            except Unsure:
                seconds = time.process_time() - started
                outcomes.append(Outcome("right" if label == REFUSAL else "refused", None, seconds, text))
                continue
            seconds = time.process_time() - started
            is_right = matches_label(format_interpretation(interpretation, graph), label)
            outcomes.append(
                Outcome("right" if is_right else "wrong", interpretation.confidence, seconds, text)
            )
    return outcomes
