"""Rewrites wording that depends on a domain's names into wording that the shared parser handles."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from groundplan.language.commands import Argument, Command, InstructionError, Phrase, Step
from groundplan.language.matching import NameMatcher
from groundplan.worlds.pddl.language.scene_index import PddlSceneIndex

_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)['\N{RIGHT SINGLE QUOTATION MARK}]s\b", ""),
        (r"(?<=[a-z])n['\N{RIGHT SINGLE QUOTATION MARK}]?t (?=(?:yet |already )?been\b)", " not "),
        (r"\b(?:has|have) (not )?(?:yet |already )?been (?=\w+ed\b)", r"are \1"),
        (r"\bnot yet\b", "not"),
        (
            r"\b(if|unless) you(?: are|['\N{RIGHT SINGLE QUOTATION MARK}]re) (?=(?:not )?(?:in|at)\b)",
            r"\1 the robot is ",
        ),
        (r"\b(the \w+(?: \w+){0,2}) (?:is|are) off[- ]limits\b", r"avoid \1"),
        (
            r"\b(?:do not|don.?t|never) let (\w+(?: \w+){0,3}) (?:drop|fall|go|get) below\b",
            r"keep \1 at least",
        ),
        (r"\bevery(?:one|body)\b", "every person"),
        (r"\b(?:do|carry out) (an?) ", r"perform \1 "),
        (r"\bsay (?:hello|hi) to\b", "greet"),
        (r"\b(an?) (?:extra|additional)\b", r"\1"),
        (r"((?:not|n['\N{RIGHT SINGLE QUOTATION MARK}]t) \w+) (?:yet|already)\b", r"\1"),
        (
            r"\b(that|which|if (?:\w+ ){0,3}\w+) (?:still )?needs? (?:to be )?(\w+)(?:ing|ed)\b",
            r"\1 is not \2ed",
        ),
        (r"\b(?:that (?:is|are) )?(?:marked|labell?ed|tagged|flagged) as\b", "that are"),
    )
]
_NUMBERED_NAME = re.compile(r"\b([a-z]+) (\d+)\b(?!\.\d)")
_NEEDING_VERBS = ("needs", "need", "wants", "would like")


def rewrite_text(scene: PddlSceneIndex, instruction: str) -> str:
    """Return `instruction` in lower case, with each object's number attached to its name: `dock_1`."""
    text = instruction.lower()
    for pattern, replacement in _REPLACEMENTS:
        text = pattern.sub(replacement, text)
    for key, value in scene.attribute_pairs:  # "high priority" is "high", if that is a value of `priority`
        if key in text and value in text and key not in scene.by_type:
            text = re.sub(rf"\b({re.escape(value)})[ -]{re.escape(key)}(?:ed)?\b", r"\1", text)

    def attach_number(match: re.Match[str]) -> str:
        is_name = match[1] + match[2] in scene.by_name or (match[1] in scene.by_type and match[1] != "step")
        return f"{match[1]}_{match[2]}" if is_name and not _is_verb(text, match) else match[0]

    return _NUMBERED_NAME.sub(attach_number, text)


def _is_verb(text: str, match: re.Match[str]) -> bool:
    """Tell `place 2 boxes` from `move place 2`."""
    following = re.match(r" (?:\w+ )?\w+s\b", text[match.end() :])
    return bool(following and re.search(r"(?:^|[,.;]|\band|\bthen|\bplease|\byou) *$", text[: match.start()]))


def assign_subjects(scene: PddlSceneIndex, steps: Sequence[Step]) -> Iterator[Step]:
    """Yield `steps` with the roles of their subjects: `robot 2, scan A`, `ward 1 needs a towel`."""
    agent: Phrase | None = None
    for step in steps:
        command = step.command
        has_subject = bool(command.themes) and command.text.startswith(command.themes[0].text)
        if has_subject and _is_agent(scene, command.themes[0]):
            if command == Command(command.text, themes=command.themes[:1], lead_in=command.lead_in):
                if step is not steps[-1]:
                    agent = command.themes[0]
                    continue
            elif command.verb and not command.state and command.themes[1:]:
                agent = command.themes[0]
                step = _update_commands(step, lambda each: replace(each, themes=each.themes[1:]))
        elif has_subject and command.verb in _NEEDING_VERBS and command.themes[1:] and not command.arguments:
            step = _update_commands(step, _convert_need)
        agent = command.agent or agent
        if (
            agent
            and not command.is_statement
            and not any(_is_agent(scene, each) for each in step.command.themes)
        ):
            step = _update_commands(step, partial(replace, agent=agent))
        yield step


def _convert_need(command: Command) -> Command:
    before, _, _ = command.text.partition(f" {command.verb} ")
    subjects = tuple(theme for theme in command.themes if theme.text in before)
    needed = command.themes[len(subjects) :]
    return (
        replace(command, verb="put", themes=needed, arguments=(Argument("to", subjects),))
        if needed
        else command
    )


def _is_agent(scene: PddlSceneIndex, phrase: Phrase) -> bool:
    with suppress(InstructionError):
        return bool(phrase.words) and set(scene.agents).issuperset(
            NameMatcher(scene, None).match_phrase(phrase).tiers[0]
        )
    return False


def _update_commands(step: Step, update: Callable[[Command], Command]) -> Step:
    return replace(
        step, variants=tuple((update(command), probability) for command, probability in step.variants)
    )
