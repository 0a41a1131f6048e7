"""Stores a generated program between steps, and resumes it by replaying its recorded call results."""

import re
from typing import Any

import msgspec

from groundplan.episodes.policies.matching import match_action
from groundplan.episodes.policies.notation import Notation
from groundplan.episodes.policies.sandbox import HOST_FUNCTION, ActionRequest, ProgramExit, UndefinedCall
from groundplan.episodes.policy import PolicyInput
from groundplan.errors import quote_text

_PRELUDE = f"""\
def act(action): return {HOST_FUNCTION}("act", action)
def holds(fact): return {HOST_FUNCTION}("holds", fact)
def facts(): return {HOST_FUNCTION}("facts", "")
def valid_actions(): return {HOST_FUNCTION}("valid_actions", "")
def observation(): return {HOST_FUNCTION}("observation", "")
def is_done(): return {HOST_FUNCTION}("is_done", "")
"""
MAX_SOURCE_CHARS = 20_000
_MAX_RECORDED_BYTES = 256 * 2**10
_CODE_FENCE = re.compile(r"^[ \t]*```.*\n((?s:.*?))(?:```|\Z)", re.M)
_DEFINITION = re.compile(r"^(?:(?:def|class|import|from) |[A-Z_]+ = ).*(?:\n(?:[ \t)\]}].*|#.*|$))*", re.M)


class GeneratedFunction(msgspec.Struct, frozen=True):
    """A helper function that the model generated on demand."""

    name: str
    code: str
    depth: int
    """The generation depth: 1 if the main program calls it."""


class RecordedStep(
    msgspec.Struct, frozen=True, rename={"call_results": "answers", "has_succeeded": "worked"}
):
    """The query results and the action of one executed step."""

    call_results: dict[str, Any]
    """Keyed by call text. The state is constant between actions, so each call has one result."""
    argument: str
    """The argument of the `act` call that ended the step."""
    has_succeeded: bool = True


class Program(msgspec.Struct, frozen=True, rename={"history": "past"}):
    """The main code, its generated functions and its recorded steps."""

    code: str
    functions: tuple[GeneratedFunction, ...] = ()
    history: tuple[RecordedStep, ...] = ()

    @property
    def text(self) -> str:
        """The generated functions followed by the main code."""
        return "".join(f"{function.code}\n" for function in self.functions) + self.code

    @property
    def source(self) -> str:
        """`text` preceded by the definitions of the robot API."""
        return _PRELUDE + self.text

    def get_call_depth(self, missing: UndefinedCall) -> int:
        """Return the generation depth of the function `missing`: its caller's depth plus 1."""
        end = len(_PRELUDE)
        for caller in self.functions:
            end += len(caller.code) + 1
            if len(missing.preceding_source) < end:
                return caller.depth + 1
        return 1

    def add_function(self, function: GeneratedFunction) -> "Program":
        """Return a copy of this program that also defines `function`."""
        return Program(self.code, (*self.functions, function), self.history)

    def record_outcome(self, has_succeeded: bool) -> "Program":
        """Return a copy in which the last action's result is `has_succeeded`."""
        last = msgspec.structs.replace(self.history[-1], has_succeeded=has_succeeded)
        return Program(self.code, self.functions, (*self.history[:-1], last))


class ReplayHandler:
    """Handles one run's robot API calls: from the recorded history first, then from `policy_input`.

    Actions and observations are in `notation`.
    """

    def __init__(self, program: Program, policy_input: PolicyInput, notation: Notation) -> None:
        self.program = program
        """Includes the current step once the run has paused."""
        self._policy_input = policy_input
        self._notation = notation
        self._step_index = 0
        self._call_results: dict[str, Any] = {}
        self._remaining_bytes = _MAX_RECORDED_BYTES - len(msgspec.json.encode(program.history))
        self._facts = [str(fact) for fact in policy_input.belief.facts]
        self._normalized_facts = set(map(_normalize_fact, self._facts))

    def __call__(self, function: str, argument: str) -> Any:
        call, history = f"{function}({argument})", self.program.history
        if self._step_index < len(history):
            recorded_step = history[self._step_index]
            if function == "act" and argument == recorded_step.argument:
                self._step_index += 1
                return recorded_step.has_succeeded
            if call not in recorded_step.call_results:
                return ProgramExit("It took another path when it was run again.")
            result = recorded_step.call_results[call]
        elif self._remaining_bytes < 0:
            return ProgramExit("It has looked at more than can be kept.")
        elif function == "act" and (action := match_action(argument, list(self._notation.actions))):
            self.program = msgspec.structs.replace(
                self.program, history=(*history, RecordedStep(self._call_results, argument))
            )
            return ActionRequest(self._notation.actions[action])
        else:
            if call not in self._call_results:
                self._call_results[call] = self._evaluate_query(function, argument)
                self._remaining_bytes -= len(msgspec.json.encode([call, self._call_results[call]]))
            result = self._call_results[call]
        return ValueError(f"{quote_text(argument)} is not a valid action now") if result is None else result

    def _evaluate_query(self, function: str, argument: str) -> Any:
        match function:
            case "holds":
                fact = argument.strip()
                return (
                    _normalize_fact(fact.removeprefix("not ")) in self._normalized_facts
                ) != fact.startswith("not ")
            case "facts":
                return self._facts
            case "valid_actions":
                return list(self._notation.actions)
            case "observation":
                return self._notation.format_observation()
            case "is_done":
                return self._policy_input.belief.is_done
        return None


def extract_code(reply: str) -> str:
    """Return the first fenced code block of `reply`, or all of `reply` if it has none."""
    return (match[1] if (match := _CODE_FENCE.search(reply)) else reply).strip("\n")


def extract_definitions(reply: str) -> str:
    """Return the definitions and imports in `reply`.

    Other statements are dropped, as they could call `act`.
    """
    return "\n".join(block.rstrip() for block in _DEFINITION.findall(extract_code(reply)))


def _normalize_fact(fact: str) -> str:
    return "".join(fact.casefold().split())
